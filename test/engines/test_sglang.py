"""SGLang's own sampler and verifier beside samp's, which its plugin loader puts in place."""

import math
import random
import runpy

import pytest
from sglang_support import ROOT, VOCABULARY, torch

# isort: split
import sglang_batches as batches
from checks import assert_drawn_from, fallbacks
from sglang.kernels.ops.speculative import spec_tree, target_only_sampling
from sglang.srt.environ import envs
from sglang.srt.layers import logprob_processor
from sglang.srt.layers import sampler as sampler_module
from sglang.srt.layers.logits_processor import LogitsProcessorOutput
from sglang.srt.runtime_context import get_exec, get_spec
from sglang.srt.sampling.grammar_mask import build_grammar_mask
from sglang.srt.sampling.logit_bias import LogitBiasRows
from sglang.srt.sampling.penalties import PenaltyRows
from sglang.srt.sampling.sampling_pipeline import VerifyStep, _adjust_before_watermark
from sglang.srt.sampling.verify_rows import VerifyRows
from sglang.srt.speculative import dflash_utils, eagle_utils, spec_utils
from sglang.srt.speculative.adaptive_spec_params import resolve_candidate_steps_from_config
from sglang.srt.utils.common import fast_topk
from sglang_batches import (
    Batch,
    call,
    decode,
    kept,
    random_request,
    request,
    speculating,
    trees,
    verify,
)

import samp
from samp import _engines
from samp._engines.sglang import parts, pipeline

FILTERS = [
    {},
    {"temperature": 0.6, "top_p": 0.8},
    {"temperature": 1.5, "top_k": 20, "top_p": 0.7, "min_p": 0.05},
]


@pytest.fixture(scope="module")
def ours():
    batches.start()
    return sampler_module.create_sampler()


@pytest.fixture
def theirs(ours):
    return sampler_module.Sampler()


@pytest.fixture(autouse=True)
def _nothing_compiles_after_start_up(ours):
    torch.manual_seed(0)
    _engines.log_fallback.cache_clear()
    samp.set_strict(True)
    yield
    samp.set_strict(False)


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


def logits_of(rows):
    return 3 * torch.randn(rows, VOCABULARY)


def assert_close(found, expected):
    """SGLang takes the logarithm of a probability, which underflows below that."""
    torch.testing.assert_close(found.clamp(min=-80), expected.clamp(min=-80), atol=1e-4, rtol=0)


def assert_same_logprobs(found, expected):
    for name in ("top_logprobs", "token_ids_logprobs"):
        values, ids = (getattr(found, f"next_token_{name}_{each}") for each in ("val", "idx"))
        wanted, wanted_ids = (getattr(expected, f"next_token_{name}_{e}") for e in ("val", "idx"))
        assert (values is None) == (wanted is None)
        for row in range(0 if values is None else len(wanted)):
            assert_close(values[row], wanted[row])
            count = int((wanted[row] > -80).sum()) if name == "top_logprobs" else None
            assert list(ids[row][:count]) == list(wanted_ids[row][:count])


def assert_same_masks(found, expected, probabilities):
    """Rounding in SGLang's running sum drops the least likely tokens, even at a top_p of 1."""
    assert found.statuses.tolist() == expected.statuses.tolist()
    for row, each in enumerate(probabilities):
        ids = [mask.token_ids[row, : mask.lengths[row]] for mask in (found, expected)]
        assert ids[0][each[ids[0]] > 1e-6].tolist() == ids[1][each[ids[1]] > 1e-6].tolist()
    if expected.support_logprobs is not None:
        assert_close(found.support_logprobs.exp(), expected.support_logprobs.exp())


def assert_same_step(ours, theirs, fields, logits, **keywords):
    tokens, found = call(ours, fields, logits, **keywords)
    own_tokens, expected = call(theirs, fields, logits, **keywords)
    info = fields.sampling_info
    assert tokens.dtype == own_tokens.dtype
    assert tokens[info.top_ks == 1].tolist() == own_tokens[info.top_ks == 1].tolist()
    assert (kept(logits, info).gather(1, tokens.long()[:, None]) > 0).all()
    assert_same_logprobs(found, expected)
    if expected.sampling_mask_output is not None:
        unfiltered = (logits / info.temperatures).softmax(-1)[info.sampling_mask_batch_indices]
        assert_same_masks(found.sampling_mask_output, expected.sampling_mask_output, unfiltered)
    if fields.return_logprob:
        fields.token_ids_logprobs = tokens[:, None].tolist()
        _, expected = call(theirs, fields, logits, **keywords)
        wanted = torch.cat(expected.next_token_token_ids_logprobs_val)
        assert_close(found.next_token_logprobs, wanted)


def assert_same_edits(ours, fields, logits, edited):
    """samp's whole step gives what its sampler alone gives after SGLang's stages."""
    with torch.random.fork_rng(devices=[]):
        wanted, expected = call(ours, fields, edited)
    tokens, found = decode(ours, fields, logits)
    assert (tokens.dtype, tokens.tolist()) == (wanted.dtype, wanted.tolist())
    assert_same_logprobs(found, expected)
    return tokens


def test_the_plugin_replaces_the_sampler(ours):
    assert type(ours).__module__.startswith("samp._engines.sglang")


def test_another_backend_keeps_its_sampler(caplog):
    class Custom(sampler_module.Sampler):
        pass

    sampler_module.register_sampler_backend("custom", Custom)
    assert type(sampler_module.create_sampler("custom")) is Custom
    assert fallbacks(caplog) == ["sampling with Custom"]


@pytest.mark.parametrize(
    "settings", [{}, {"temperature": 0}, {"top_k": -1, "top_p": 1, "min_p": 0}]
)
def test_requests_join_and_leave(ours, theirs, settings):
    generator, batch = random.Random(1), Batch()
    for _ in range(25):
        for each in [each for each in batch.requests if generator.random() < 0.4]:
            batch.leave(each)
        count = generator.choice([1, 1, 2, 6])
        batch.join([random_request(generator.choice, **settings) for _ in range(count)])
        fields, logits = batch.fields(), logits_of(len(batch.requests))
        edited = batches.after_stages(fields, logits)
        tokens = assert_same_edits(ours, fields, logits, edited)
        assert_same_step(ours, theirs, fields, edited)
        for each, token in zip(batch.requests, tokens.tolist(), strict=True):
            each.output_ids.append(token)


@pytest.mark.parametrize("settings", [{"temperature": 0}, {}])
def test_penalties_and_biases_join_the_samplers_launch(ours, monkeypatch, settings):
    generator, batch, changed = random.Random(4), Batch(), 0
    for step in range(30):
        if step % 3 == 0:
            for each in [each for each in batch.requests if generator.random() < 0.3]:
                batch.leave(each)
            stops = {"stop_token_ids": generator.sample(range(9), step // 4), **settings}
            joining = [batches.random_settings(generator.choice) | stops for _ in range(3)]
            batch.join([request(each) for each in joining])
        fields, logits = batch.fields(), logits_of(len(batch.requests)) / 3
        # So few tokens that they repeat, and some of them below zero.
        logits[:, 10:] -= 20
        edited = batches.after_stages(fields, logits)
        changed += (edited.argmax(-1) != logits.argmax(-1)).sum()
        with monkeypatch.context() as patch:
            patch.delattr(PenaltyRows, "apply")
            patch.delattr(LogitBiasRows, "apply")
            patch.setattr(pipeline, "programs", None)
            tokens = assert_same_edits(ours, fields, logits, edited)
        for each, token in zip(batch.requests, tokens.tolist(), strict=True):
            each.output_ids.append(token)
    assert changed > 50
    tables = fields.sampling_info.penalties.pool.live_tables()
    for each in batch.requests:
        if each.penalty_index is not None:
            counts = torch.tensor(each.output_ids).bincount(minlength=VOCABULARY)
            assert tables.counts[each.penalty_index].tolist() == counts.tolist()


def test_too_many_biases_stay_with_sglang(ours, caplog):
    settings = {"logit_bias": {"7": 30.0, "8": 20.0}, "repetition_penalty": 2, "temperature": 0}
    batch = Batch([request(settings)])
    for _ in range(3):
        fields, logits = batch.fields(), logits_of(1)
        # The vocabulary is too small for so many.
        fields.sampling_info.logit_bias.most = 513
        assert_same_edits(ours, fields, logits, batches.after_stages(fields, logits))
    assert fallbacks(caplog) == ["more than 512 biases of a request"]


@pytest.mark.parametrize("settings", FILTERS)
def test_draws_have_sglangs_distribution(ours, settings):
    fields = Batch([request(settings) for _ in range(200)]).fields()
    logits = logits_of(1).expand(200, -1) / 2
    tokens = torch.cat([call(ours, fields, logits)[0] for _ in range(5)])
    assert_drawn_from(tokens.bincount(minlength=VOCABULARY), kept(logits, fields.sampling_info)[0])


@pytest.mark.parametrize("settings", FILTERS)
def test_a_seed_gives_the_same_tokens_in_any_batch(ours, settings):
    choose, drawn = random.Random(2).choice, set()
    logits = logits_of(4) / 3
    for position in range(8):
        alone = Batch([request(settings | {"sampling_seed": 11})])
        [token] = call(ours, alone.fields(torch.tensor([position])), logits[:1])[0].tolist()
        alone.join([random_request(choose) for _ in range(3)])
        assert call(ours, alone.fields(torch.full((4,), position)), logits)[0][0] == token
        drawn.add(token)
    assert len(drawn) > 2


def test_an_idle_batch(ours):
    assert call(ours, Batch().fields(), logits_of(0))[0].shape == (0,)


def with_logprobs(k=3):
    options = {"return_logprob": True, "top_logprobs_num": k, "token_ids_logprob": [4]}
    return Batch([request(each, **options) for each in [*FILTERS, {"temperature": 0}]]).fields()


def test_logprobs_from_before_a_watermark(ours, theirs):
    assert_same_step(ours, theirs, with_logprobs(), logits_of(4), logprob_logits=logits_of(4))


@pytest.mark.parametrize("k", [3, 40])
def test_original_logprobs(ours, theirs, monkeypatch, k):
    monkeypatch.setattr(sampler_module, "SGLANG_RETURN_ORIGINAL_LOGPROB", True)
    samp.set_strict(False)
    assert_same_step(ours, theirs, with_logprobs(k), logits_of(4))


def test_deterministic_logprobs_are_sglangs_to_the_bit(ours, caplog):
    with get_exec().deterministic.override(enable_deterministic_inference=True):
        logits, theirs = logits_of(4), sampler_module.Sampler()
        outputs = [call(each, with_logprobs(), logits)[1] for each in (theirs, ours, ours)]
    assert torch.equal(*[torch.stack(e.next_token_top_logprobs_val) for e in outputs[:2]])
    assert fallbacks(caplog) == ["log-probabilities in deterministic inference"]


def test_too_many_logprobs_fall_back(ours, theirs, caplog):
    samp.set_strict(False)
    fields = with_logprobs(4097)
    assert_same_step(ours, theirs, fields, torch.randperm(4 * 4100).view(4, -1) / 1000)
    assert fallbacks(caplog) == ["more than 4096 log-probabilities"]


def test_on_policy_sampling_falls_back(ours, caplog):
    with get_exec().deterministic.override(rl_on_policy_target="fsdp"):
        samplers = type(ours)(), sampler_module.Sampler()
    logits, results = logits_of(4), []
    for each in samplers:
        torch.manual_seed(1)
        tokens, output = call(each, with_logprobs(), logits)
        results.append((tokens.tolist(), output.next_token_logprobs.tolist()))
    assert results[0] == results[1]
    assert fallbacks(caplog) == ["sampling under --rl-on-policy-target"]


# Verification

TREE = [-1, 0, 0, 1, 1, 2]
CHAIN = [-1, 0, 1]


def narrow_logits(*rows):
    """Only three tokens are likely, so that drafts are often right."""
    logits = torch.randn(*rows, VOCABULARY) - 30
    logits[..., :3] = torch.randn(*rows, 3) / 2
    return logits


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
    expected = torch.zeros(3, 4)
    expected[:2, :3] = probabilities[0, :2, None] * probabilities[1:3, :3]
    expected[2, 3] = probabilities[0, 2]
    return expected


@pytest.mark.parametrize(
    "settings", [{"temperature": 0.8}, {"top_k": 3, "top_p": 0.7, "min_p": 0.2}]
)
def test_random_verification(own_verifier, settings):
    count, logits = 150, narrow_logits(6)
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
    count, logits = 200, narrow_logits(3)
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
    tree.positions, fields.sampling_info.min_ps = None, torch.empty(0)
    logits = -torch.arange(VOCABULARY).repeat(120, 1) / 100
    with speculating(nodes=3, steps=2):
        assert verify(tree, fields, logits)[0].unique().tolist() == [-1, 0, 1]


def test_adaptive_speculation_compiles_nothing():
    fields = Batch([request({"temperature": 0})]).fields()
    with speculating(nodes=4, steps=3, speculative_adaptive=True):
        for steps in resolve_candidate_steps_from_config():
            draft = torch.zeros((1, steps + 1), dtype=torch.int64)
            tree = trees([range(-1, steps)], draft, fields.seq_lens, steps)
            tokens, _ = verify(tree, fields, torch.zeros(steps + 1, VOCABULARY))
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
    tokens = torch.randint(VOCABULARY, (len(logits),), dtype=torch.int32)
    found, expected = LogitsProcessorOutput(None), LogitsProcessorOutput(None)
    logprob_processor.compute_spec_logprobs(fields, found, logits, tokens, 3)
    logprob_processor.compute_spec_logprobs.__wrapped__(fields, expected, logits, tokens, 3)
    assert_close(found.next_token_logprobs, expected.next_token_logprobs)
    assert_same_logprobs(found, expected)


@pytest.mark.parametrize(
    "settings", [{"temperature": 0.8}, {"top_k": 3, "top_p": 0.7, "min_p": 0.2}]
)
def test_dflashs_blocks(monkeypatch, settings):
    count, logits = 60, narrow_logits(3)
    info, draft = Batch([request(settings) for _ in range(count)]).info(), logits.argmax(-1).roll(1)
    p = kept(logits, Batch([request(settings) for _ in CHAIN]).info())[:, :3]
    # By how many drafts pass, and the token after them.
    reached = torch.stack([torch.tensor(1.0), p[0, draft[1]], p[0, draft[1]] * p[1, draft[2]]])
    expected = reached[:, None] * p
    expected[[0, 1], draft[1:]] = 0
    given = {"candidates": draft.repeat(count, 1), "next_token_logits": logits.repeat(count, 1)}

    def outcomes_of(verifier):
        passed, last = verifier(**given, sampling_info=info, max_top_k=3, uniform_top_k_value=None)
        assert (passed.dtype, last.dtype) == (torch.int32, torch.int64)
        return (passed * 3 + last).bincount(minlength=9)

    monkeypatch.setattr(parts, "taken", set(parts.taken))
    with get_spec().override(speculative_algorithm="DFLASH"):
        sampler_module.create_sampler()
    verifier = dflash_utils.compute_dflash_sampling_correct_drafts_and_bonus
    assert_drawn_from(sum(outcomes_of(verifier) for _ in range(5)), expected)
    # Its filters need a GPU.
    if not info.facts.truncates:
        kernel = target_only_sampling.tree_speculative_sampling_target_only_triton
        monkeypatch.setattr(dflash_utils, "tree_speculative_sampling_target_only", kernel)
        monkeypatch.setattr(dflash_utils, "_DFLASH_SAMPLING_VERIFY_AVAILABLE", True)
        assert_drawn_from(outcomes_of(verifier.__wrapped__), expected)


@pytest.mark.parametrize(("rows", "k"), [(5, 9), (5, 40), (5, 0), (0, 9)])
def test_the_best_tokens_of_a_prompt(monkeypatch, rows, k):
    logits = logits_of(rows)
    given = logits, k, logprob_processor.compute_row_log_normalizer(logits), None
    expected = logprob_processor._top_logprobs.__wrapped__(*given)
    if k:
        monkeypatch.setattr(torch.Tensor, "topk", None)
    torch.testing.assert_close(logprob_processor._top_logprobs(*given), expected, atol=0, rtol=0)


@pytest.mark.parametrize("cols", [VOCABULARY, 70])
def test_the_drafters_best_tokens(monkeypatch, cols):
    logits, info = logits_of(9)[:, :cols], Batch([request({})]).info()
    expected = fast_topk(spec_utils.renorm_draft_probs.__wrapped__(logits, info, False), 4, dim=-1)
    monkeypatch.setattr(parts, "taken", set(parts.taken))
    monkeypatch.delattr(spec_utils, "sampling_softmax")
    with speculating(nodes=6, steps=2, speculative_eagle_topk=4):
        for rows in 9, 0:
            found = fast_topk(spec_utils.renorm_draft_probs(logits[:rows], info, False), 4, dim=-1)
            torch.testing.assert_close(tuple(found), tuple(each[:rows] for each in expected))


# Users' samplers

EXAMPLES = ROOT / "examples" / "samplers.py"
HISTORY = 64
DRY = {"dry.multiplier": 0.8, "dry.base": 1.75, "dry.allowed": 1, "dry.breakers": [2]}


@pytest.fixture
def by_hand(monkeypatch):
    """Turns the samplers on, and gives what they make of a row in plain PyTorch."""
    monkeypatch.setenv("SAMP_SAMPLERS", f"{EXAMPLES}:dry,{EXAMPLES}:top_n_sigma")
    monkeypatch.setenv("SAMP_SAMPLER_HISTORY", str(HISTORY))
    monkeypatch.setattr(parts, "taken", set(parts.taken))
    sampler_module.create_sampler()
    functions = runpy.run_path(str(EXAMPLES))

    def apply(x, each, pending):
        asked, x = each.sampling_params.custom_params or {}, x[None]
        text = [-1] * HISTORY + [*each.origin_input_ids, *each.output_ids, *pending]
        if "dry.base" in asked:
            breakers = torch.arange(VOCABULARY) == 2
            x = functions["dry"](x, torch.tensor([text[-HISTORY:]]), breakers, 0.8, 1.75, 1)
        return functions["top_n_sigma"](x, asked.get("top_n_sigma.n", 0))[0]

    return apply


def user_request(generator, **settings):
    asked = generator.choice([None, DRY, {"top_n_sigma.n": 0.2}, DRY | {"top_n_sigma.n": 0.3}])
    settings = batches.random_settings(generator.choice) | {"custom_params": asked} | settings
    logprobs = {"return_logprob": generator.random() < 0.1, "top_logprobs_num": 2}
    made = request(settings, filler_seed=generator.getrandbits(60), **logprobs)
    made.output_ids.extend(generator.choices(range(4), k=generator.choice([0, 9, 90])))
    return made


@pytest.mark.parametrize("settings", [{"temperature": 0}, {"sampling_seed": 3, "top_k": 9}])
def test_users_samplers_in_mixed_traffic(ours, by_hand, settings):
    generator, batch, changed = random.Random(5), Batch(slots=200), 0
    for _ in range(25):
        for each in [each for each in batch.requests if generator.random() < 0.5]:
            batch.leave(each)
        batch.join([user_request(generator, **settings) for _ in range(generator.choice([1, 3]))])
        fields, logits = batch.fields(), narrow_logits(len(batch.requests))
        # With overlap, the last token has not reached the request yet.
        pending = [generator.choices(range(3), k=generator.randrange(2)) for _ in batch.requests]
        before = batches.after_stages(fields, logits)
        edited = torch.stack(list(map(by_hand, before, batch.requests, pending)))
        wanted, expected = call(ours, fields, edited)
        tokens, found = decode(ours, fields, logits, uncommitted_output_ids=pending)
        assert (tokens.dtype, tokens.tolist()) == (wanted.dtype, wanted.tolist())
        assert_same_logprobs(found, expected)
        changed += (tokens != call(ours, fields, before)[0]).sum()
    assert changed > 5


def test_users_samplers_see_each_nodes_drafts(by_hand):
    generator = random.Random(6)
    batch = Batch([user_request(generator) for _ in range(12)])
    fields, logits, draft = batch.fields(), narrow_logits(12 * 6), torch.randint(3, (12, 6))
    tree = trees([TREE] * 12, draft, fields.seq_lens, 2)
    paths = [
        each[nodes].tolist() for each in draft for nodes in ([], [1], [2], [1, 3], [1, 4], [2, 5])
    ]
    rows = VerifyRows.tree(tree, full_mask=False)
    step = VerifyStep(batch=fields, rows=rows, watermark=None)
    assert step.needs_host_tree
    found, _ = step._run_stages(logits.clone(), grammar_mask=None, uncommitted_output_ids=paths)
    _adjust_before_watermark(logits, fields.sampling_info, rows=rows)
    requests = [each for each in batch.requests for _ in TREE]
    expected = torch.stack(list(map(by_hand, logits, requests, paths)))
    assert not torch.equal(expected, logits)
    torch.testing.assert_close(found, expected)


@pytest.mark.usefixtures("by_hand")
def test_bad_arguments_fail_one_request():
    with pytest.raises(ValueError, match=r"the request lacks dry\.base"):
        request({"custom_params": {"dry.multiplier": 1}})
    with pytest.raises(ValueError, match="beam search cannot use a sampler"):
        request({"custom_params": DRY, "beam_width": 2})
    unverified, other = request({}), request({"custom_params": {"theirs": 1}})
    unverified.sampling_params.custom_params = {"top_n_sigma.n": "one"}
    assert not Batch([unverified, other]).info().facts.edits_logits
    assert "expected a finite number" in unverified.to_finish.message
    assert other.to_finish is None


@pytest.mark.usefixtures("by_hand")
def test_samplers_that_cannot_be_served_stop_the_server():
    refused = pytest.raises(_engines.StrictError, match=r"SAMP_SAMPLERS is set.*UNO")
    with get_spec().override(speculative_algorithm="UNO"), refused:
        sampler_module.create_sampler()


# NaN


def spoilt_logits(rows):
    """By turns, a row is all NaN, is so where tokens are forbidden, or has one NaN."""
    logits = logits_of(rows)
    logits[0::3], logits[1::3, :100] = math.nan, math.nan
    logits[2::3, random.Random(rows).randrange(VOCABULARY)] = math.nan
    return logits


def forbidding(how, **settings):
    """A request that may have no token below 100."""
    first = list(range(100))
    if how == "min_new_tokens":
        return request(settings | {"min_new_tokens": 9, "stop_token_ids": first})
    if how == "logit_bias":
        return request(settings | {"logit_bias": {str(each): -100.0 for each in first}})
    made = request(settings)
    made.grammar = batches.grammar("(b[0-9]+)+")
    return made


@pytest.mark.parametrize("sanitizes", [False, True])
@pytest.mark.parametrize("settings", [{"temperature": 0}, {}, {"top_k": 5, "top_p": 0.9}])
@pytest.mark.parametrize("how", ["min_new_tokens", "logit_bias", "grammar"])
def test_a_nan_never_yields_a_forbidden_token(ours, how, settings, sanitizes):
    with envs.SGLANG_SANITIZE_NAN_LOGITS.override(sanitizes):
        fields = Batch([forbidding(how, **settings) for _ in range(18)]).fields()
        assert decode(ours, fields, spoilt_logits(18))[0].min() >= 100


@pytest.mark.parametrize("rejects", [False, True])
@pytest.mark.parametrize("settings", [{"temperature": 0}, {"top_p": 0.9}])
@pytest.mark.parametrize("how", ["min_new_tokens", "logit_bias", "grammar"])
def test_nor_does_it_in_verification(how, settings, rejects):
    fields = Batch([forbidding(how, **settings) for _ in range(12)]).fields()
    draft = torch.tensor([[9, 100, 0], [9, 0, 100]]).repeat(6, 1)
    tree = trees([CHAIN] * 12, draft, fields.seq_lens, 2, logits_of(24).softmax(-1).view(12, 2, -1))
    logits = spoilt_logits(12).repeat_interleave(3, 0)
    grammars = fields.sampling_info.grammars
    mask = build_grammar_mask(grammars and grammars * 3, vocab_size=VOCABULARY, device="cpu")
    with speculating(nodes=3, steps=2, speculative_use_rejection_sampling=rejects):
        tokens = batches.verify_after_stages(tree, fields, logits, mask)
    assert tokens[tokens != -1].min() >= 100


NEIGHBOURS = [{"temperature": 0}, {"top_p": 0.5}, {"temperature": 0, "repetition_penalty": 2.0}]


@pytest.mark.parametrize("settings", [{"temperature": 0}, {"sampling_seed": 3, "top_k": 150}])
def test_a_row_with_a_nan_does_not_depend_on_its_batch(ours, settings):
    logits, results = spoilt_logits(4), []
    options = {"return_logprob": True, "top_logprobs_num": 2, "token_ids_logprob": [5]}
    for neighbour in NEIGHBOURS:
        requests = [*[request(settings, **options) for _ in range(3)], request(neighbour)]
        tokens, output = decode(ours, Batch(requests).fields(), logits)
        listed = torch.cat(output.next_token_token_ids_logprobs_val[:3])
        results.append((tokens[:3], output.next_token_logprobs[:3], listed))
    for each in results[1:]:
        torch.testing.assert_close(each, results[0], check_dtype=False, rtol=1e-6, atol=1e-6)
    # As in SGLang's own greedy kernel, a number goes before a NaN.
    assert not logits[[1, 2], results[0][0][1:].long()].isnan().any()


@pytest.mark.parametrize("rejects", [False, True])
def test_nor_does_it_depend_on_it_in_verification(rejects):
    logits, results = spoilt_logits(12), []
    draft = logits.nan_to_num(-99).argmax(-1).roll(1).view(4, 3)
    q = logits_of(8).softmax(-1).view(4, 2, -1)
    with speculating(nodes=3, steps=2, speculative_use_rejection_sampling=rejects):
        for neighbour in NEIGHBOURS:
            fields = Batch([request(e) for e in [{"temperature": 0}] * 3 + [neighbour]]).fields()
            tree = trees([CHAIN] * 4, draft, fields.seq_lens, 2, q)
            results.append(batches.verify_after_stages(tree, fields, logits)[:3].tolist())
    assert results == [logits.nan_to_num(-99).argmax(-1).view(4, 3)[:3].tolist()] * 3
