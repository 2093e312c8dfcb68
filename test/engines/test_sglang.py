"""SGLang's own sampler and scoring beside samp's, which its plugin loader puts in place."""

import collections
import math
import random
from types import SimpleNamespace

import pytest
from sglang_support import DEVICE, VOCABULARY, torch

# isort: split
import sglang_batches as batches
from checks import assert_drawn_from, fallbacks
from sglang.srt.environ import envs
from sglang.srt.layers import logprob_processor, logsumexp
from sglang.srt.layers import sampler as sampler_module
from sglang.srt.managers.req_types import TokenIdRows
from sglang.srt.runtime_context import get_exec, get_spec
from sglang.srt.sampling.logit_bias import LogitBiasRows
from sglang.srt.sampling.penalties import PenaltyRows
from sglang_batches import (
    Batch,
    call,
    decode,
    kept,
    random_request,
    request,
)
from sglang_cases import (
    DRY,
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

import samp
from samp import _engines
from samp._engines.sglang import pipeline, programs, prompts

pytest_plugins = ["sglang_fixtures"]
pytestmark = pytest.mark.usefixtures("nothing_compiles_after_start_up")


@pytest.fixture
def theirs(ours):
    return sampler_module.Sampler()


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
    with torch.random.fork_rng():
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
    assert_same_step(ours, theirs, fields, torch.randperm(4 * 4100).view(4, -1).to(DEVICE) / 1000)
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


# Prompts


def scored(forward, logits, requests, chunk):
    """Each request has its rows, how many of them are scored, its k and its list of ids."""
    every, wanted = torch.arange(len(logits)).split([each[0] for each in requests]), []
    for rows, (_, count, *_) in zip(every, requests, strict=True):
        wanted += rows[len(rows) - count :].tolist()
    last, (_, counts, ks, lists) = [int(rows[-1]) for rows in every], zip(*requests, strict=True)
    metadata = SimpleNamespace(
        sample_indices_cpu=last,
        input_logprob_indices_cpu=wanted,
        extend_return_top_logprob=any(ks),
        extend_token_ids_logprob=any(lists),
        input_candidate_selectors=None,
        top_logprobs_nums=list(ks),
        token_ids_logprobs=list(lists),
        extend_logprob_pruned_lens_cpu=list(counts),
        extend_input_logprob_token_ids_gpu=torch.arange(len(wanted), device=DEVICE) * 7 % 11,
    )
    owners = [place for place, rows in enumerate(every) for _ in rows]
    indices = [torch.tensor(each, dtype=torch.int64, device=DEVICE) for each in (last, wanted)]
    processor = logprob_processor.InputLogprobProcessor(VOCABULARY)
    head = None, lambda states, *_, **__: states.clone()
    result, sampled = forward(processor, logits, *indices, owners, *head, metadata, chunk)
    return {name: each for name, each in vars(result).items() if each is not None}, sampled


@pytest.mark.parametrize("chunk", [4, 7, 100])
@pytest.mark.parametrize("k", [0, 5, 9, 40, VOCABULARY])
def test_the_logprobs_of_prompts(monkeypatch, k, chunk):
    by_row = TokenIdRows([[1], [], [199, 0, 4], [7]])
    requests = [
        (6, 6, k, [3, 199]),
        *[(1, 0, 0, None)] * 7,
        (5, 4, k // 2, by_row),
        (9, 9, 0, None),
    ]
    # They are far from zero, and have no ties.
    logits = logits_of(27).argsort(-1) / 16 + 1000
    logits[::2, 7], logits[20, 3], logits[22, 5] = -math.inf, math.inf, math.nan
    forward = logprob_processor.InputLogprobProcessor._forward_by_chunk
    expected = scored(forward.__wrapped__, logits, requests, chunk)
    # One launch reads each chunk.
    launches, launch = [], programs.score_prompt
    monkeypatch.setattr(
        programs, "score_prompt", lambda *e, k: launches.append(k) or launch(*e, k=k)
    )
    monkeypatch.setattr(torch.Tensor, "topk", None)
    found = scored(forward, logits, requests, chunk)
    assert len(launches) == math.ceil(27 / chunk)
    torch.testing.assert_close(found, expected, atol=1e-5, rtol=0, equal_nan=True)


def test_the_few_top_tokens_of_a_prompt_on_a_gpu():
    """There SGLang's loop takes another way."""
    logits, rows = logits_of(5), torch.tensor([4, 1, 2], device=DEVICE)
    found = logsumexp.row_logsumexp_topk(logits[prompts._Indices(rows, 3)], 2)
    torch.testing.assert_close(found, logsumexp.row_logsumexp_topk(logits[rows], 2))


def test_prompts_that_stay_with_sglang(monkeypatch, caplog):
    monkeypatch.delattr(programs, "score_prompt")
    forward, logits = logprob_processor.InputLogprobProcessor._forward_by_chunk, logits_of(3)
    with envs.SGLANG_ENABLE_FAST_INPUT_LOGPROBS.override(False):
        scored(forward, logits, [(3, 3, 2, None)], 9)
    with get_exec().deterministic.override(enable_deterministic_inference=True):
        scored(forward, logits, [(3, 3, 2, None)], 9)
    assert fallbacks(caplog) == [
        "prompts under SGLANG_ENABLE_FAST_INPUT_LOGPROBS=0",
        "log-probabilities in deterministic inference",
    ]


# Users' samplers


@pytest.mark.parametrize("settings", [{"temperature": 0}, {"sampling_seed": 3, "top_k": 9}])
def test_users_samplers_in_mixed_traffic(ours, by_hand, settings):
    generator, batch, changed = random.Random(5), Batch(slots=200), 0
    # The host hears of a request's tokens only when it is admitted again.
    pending = collections.defaultdict(list)
    for _ in range(25):
        for each in list(batch.requests):
            if generator.random() < 0.2:
                batch.leave(each)
            elif generator.random() < 0.1:
                each.output_ids.extend(pending.pop(each)[:-1])
                batch.admit_again(each)
        batch.join([user_request(generator, **settings) for _ in range(generator.choice([1, 2]))])
        fields, logits = batch.fields(), narrow_logits(len(batch.requests))
        # This would make the scheduler wait for the last step's tokens.
        assert not fields.sampling_info.facts.custom_logit_processor
        before, latest = (
            batches.after_stages(fields, logits),
            map(pending.__getitem__, batch.requests),
        )
        edited = torch.stack(list(map(by_hand, before, batch.requests, latest)))
        wanted, expected = call(ours, fields, edited)
        tokens, found = decode(ours, fields, logits)
        assert (tokens.dtype, tokens.tolist()) == (wanted.dtype, wanted.tolist())
        assert_same_logprobs(found, expected)
        changed += (tokens != call(ours, fields, before)[0]).sum()
        for each, token in zip(batch.requests, tokens.tolist(), strict=True):
            pending[each].append(token)
    assert changed > 5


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


@pytest.mark.parametrize("sanitizes", [False, True])
@pytest.mark.parametrize("settings", [{"temperature": 0}, {}, {"top_k": 5, "top_p": 0.9}])
@pytest.mark.parametrize("how", ["min_new_tokens", "logit_bias", "grammar"])
def test_a_nan_never_yields_a_forbidden_token(ours, how, settings, sanitizes):
    with envs.SGLANG_SANITIZE_NAN_LOGITS.override(sanitizes):
        fields = Batch([forbidding(how, **settings) for _ in range(18)]).fields()
        assert decode(ours, fields, spoilt_logits(18))[0].min() >= 100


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
