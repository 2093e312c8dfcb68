"""The plugin's sampler and verifier beside vLLM's own classes."""

from vllm_traffic import (  # isort: skip
    STOP_THINKING,
    THINK,
    DEVICE,
    FIRST,
    GRAMMAR,
    LIKELY,
    PROMPT,
    SLOTS,
    VOCAB,
    Demote,
    Model,
    assert_drawn_from,
    assert_same_scores,
    compare_step,
    fallbacks,
    fresh_start,  # noqa: F401
    grammar_params,
    make_rig,
    private_cache,  # noqa: F401
    processed_logits,
    random_params,
    run_traffic,
    start,
)

import itertools
import math
import random
from types import SimpleNamespace

import pytest
import torch
from vllm.sampling_params import SamplingParams
from vllm.v1.worker.gpu.sample.prompt_logprob import compute_prompt_logprobs_with_chunking
from vllm_drafter import TestDrafter  # noqa: F401
from vllm_rig import Rig, their_logprobs, tokens_of
from vllm_user_samplers import TestUserSamplers  # noqa: F401

import samp
from samp import _engines
from samp._call.jit import Function
from samp._engines import samplers
from samp._engines.vllm import blocks, calls, drafter, programs
from samp._engines.vllm.sampler import rows_of
from samp._engines.vllm.watched import PARTS

# With every edit and score asked for, all batches share one form, which saves compiling.
EVERYTHING = {"logit_bias": {LIKELY[0]: 1.0}, "logprobs": 7}
EDITS = {"logit_bias": {LIKELY[1]: 1.0}, "repetition_penalty": 1.1, "frequency_penalty": 0.4}
FILTERS = {"temperature": 1.3, "top_k": 9, "top_p": 0.95, "min_p": 0.02}


def test_any_mix_of_requests_is_right_and_compiles_nothing(caplog):
    rig = make_rig(warms_up=True)
    rig.sampler.warm_up(Model(torch.bfloat16).rows)
    assert fallbacks(caplog) == []
    samp.set_strict(True)
    run_traffic(rig, 40, dtype=torch.bfloat16, stages=0.04)


@pytest.mark.parametrize(
    ("mode", "has_mask"),
    [("raw_logits", False), ("processed_logits", False), ("processed_logprobs", True)],
)
def test_other_modes(mode, has_mask):
    rig = make_rig(logprobs_mode=mode, return_sampling_mask=has_mask)
    run_traffic(rig, 12, **EVERYTHING)


def test_a_custom_processor_runs_between_penalties_and_temperature(caplog):
    rig = make_rig(
        logprobs_mode="processed_logprobs", return_sampling_mask=True, processors=[Demote]
    )
    run_traffic(rig, 6, stages=0.3)
    assert (
        fallbacks(caplog).count("samp leaves the logits processor Demote to vLLM's own code") == 1
    )


def test_greedy_drafts():
    rig = make_rig(drafts=3, logprobs_mode="processed_logprobs", return_sampling_mask=True)
    assert run_traffic(rig, 20, stages=0.04, logprob_token_ids=None, **EVERYTHING) > 10


def test_probabilistic_drafts_are_right_and_compile_nothing(caplog):
    options = {"draft_dtype": torch.bfloat16, "logprobs_mode": "processed_logprobs"}
    rig = make_rig(drafts=3, warms_up=True, **options)
    rig.sampler.warm_up(Model().rows)
    assert fallbacks(caplog) == []
    samp.set_strict(True)
    assert run_traffic(rig, 20, stages=0.04) > 10


@pytest.mark.parametrize("mode", ["raw_logprobs", "processed_logits"])
@pytest.mark.parametrize("drafts", [0, 3])
def test_every_setting_at_once_is_one_launch(monkeypatch, mode, drafts):
    monkeypatch.setenv("VLLM_COMPUTE_NANS_IN_LOGITS", "1")
    cols = 151936
    rig = Rig(DEVICE, cols, 2, drafts=drafts, logprobs_mode=mode, return_sampling_mask=True)
    rows = rows_of(rig.batch(start(rig, SamplingParams(), SamplingParams())))
    logits = torch.zeros((2, cols), dtype=torch.bfloat16, device=DEVICE)
    step = rig.sampler.calls.step(logits, None, 0, rows, rig.sampler.forms.widest(256))
    assert step.func.explain(*step.args, **step.keywords).startswith("step: 1 launch,")


def generate(rig, params, length, draft):
    model, requests = Model(), start(rig, *params)
    while running := [each for each in requests if len(each.tokens) < length]:
        batch = rig.batch(
            running, [draft(requests.index(each), len(each.tokens)) for each in running]
        )
        rig.commit(running, batch, rig.ours(model(batch), batch))
    return [each.tokens[:length] for each in requests]


def test_greedy_drafts_do_not_change_a_seeded_text():
    chance = random.Random(0)
    fixed = {"temperature": 1.0, "logprobs": None, "logprob_token_ids": None, **EDITS}
    params = [random_params(chance, seed=seed, **fixed) for seed in range(SLOTS)]
    texts = generate(make_rig(), params, 24, lambda *_: [])
    steps = []

    def draft(request, known):
        steps.append(request)
        ahead = texts[request][known : known + 3]
        return [each if chance.random() < 0.8 else chance.choice(LIKELY) for each in ahead]

    assert generate(make_rig(drafts=3), params, 24, draft) == texts
    assert len(steps) < 12 * SLOTS


def many_draws(rig, params, drafts_for, steps=64):
    """The tokens of many steps that differ only in their seeds and positions."""
    found, model = [], Model()
    requests = start(
        rig, *[SamplingParams(seed=seed, **params) for seed in range(16)], has_begun=True
    )
    for step in range(steps):
        batch = rig.batch(requests, drafts_for(requests))
        logits = model(batch)
        batch.positions += 2 * step
        found += tokens_of(rig.ours(logits, batch))
    return found


def distribution(rig, params, draft):
    batch = rig.batch(start(rig, SamplingParams(**params), has_begun=True), [draft])
    return processed_logits(rig, Model()(batch), batch)[-1]


@pytest.mark.parametrize("params", [{"temperature": 0.8}, {**EDITS, **FILTERS}])
def test_draws_have_vllms_distribution(params):
    rig = make_rig(18)
    tokens = many_draws(rig, params, lambda _: None)
    assert_drawn_from(torch.tensor(tokens)[:, 0], distribution(rig, params, []))


@pytest.mark.parametrize(
    ("draft_dtype", "scale"),
    [(None, None), (torch.bfloat16, None), (torch.bfloat16, 0.4), (torch.bfloat16, 1e-4)],
)
def test_verified_tokens_have_vllms_distribution(draft_dtype, scale):
    rig = make_rig(18, drafts=3, draft_dtype=draft_dtype, draft_temperature_scale=scale)
    states, params = rig.their_sampler.sampling_states, {**EDITS, **FILTERS}
    if scale and not hasattr(states, "draft_temperature"):
        pytest.skip("this release has no draft_temperature_scale")
    row = Model().row(len(PROMPT), FIRST)
    best = int(row.argmax())
    # A drafter that is too sure of the best token.
    drafter = row.index_add(0, torch.tensor([best], device=DEVICE), row.new_ones(1))
    # At the smallest scale, vLLM's floor on a drafter's temperature decides.
    drafter = (drafter / 100 if scale == 1e-4 else drafter).bfloat16()

    p = distribution(rig, params, [])
    # Only the request that `distribution` added has one so far.
    temperature = (states.draft_temperature if scale else states.temperature).np.max()
    q = (drafter.float() / float(temperature)).softmax(-1)
    if draft_dtype is None:
        q = (q == q[best]).float()

    def drafts_for(requests):
        if draft_dtype is not None:
            rig.speculator.draft_logits.values[:, 0] = drafter
        return torch.multinomial(q, len(requests), replacement=True)[:, None].tolist()

    # Fewer draws show a wrong temperature.
    tokens = many_draws(rig, params, drafts_for, 20 if scale else 64)
    assert_drawn_from(torch.tensor([each[0] for each in tokens]), p)
    accepted = sum(len(each) == 2 for each in tokens) / len(tokens)
    assert abs(accepted - torch.minimum(p.softmax(-1), q).sum()) < 2 / math.sqrt(len(tokens))
    seconds = [each[1] for each in tokens if each[0] == best and len(each) == 2]
    assert_drawn_from(torch.tensor(seconds), distribution(rig, params, [best]))


def test_block_verification_of_mixed_traffic(monkeypatch):
    checked, warm_up = {}, _engines.warm_up
    monkeypatch.setattr(_engines, "warm_up", lambda calls, _: checked.update(calls) or {})
    rig = make_rig(drafts=3, draft_dtype=torch.bfloat16, method="block", warms_up=True)
    assert run_traffic(rig, 10, logprobs=None, logprob_token_ids=None) > 3
    ours = {name: call for name, call in checked.items() if name.startswith("block")}
    assert len(ours) == 5
    assert warm_up(ours, dict.fromkeys(ours, 4 * SLOTS)) == {}


def test_block_verification_keeps_the_distribution_and_accepts_as_vllms():
    """Target and drafter are Markov chains over three tokens, so all odds can be counted."""
    count, start = 16, [[0]] * 16
    p = torch.tensor([[0.5, 0.3, 0.2], [0.2, 0.2, 0.6], [0.3, 0.6, 0.1]])
    q = torch.tensor([[0.8, 0.1, 0.1], [0.1, 0.5, 0.4], [0.6, 0.2, 0.2]]).log().bfloat16()
    target, drafter = p.log(), q.float()
    rig = Rig(DEVICE, 3, count, drafts=3, draft_dtype=torch.bfloat16, method="block")
    rig.sampler.warm_up = lambda logits: PARTS
    requests = [rig.add(SamplingParams(seed=each), [1, 1]) for each in range(count)]
    rig.admit()

    def step(side, texts, offset=0):
        """Tokens for the requests that have these outputs."""
        paths = [torch.tensor([each[-1] for each in texts])]
        for _ in range(3):
            paths.append(torch.multinomial(drafter[paths[-1]].softmax(-1), 1)[:, 0])
        paths = torch.stack(paths, 1)
        for request, text in zip(requests, texts, strict=True):
            request.tokens = [1, 1, *text]
        slots = [each.slot for each in requests]
        rig.speculator.draft_logits.values[slots] = drafter[paths[:, :3]].to(DEVICE).bfloat16()
        batch = rig.batch(requests, paths[:, 1:].tolist())
        batch.positions += offset
        return tokens_of(side(target[paths.flatten()].to(DEVICE), batch))

    # A second step meets positions that the first has looked at.
    texts, ours = [], []
    for offset in range(0, 400, 10):
        first = step(rig.ours, start, offset)
        ours += first
        second = step(rig.ours, [[0, *each] for each in first], offset)
        texts += [a + b for a, b in zip(first, second, strict=True)]
    a, b = torch.tensor([each[:2] for each in texts]).T
    odds = (p[0][:, None] * p).flatten()
    assert_drawn_from(3 * a + b, torch.cat([odds, torch.zeros(VOCAB - 9)]).log())

    # Each prefix is accepted with its P. Verifying token by token would give 1.51.
    exact, prefixes = 0, [(0, 1.0, 1.0)]
    for _ in range(3):
        prefixes = [
            (token, drafted * share, min(1.0, joint * float(p[last, token]) / share))
            for last, drafted, joint in prefixes
            for token, share in enumerate(q[last].float().softmax(-1).tolist())
        ]
        exact += sum(drafted * joint for _, drafted, joint in prefixes)
    for found in ours, step(rig.theirs, start):
        accepted = torch.tensor([len(each) - 1.0 for each in found])
        assert abs(accepted.mean() - exact) < 3 * accepted.std() / math.sqrt(len(accepted))


@pytest.mark.parametrize("draft_dtype", [None, torch.bfloat16])
def test_placeholders_are_never_accepted(draft_dtype):
    rig, model = make_rig(drafts=3, draft_dtype=draft_dtype), Model()
    requests = start(rig, *[SamplingParams(temperature=0, **EDITS)] * 2)
    [[first], _] = tokens_of(rig.theirs(model(rig.batch(requests)), rig.batch(requests)))
    # Right as it is, the first request's draft is in a step that starts within its prompt.
    batch = rig.batch(requests, [[first], [-1, -1]])
    assert tokens_of(compare_step(rig, model(batch), batch)) == [[first], [first]]


def test_bad_words_and_budgets_edit_every_row_as_vllm_does():
    """Texts of four tokens, so that long words and markers often end in drafts or in the prompt."""
    a, b, c, _ = few = LIKELY[:4]
    markers = SimpleNamespace(
        reasoning_start_token_ids=[a, b],
        natural_reasoning_end_token_ids=[c, c, a],
        reasoning_end_token_ids=[c, b, c, c, a],
    )
    rig, chance = make_rig(drafts=3, reasoning=markers), random.Random(0)
    server, settings = rig.sampler.server, rig.sampler.settings
    edit = samp.jit(
        lambda x, *rest: programs.apply_edits(x, programs.Batch(rest), programs.Edits.ALL, server)
    )
    forced, banned = set(), 0
    for _ in range(5):
        requests = []
        for _ in range(SLOTS):
            words = [
                chance.choices(few, k=chance.randint(1, 4)) for _ in range(chance.choice([0, 9]))
            ]
            budget = chance.choice([None, 0, 1, 3, 2**40])
            params = SamplingParams(_bad_words_token_ids=words, thinking_token_budget=budget)
            requests.append(rig.add(params, chance.choices([a, b, *few], k=chance.randint(2, 9))))
        rig.admit()
        for _ in range(2):
            rig.append(requests, chance.choice(few))
            batch = rig.batch(requests, [chance.choices(few, k=3) for _ in requests])
            logits = Model()(batch)
            settings.find_markers(batch)
            found = edit(logits, *rows_of(batch), *settings.tables)
            assert torch.equal(found, processed_logits(rig, logits, batch))
            forced |= set((found == 1e9).nonzero()[:, 1].tolist())
            banned += int(found.isneginf().sum())
        for each in requests:
            rig.remove(each)
    assert forced >= {b, c}
    assert banned > 100


def test_a_grammar_that_leaves_only_stop_tokens_overrides_min_tokens():
    rig, stop = make_rig(), LIKELY[2]
    settings = {"temperature": 0, "min_tokens": 3, "stop_token_ids": [stop]}
    batch = rig.batch(start(rig, grammar_params(**settings), grammar_params(**settings)))
    logits = torch.full((2, VOCAB), -math.inf, device=DEVICE)
    logits[:, stop], logits[1, 77] = 5, 1
    assert tokens_of(compare_step(rig, logits, batch)) == [[stop], [77]]


def test_a_trace_is_replayed_and_scored(caplog):
    rig = make_rig(enable_trace_replay=True)
    batch = rig.batch(start(rig, SamplingParams(trace_decode_token_ids=[500, 501], logprobs=2)))
    assert tokens_of(compare_step(rig, Model()(batch), batch)) == [[500]]
    assert fallbacks(caplog) == ["samp leaves trace replay to vLLM's own code"]


def test_nans_are_counted_before_any_edit(monkeypatch):
    monkeypatch.setenv("VLLM_COMPUTE_NANS_IN_LOGITS", "1")
    rig = make_rig()
    batch = rig.batch(start(rig, *[SamplingParams(allowed_token_ids=LIKELY)] * 3))
    logits = Model()(batch)
    logits[1, 10:13] = logits[2, -2] = math.nan
    output = rig.ours(logits, batch)
    assert output.num_nans.tolist() == [0, 3, 1]
    assert set(output.sampled_token_ids[:, 0].tolist()) <= set(LIKELY)


def with_nans(columns, allowed=slice(None)):
    """As after a grammar, which writes -inf over what it does not allow."""
    row, masked = Model().row(0, 0).clone(), torch.full((VOCAB,), -math.inf, device=DEVICE)
    row[columns] = math.nan
    masked[allowed] = row[allowed]
    return masked


EVERY_TOKEN, HELD_BACK = range(VOCAB), {"min_tokens": 9, "stop_token_ids": [0, 7]}
NOT_HELD_BACK = set(EVERY_TOKEN) - {0, 7}
# Settings, a row of logits, and the tokens that the request allows.
NAN_CASES = [
    (SamplingParams(seed=1), with_nans([7, 500]), EVERY_TOKEN),
    (SamplingParams(temperature=0), with_nans([7, 500]), EVERY_TOKEN),
    (
        SamplingParams(seed=1),
        with_nans([7]).index_fill(0, torch.tensor(3, device=DEVICE), math.inf),
        [7],
    ),
    (SamplingParams(seed=1, allowed_token_ids=[500, 600]), with_nans([0, 7, 600]), [500, 600]),
    (SamplingParams(temperature=0, allowed_token_ids=[5, 6]), with_nans([0, 7]), [5, 6]),
    (SamplingParams(seed=1, top_p=0.5, **HELD_BACK, **EDITS), with_nans([7, 9]), NOT_HELD_BACK),
    (SamplingParams(temperature=0, **HELD_BACK), with_nans(slice(None)), NOT_HELD_BACK),
    (SamplingParams(seed=1, _bad_words_token_ids=[[0], [7]]), with_nans([7, 9]), NOT_HELD_BACK),
    (SamplingParams(seed=1, logit_bias={0: -100}), with_nans(slice(None)), EVERY_TOKEN[1:]),
    (
        SamplingParams(temperature=0, logit_bias={7: -math.inf}),
        with_nans([7]),
        set(EVERY_TOKEN) - {7},
    ),
    (grammar_params(seed=1, top_k=3), with_nans([7, 600], [500, 600]), [500, 600]),
    (grammar_params(temperature=0), with_nans([7, 600], [500, 600]), [500, 600]),
    (grammar_params(seed=1, **HELD_BACK), with_nans([7], [7]), [7]),
]
# Each gives a batch another form, and the last sends it through stages.
NEIGHBOURS = [
    {},
    {"top_k": 5},
    {"presence_penalty": 1},
    EVERYTHING,
    {"structured_outputs": GRAMMAR, **HELD_BACK},
]


@pytest.mark.parametrize(
    ("dtype", "options"),
    [
        (torch.bfloat16, {}),
        (torch.float32, {"drafts": 3, "logprobs_mode": "processed_logprobs"}),
        (
            torch.float32,
            {"drafts": 3, "logprobs_mode": "processed_logprobs", "draft_dtype": torch.bfloat16},
        ),
    ],
)
def test_a_nan_yields_an_allowed_token_whatever_the_batch(dtype, options):
    rig = make_rig(len(NAN_CASES) + len(NEIGHBOURS), **options)
    requests = start(
        rig,
        *[params for params, *_ in NAN_CASES],
        *[SamplingParams(**each) for each in NEIGHBOURS],
        has_begun=True,
    )
    # A forbidden draft must not be accepted either.
    drafts, model = [[], [0]] if options else [[]], Model(dtype)
    for request, (_, row, allowed) in zip(requests, NAN_CASES, strict=False):
        found = {}
        for neighbour, draft in itertools.product(requests[len(NAN_CASES) :], drafts):
            batch = rig.batch([request, neighbour], [draft, draft])
            way = rig.sampler.plan(batch.idx_mapping_np), len(draft)
            if way in found:
                continue
            logits = model(batch)
            logits[: 1 + len(draft)] = row
            tokens = tokens_of(rig.ours(logits, batch))[0]
            assert all(each in allowed for each in tokens)
            found[way] = tokens[0]
        assert len(set(found.values())) == 1


def test_a_spent_thinking_budget_beats_a_nan():
    rig = make_rig()
    request = rig.add(SamplingParams(temperature=0, thinking_token_budget=1), [5, THINK, 7, 8, 9])
    rig.admit()
    rig.append([request], 11)
    assert tokens_of(rig.ours(with_nans([500])[None], rig.batch([request]))) == [[STOP_THINKING]]


def test_long_lists_of_logprobs(caplog, monkeypatch):
    monkeypatch.setattr("samp._engines.vllm.calls._TOPS", (20, 256))
    rig = make_rig(max_logprobs=-1)
    for count, logged in (100, 0), (-1, 1), (-1, 1):
        batch = rig.batch(start(rig, SamplingParams(logprobs=count), SamplingParams(logprobs=2)))
        output = compare_step(rig, Model()(batch), batch)
        assert output.logprobs_tensors.logprobs.shape == (2, 1 + (VOCAB if count < 0 else count))
        assert len(fallbacks(caplog)) == logged


def test_every_processed_logprob_of_a_large_vocabulary():
    """The selection of 4,096 and the lists of ids must share a block's memory."""
    rig = Rig(DEVICE, 151936, 2, logprobs_mode="processed_logprobs", max_logprobs=-1)
    params = SamplingParams(temperature=0, logit_bias={5: 9.0}, logprobs=4000)
    rows = rows_of(rig.batch(start(rig, params, params)))
    logits = torch.randn((2, 151936), device=DEVICE).bfloat16()
    step = rig.sampler.calls.step(logits, None, 4000, rows, rig.sampler.forms.widest(4096))()
    edited = logits.float().index_add(
        1, rows.slot.new_tensor([5]), logits.new_full((2, 1), 9).float()
    )
    expected = edited.log_softmax(-1).topk(4000).values
    torch.testing.assert_close(step.scores[1][:, 1:4001], expected, rtol=0, atol=1e-4)


def programs_of(calls):
    return {each.func.mlir(*each.args, **each.keywords) for each in calls}


def test_the_check_on_a_gpu_has_the_programs_of_real_servers(monkeypatch):
    real = []
    monkeypatch.setattr(_engines, "warm_up", lambda calls, _: real.extend(calls.values()) or {})
    for options in {}, {"drafts": 3}, {"drafts": 3, "draft_dtype": torch.bfloat16}:
        make_rig(warms_up=True, reasoning=None, max_length=2048, **options).sampler.warm_up(
            Model(torch.bfloat16).rows
        )
    shipped = calls.shipped(VOCAB, 6, DEVICE)
    assert programs_of(real) < programs_of(shipped.values())
    shipped = calls.shipped(VOCAB, 6, DEVICE, chain=samplers.Chain({"same": lambda x: x}, 64))
    named = vars(programs) | vars(blocks) | vars(drafter)
    defined = {each for each in named.values() if isinstance(each, Function)}
    assert {each.func for each in shipped.values()} == defined


def test_only_scores_are_warmed_up_for_a_prompts_rows(monkeypatch):
    most = {}
    monkeypatch.setattr(_engines, "warm_up", lambda _, rows: most.update(rows) or {})
    rig = make_rig(drafts=3, warms_up=True)
    rig.sampler.warm_up(Model().rows)
    assert most["step(filters)"] == most["accept"] == 4 * SLOTS
    assert most["score(top 20)"] == rig.states.max_num_batched_tokens > 4 * SLOTS


@pytest.mark.parametrize("mode", ["raw_logprobs", "processed_logits"])
def test_prompt_logprobs(mode):
    make_rig()
    logits, tokens = Model().rows[:9], torch.randint(VOCAB, (9,), device=DEVICE)
    calls = samp.statistics()
    found = compute_prompt_logprobs_with_chunking(tokens, logits, lambda x: x, 4, mode)
    assert samp.statistics() != calls
    with their_logprobs():
        expected = compute_prompt_logprobs_with_chunking(tokens, logits, lambda x: x, 4, mode)
    assert_same_scores(found, expected, logits)


def test_batch_invariance_gives_a_prompt_and_any_step_the_same_bits(monkeypatch, caplog):
    monkeypatch.setenv("VLLM_BATCH_INVARIANT", "1")
    rig, model = make_rig(12, drafts=3, warms_up=True), Model(torch.bfloat16)
    rig.sampler.warm_up(model.rows)
    assert fallbacks(caplog) == []
    samp.set_strict(True)
    others = [{}, EVERYTHING, {"logprob_token_ids": LIKELY}, {"_bad_words_token_ids": [[5]]}]
    params = [SamplingParams(**each) for each in ({"seed": 1, "logprobs": 3, **FILTERS}, *others)]
    request, *others = start(rig, *params, has_begun=True)
    batch = rig.batch([request])
    alone = compare_step(rig, model(batch), batch)
    token = alone.sampled_token_ids[0]
    prompt = compute_prompt_logprobs_with_chunking(
        token.expand(9).clone(), model(batch).expand(9, -1).clone(), lambda x: x, 3, "raw_logprobs"
    )
    found = [alone.logprobs_tensors]
    for other, draft in zip(others, [[], [5], [], [5, 6]], strict=True):
        batch = rig.batch([request, other], [[], draft])
        found.append(compare_step(rig, model(batch), batch).logprobs_tensors)
    for ids, logprobs, ranks, *_ in found:
        assert torch.equal(ids[0, :4], prompt[0][-1])
        assert torch.equal(logprobs[0, :4], prompt[1][-1])
        assert ranks[0] == prompt[2][-1]


def test_only_vllms_own_warm_up_takes_bad_words_through_stages(caplog):
    rig = make_rig()
    requests = start(
        rig, SamplingParams.for_sampler_warmup(), SamplingParams(_bad_words_token_ids=[[5]])
    )
    assert [rig.sampler.plan([each.slot])[0] is None for each in requests] == [True, False]
    assert fallbacks(caplog) == []
