"""SGLang's own verifiers and drafter beside samp's."""

import collections
import itertools
import random
from functools import partial
from types import SimpleNamespace

import pytest
from sglang_support import DEVICE, VOCABULARY, torch

# isort: split
import sglang_batches as batches
from checks import assert_drawn_from, fallbacks
from sglang.kernels.ops.speculative import spec_tree, target_only_sampling
from sglang.kernels.ops.speculative.dspark import dspark_accept
from sglang.srt.layers import logprob_processor
from sglang.srt.layers.logits_processor import LogitsProcessorOutput
from sglang.srt.runtime_context import get_spec
from sglang.srt.sampling.grammar_mask import build_grammar_mask
from sglang.srt.sampling.logit_bias import LogitBiasRows
from sglang.srt.sampling.penalties import PenaltyRows
from sglang.srt.sampling.verify_rows import VerifyRows
from sglang.srt.speculative import dflash_utils, eagle_utils, spec_utils
from sglang.srt.speculative.adaptive_spec_params import resolve_candidate_steps_from_config
from sglang.srt.speculative.dflash_worker_v2 import DFlashWorkerV2
from sglang.srt.speculative.dfly_worker_v2 import DFlyWorkerV2
from sglang.srt.speculative.eagle_worker_v2 import EagleDraftWorker
from sglang.srt.utils.common import fast_topk
from sglang_batches import (
    Batch,
    call,
    kept,
    random_request,
    request,
    speculating,
    trees,
    verify,
)
from sglang_cases import (
    FILTERS,
    NEIGHBOURS,
    assert_close,
    assert_same_logprobs,
    forbidding,
    logits_of,
    narrow_logits,
    spoilt_logits,
    user_request,
)

from samp._engines.sglang import parts, paths, programs

pytest_plugins = ["sglang_fixtures"]
pytestmark = pytest.mark.usefixtures("nothing_compiles_after_start_up")


TREE = [-1, 0, 0, 1, 1, 2]
CHAIN = [-1, 0, 1]


@pytest.fixture
def own_verifier(monkeypatch):
    """SGLang's verifier, with the Triton kernels that it has for other GPUs than NVIDIA's."""

    def run(*arguments):
        with monkeypatch.context() as patch:
            patch.setattr(eagle_utils, "_tree_accept", eagle_utils._tree_accept.__wrapped__)
            return verify(*arguments)

    monkeypatch.setattr(spec_tree, "_is_xpu", True)
    kernel = target_only_sampling.tree_speculative_sampling_target_only_triton
    monkeypatch.setattr(eagle_utils, "tree_speculative_sampling_target_only", kernel)
    return run


def test_greedy_verification(own_verifier):
    generator, lengths = random.Random(3), set()
    with speculating(nodes=6, steps=2):
        for count in (1, 7, 30):
            parents = [[-1, 0, 0, *generator.choices(range(3), k=3)] for _ in range(count)]
            fields = Batch([request({"temperature": 0}) for _ in range(count)]).fields()
            tree = trees(parents, torch.randint(3, (count, 6)), fields.seq_lens, 2)
            logits = narrow_logits(count * 6)
            found, expected = verify(tree, fields, logits), own_verifier(tree, fields, logits)
            assert [each.tolist() for each in found] == [each.tolist() for each in expected]
            lengths |= set((found[1] >= 0).sum(-1).tolist())
    assert lengths == {1, 2, 3}


def outcomes(tokens):
    """Counts of the first two new tokens, where 3 stands for no second one."""
    return (tokens[:, 0] * 4 + tokens[:, 1] % 4).bincount(minlength=12).view(3, 4)


def tree_outcomes(probabilities):
    """For TREE with the drafts 0 and 1 at the root's children."""
    expected = probabilities.new_zeros(3, 4)
    expected[:2, :3] = probabilities[0, :2, None] * probabilities[1:3, :3]
    expected[2, 3] = probabilities[0, 2]
    return expected


@pytest.mark.parametrize(
    "settings", [{"temperature": 0.8}, {"top_k": 3, "top_p": 0.7, "min_p": 0.2}]
)
def test_random_verification(own_verifier, settings):
    count, logits = 80, narrow_logits(6)
    fields = Batch([request(settings) for _ in range(count)]).fields()
    draft = torch.tensor([9, 0, 1, 0, 2, 1]).repeat(count, 1)
    arguments = trees([TREE] * count, draft, fields.seq_lens, 2), fields, logits.repeat(count, 1)
    expected = tree_outcomes(kept(logits, Batch([request(settings) for _ in TREE]).info()))
    with speculating(nodes=6, steps=2):
        assert_drawn_from(sum(outcomes(verify(*arguments)[0]) for _ in range(3)), expected)
        # Its filters need a GPU.
        if not fields.sampling_info.facts.truncates:
            assert_drawn_from(outcomes(own_verifier(*arguments)[0]), expected)


@pytest.mark.parametrize("settings", [{"temperature": 0.8}, {"top_k": 2, "min_p": 0.1}])
def test_rejection_sampling(own_verifier, settings):
    count, logits = 100, narrow_logits(3)
    fields = Batch([request(settings) for _ in range(count)]).fields()
    p = kept(logits, Batch([request(settings) for _ in CHAIN]).info())[:, :3]
    q = narrow_logits(2).softmax(-1)
    accepted = torch.minimum(p[0], q[0, :3])
    expected = torch.cat([accepted[:, None] * p[1], (p[0] - accepted)[:, None]], 1)

    def draw(verifier):
        draft = torch.cat([q[:1], q]).multinomial(count, replacement=True).T.contiguous()
        tree = trees([CHAIN] * count, draft, fields.seq_lens, 2, q.repeat(count, 1, 1))
        tokens, path = verifier(tree, fields, logits.repeat(count, 1))
        went_on = tokens[:, 1:] >= 0
        assert torch.equal(tokens[:, :2][went_on], draft[:, 1:][went_on].int())
        assert torch.equal(path[path >= 0], tree.retrieve_index[path >= 0].int())
        return outcomes(tokens)

    with speculating(nodes=3, steps=2, speculative_use_rejection_sampling=True):
        assert_drawn_from(sum(draw(verify) for _ in range(3)), expected)
        if not fields.sampling_info.facts.truncates:
            assert_drawn_from(draw(own_verifier), expected)


def test_the_inputs_of_sglangs_graphs():
    """They have no positions, and an empty tensor for min_p."""
    fields = Batch([request({"top_k": 2}) for _ in range(40)]).fields()
    tree = trees([CHAIN] * 40, torch.zeros((40, 3), dtype=torch.int64), fields.seq_lens, 2)
    tree.positions, fields.sampling_info.min_ps = None, torch.empty(0, device=DEVICE)
    logits = -torch.arange(VOCABULARY, device=DEVICE).repeat(120, 1) / 100
    with speculating(nodes=3, steps=2):
        assert verify(tree, fields, logits)[0].unique().tolist() == [-1, 0, 1]


def test_adaptive_speculation_compiles_nothing():
    fields = Batch([request({"temperature": 0})]).fields()
    with speculating(nodes=4, steps=3, speculative_adaptive=True):
        for steps in resolve_candidate_steps_from_config():
            draft = torch.zeros((1, steps + 1), dtype=torch.int64)
            tree = trees([range(-1, steps)], draft, fields.seq_lens, steps)
            tokens, _ = verify(tree, fields, 0 * logits_of(steps + 1))
            assert tokens.tolist() == draft.tolist()


def test_a_seed_gives_the_same_tokens_with_speculation(ours):
    seeded = [each | {"sampling_seed": i} for i, each in enumerate([*FILTERS, {"top_k": 1}] * 4)]
    count = len(seeded)
    logits, batch = narrow_logits(count, 6), Batch([request(each) for each in seeded])
    fields = batch.fields()
    tree = trees([TREE] * count, torch.randint(3, (count, 6)), fields.seq_lens, 2)
    with speculating(nodes=6, steps=2):
        tokens, path = verify(tree, fields, logits.flatten(0, 1))
    for depth in range(3):
        reached = path[:, depth] >= 0
        rows = logits.flatten(0, 1)[path[:, depth]]
        decoded = call(ours, batch.fields(fields.positions + depth), rows)[0]
        assert reached.any()
        assert torch.equal(tokens[reached, depth], decoded[reached])


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({"speculative_accept_threshold_single": 0.1}, "verification with acceptance thresholds"),
        (
            {
                "speculative_use_block_verification": True,
                "speculative_use_rejection_sampling": True,
            },
            "block verification",
        ),
    ],
)
def test_other_verification_falls_back(own_verifier, caplog, settings, reason):
    fields, logits = Batch([request({}) for _ in range(3)]).fields(), narrow_logits(9)
    q = narrow_logits(3, 2).softmax(-1)
    tree, results = trees([CHAIN] * 3, torch.randint(3, (3, 3)), fields.seq_lens, 2, q), []
    with speculating(nodes=3, steps=2, **settings):
        for verifier in verify, verify, own_verifier:
            torch.manual_seed(1)
            results.append(verifier(tree, fields, logits)[0].tolist())
    assert results[0] == results[2]
    assert fallbacks(caplog) == [reason]


@pytest.mark.parametrize("seed", range(6))
def test_logprobs_of_accepted_drafts(seed):
    choose = random.Random(seed).choice
    fields = Batch([random_request(choose) for _ in range(1 + seed)]).fields()
    logits = logits_of(3 * (1 + seed))
    tokens = torch.randint(VOCABULARY, (len(logits),)).int().to(DEVICE)
    found, expected = LogitsProcessorOutput(None), LogitsProcessorOutput(None)
    logprob_processor.compute_spec_logprobs(fields, found, logits, tokens, 3)
    logprob_processor.compute_spec_logprobs.__wrapped__(fields, expected, logits, tokens, 3)
    assert_close(found.next_token_logprobs, expected.next_token_logprobs)
    assert_same_logprobs(found, expected)


# Penalties, biases and users' samplers


def path_to(parents, node):
    return [*path_to(parents, parents[node]), node] if node else []


def traffic(make, steps):
    """Batches whose requests come and go."""
    generator, batch = random.Random(6), Batch(slots=200)
    for _ in range(steps):
        for each in [each for each in batch.requests if generator.random() < 0.3]:
            batch.leave(each)
        batch.join([make(generator) for _ in range(generator.choice([1, 3]))])
        yield batch, batch.fields()


def edited_request(generator, **settings):
    stops = {"stop_token_ids": [1], "logit_bias": generator.choice([None, {"2": 0.3, "0": -0.2}])}
    plain = generator.random() < 0.2
    return request(({} if plain else batches.random_settings(generator.choice) | stops) | settings)


@pytest.mark.parametrize(
    ("settings", "rejects"), [({"temperature": 0}, False), ({}, False), ({"min_p": 0}, True)]
)
@pytest.mark.parametrize("has_users", [False, True])
def test_edits_join_the_verifiers_launch(request, monkeypatch, settings, rejects, has_users):
    """The tokens are those that the verifier gives after SGLang's own stages."""
    by_hand = request.getfixturevalue("by_hand") if has_users else lambda x, *_: x
    make, changed = partial(user_request if has_users else edited_request, **settings), 0
    pending, generator = collections.defaultdict(list), random.Random(7)
    nodes, rejection = 3 if rejects else 6, {"speculative_use_rejection_sampling": rejects}
    with speculating(nodes, steps=2, **rejection):
        for batch, fields in traffic(make, 10):
            count = len(batch.requests)
            trees_of = [[-1, 0, 0, *generator.choices(range(3), k=3)] for _ in range(count)]
            parents, draft = (
                [CHAIN] * count if rejects else trees_of,
                torch.randint(3, (count, nodes)),
            )
            q = narrow_logits(count, 2).softmax(-1) if rejects else None
            tree, logits = (
                trees(parents, draft, fields.seq_lens, 2, q),
                narrow_logits(count * nodes),
            )
            edited = batches.after_stages(fields, logits, VerifyRows.tree(tree, full_mask=False))
            for row, node in itertools.product(range(count), range(nodes)):
                each, at = batch.requests[row], row * nodes + node
                latest = pending[each] + draft[row, path_to(parents[row], node)].tolist()
                edited[at] = by_hand(edited[at], each, latest)
            with torch.random.fork_rng():
                unedited = verify(tree, fields, logits)[0]
            with torch.random.fork_rng():
                expected = verify(tree, fields, edited)[0]
            with monkeypatch.context() as patch:
                if not (fields.return_logprob or (rejects and has_users)):
                    patch.delattr(PenaltyRows, "apply_verify")
                    patch.delattr(LogitBiasRows, "apply")
                    patch.delattr(programs, "apply_samplers")
                found = batches.verify_after_stages(tree, fields, logits)
            assert found.tolist() == expected.tolist()
            changed += (found != unedited).any(-1).sum()
            for each, tokens in zip(batch.requests, found, strict=True):
                pending[each] += tokens[tokens >= 0].tolist()
    assert changed > 4


def test_the_paths_of_a_large_tree():
    generator, nodes = random.Random(8), 24
    parents = [[-1, *[generator.randrange(i) for i in range(1, nodes)]] for _ in range(3)]
    parents += [list(range(-1, nodes - 1)), [-1] + [0] * (nodes - 1)]
    draft = torch.randint(VOCABULARY, (5, nodes))
    with speculating(nodes, steps=5):
        tree = trees(parents, draft, torch.ones(5, dtype=torch.int64), 5)
        tokens, lengths = paths.of_rows(VerifyRows.tree(tree, full_mask=False))
    found = [each[:length] for each, length in zip(tokens.tolist(), lengths, strict=True)]
    assert found == [
        draft[i, path_to(parents[i], j)].tolist() for i in range(5) for j in range(nodes)
    ]


@pytest.mark.parametrize(
    "settings", [{"algorithm": "MINE"}, {"speculative_accept_threshold_acc": 0.5}]
)
def test_another_verifier_gets_edited_logits(own_verifier, settings):
    fields = Batch([request({"logit_bias": {"7": 100}, "min_new_tokens": 1})]).fields()
    tree = trees([CHAIN], torch.tensor([[0, 7, 1]]), fields.seq_lens, 2)
    with speculating(nodes=3, steps=2, **settings):
        rows = VerifyRows.tree(tree, full_mask=False)
        _, logits, info = batches.before_verification(rows, fields, logits_of(3))
        verifier = own_verifier if "algorithm" in settings else verify
        assert verifier(tree, fields, logits, info)[0].tolist() == [[7, 7, -1]]


# DFLASH and DFLY


@pytest.fixture
def accept_block(monkeypatch):
    """What a worker makes of a block of 3: how many drafts pass, and the token after them."""
    monkeypatch.setattr(dflash_utils, "_DFLASH_SAMPLING_VERIFY_AVAILABLE", True)
    kernel = target_only_sampling.tree_speculative_sampling_target_only_triton
    monkeypatch.setattr(dflash_utils, "tree_speculative_sampling_target_only", kernel)

    def run(draft, logits, info, *, selected=None, by_samp=True, **options):
        is_dfly = get_spec().speculative_algorithm == "DFLY"
        worker = object.__new__(DFlyWorkerV2 if is_dfly else DFlashWorkerV2)
        vars(worker).update(
            block_size=3,
            _tp_sync=SimpleNamespace(sync=lambda *_: None),
            _selector_sample=selected,
            _draft_probs_buf=None,
            _block_verification=False,
            _use_triton_accept_bonus=False,
        )
        given = {"candidates": draft, "next_token_logits": logits, "sampling_info": info}
        given["draft_input"] = SimpleNamespace(max_top_k=None, uniform_top_k_value=None)
        with monkeypatch.context() as patch:
            patch.setattr(parts, "taken", parts.taken if by_samp else set())
            if by_samp:
                patch.delattr(torch, "argmax")
                patch.delattr(dspark_accept, "_accept_sampling_core")
            if is_dfly:
                passed, last, _ = worker._accept(**given)
            else:
                found = worker._accept_block(
                    **given, prefix_lens=draft[:, 0], bs=len(draft), **options
                )
                passed, last = found.num_correct_drafts, found.bonus_tokens
        assert (passed.dtype, last.dtype) == (torch.int32, torch.int64)
        return passed, last

    return run


@pytest.mark.parametrize("algorithm", ["DFLASH", "DFLY"])
@pytest.mark.parametrize("settings", [{"temperature": 0}, {}])
def test_blocks_in_mixed_traffic(accept_block, monkeypatch, algorithm, settings):
    """Greedy tokens are SGLang's own. Draws are samp's, from the logits after SGLang's stages."""
    lengths = set()
    with speculating(3, 1, algorithm):
        for batch, fields in traffic(partial(edited_request, **settings), 10):
            count, info = len(batch.requests), fields.sampling_info
            draft, logits = torch.randint(3, (count, 3)).to(DEVICE), narrow_logits(count * 3)
            edited = batches.after_stages(fields, logits, VerifyRows.block(draft))
            with torch.random.fork_rng():
                expected = accept_block(draft, edited, info, by_samp=not info.facts.all_greedy)
            _, given, info = batches.before_verification(VerifyRows.block(draft), fields, logits)
            assert torch.equal(given, logits)
            found = accept_block(draft, given, info)
            torch.testing.assert_close(found, expected)
            lengths |= set(found[0].tolist())
    assert lengths == {0, 1, 2}


@pytest.mark.parametrize("has_selector", [False, True])
@pytest.mark.parametrize(
    "settings", [{"temperature": 0.8}, {"top_k": 3, "top_p": 0.7, "min_p": 0.2}]
)
def test_random_blocks(accept_block, settings, has_selector):
    count, logits = 60, narrow_logits(3)
    info = Batch([request(settings) for _ in range(count)]).info()
    p = kept(logits, Batch([request(settings) for _ in CHAIN]).info())[:, :3]
    q = narrow_logits(2)[:, :3].softmax(-1)
    if not has_selector:
        q = torch.nn.functional.one_hot(p[:2].argmax(-1), 3).float()
    # By how many drafts pass, and the token after them.
    passing = torch.cat([torch.minimum(p[:2], q), 0 * p[:1]])
    expected = passing.sum(-1).roll(1).index_fill(0, p.new_zeros(1).long(), 1).cumprod(0)[:, None]
    expected = expected * (p - passing)
    ids = torch.arange(3, device=DEVICE).expand(count, 2, 3)
    selected = (ids, q.expand(count, 2, 3)) if has_selector else None

    def outcomes_of(**options):
        draft = torch.cat([q[:1], q]).multinomial(count, replacement=True).T.contiguous()
        passed, last = accept_block(
            draft, logits.repeat(count, 1), info, selected=selected, **options
        )
        return (passed * 3 + last).bincount(minlength=9)

    with speculating(3, 1, "DFLASH"):
        assert_drawn_from(sum(outcomes_of() for _ in range(8)), expected)
        # Its filters need a GPU.
        if not info.facts.truncates:
            assert_drawn_from(outcomes_of(by_samp=False), expected)


def test_a_selectors_blocks_with_planned_lengths(accept_block):
    """A top_k of 1 leaves nothing to chance."""
    fields = Batch([request({"top_k": 1, "logit_bias": {"1": 0.4}}) for _ in range(30)]).fields()
    draft, logits = torch.randint(2, (30, 3)).to(DEVICE), narrow_logits(90)
    logits[:, 2] = -30
    options = {
        "selected": (draft[:, 1:, None], logits.new_ones(30, 2, 1)),
        "cutoff_verify_lens": torch.randint(1, 4, (30,)).int().to(DEVICE),
    }
    with speculating(3, 1, "DFLASH"):
        rows = VerifyRows.block(draft)
        found = accept_block(
            draft, *batches.before_verification(rows, fields, logits)[1:], **options
        )
        edited = batches.after_stages(fields, logits, rows)
        options["selected"] = None
        expected = accept_block(draft, edited, fields.sampling_info, by_samp=False, **options)
    torch.testing.assert_close(found, expected)


# Drafting


@pytest.mark.parametrize("cols", [VOCABULARY, 70])
def test_the_drafters_best_tokens(monkeypatch, caplog, cols):
    logits, info = logits_of(9)[:, :cols], Batch([request({})]).info()
    expected = fast_topk(spec_utils.renorm_draft_probs.__wrapped__(logits, info, False), 4, dim=-1)
    worker = object.__new__(EagleDraftWorker)
    worker.hot_token_id, worker.topk = torch.arange(cols), 4
    with speculating(nodes=6, steps=2, speculative_eagle_topk=4):
        # SGLang's own method goes on to capture graphs.
        with pytest.raises(AttributeError, match="parallel_layout"):
            worker.init_cuda_graphs()
        spec_utils.renorm_draft_probs(logits[:, :9], info, False)
        monkeypatch.delattr(spec_utils, "sampling_softmax")
        for rows in 9, 0:
            found = fast_topk(spec_utils.renorm_draft_probs(logits[:rows], info, False), 4, dim=-1)
            torch.testing.assert_close(tuple(found), tuple(each[:rows] for each in expected))
    assert fallbacks(caplog) == ["drafting from 9 logits"]


# NaN


@pytest.mark.parametrize("rejects", [False, True])
@pytest.mark.parametrize("settings", [{"temperature": 0}, {"top_p": 0.9}])
@pytest.mark.parametrize("how", ["min_new_tokens", "logit_bias", "grammar"])
def test_a_nan_never_yields_a_forbidden_token(how, settings, rejects):
    fields = Batch([forbidding(how, **settings) for _ in range(12)]).fields()
    draft = torch.tensor([[9, 100, 0], [9, 0, 100]]).repeat(6, 1)
    tree = trees([CHAIN] * 12, draft, fields.seq_lens, 2, logits_of(24).softmax(-1).view(12, 2, -1))
    logits = spoilt_logits(12).repeat_interleave(3, 0)
    grammars = fields.sampling_info.grammars
    mask = build_grammar_mask(grammars and grammars * 3, vocab_size=VOCABULARY, device=DEVICE)
    with speculating(nodes=3, steps=2, speculative_use_rejection_sampling=rejects):
        tokens = batches.verify_after_stages(tree, fields, logits, mask)
    assert tokens[tokens != -1].min() >= 100


@pytest.mark.parametrize("rejects", [False, True])
def test_a_row_with_a_nan_does_not_depend_on_its_batch(rejects):
    logits, results = spoilt_logits(12), []
    draft = logits.nan_to_num(-99).argmax(-1).roll(1).view(4, 3)
    q = logits_of(8).softmax(-1).view(4, 2, -1)
    with speculating(nodes=3, steps=2, speculative_use_rejection_sampling=rejects):
        for neighbour in NEIGHBOURS:
            fields = Batch([request(e) for e in [{"temperature": 0}] * 3 + [neighbour]]).fields()
            tree = trees([CHAIN] * 4, draft, fields.seq_lens, 2, q)
            results.append(batches.verify_after_stages(tree, fields, logits)[:3].tolist())
    assert results == [logits.nan_to_num(-99).argmax(-1).view(4, 3)[:3].tolist()] * 3
