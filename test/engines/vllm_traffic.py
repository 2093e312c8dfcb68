"""Seeded requests that mix every setting, and the comparison of a step with vLLM's own."""

# ruff: noqa: E402  The device must be chosen before vLLM is imported.
import vllm_setup  # isort: skip

DEVICE = vllm_setup.choose_device()

import math
import random
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from vllm.sampling_params import SamplingParams, StructuredOutputsParams
from vllm.v1.worker.gpu.sample.logits_processor.interface import LogitsProcessor
from vllm.v1.worker.gpu.sample.logprob import compute_topk_scores
from vllm.v1.worker.gpu.spec_decode.rejection_sampler import gather_draft_sampled
from vllm_rig import Rig, their_logprobs, tokens_of

import samp
from samp import _engines
from samp._engines.vllm.watched import PARTS

# No multiple of 32, so that the last word of a mask is partly used.
VOCAB = 1000
# The model favours these, so that settings which name them change its choices.
LIKELY = list(range(3, VOCAB, 83))
THINK, STOP_THINKING = 1, 2
REASONING = SimpleNamespace(
    reasoning_start_token_ids=[THINK],
    reasoning_end_token_ids=[STOP_THINKING],
    natural_reasoning_end_token_ids=[STOP_THINKING],
)
GRAMMAR = StructuredOutputsParams(regex="a")
SLOTS = 6
PROMPT, FIRST = LIKELY[:4], LIKELY[5]


@pytest.fixture(scope="module", autouse=True)
def private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SAMP_CACHE_DIR", vllm_setup.kernel_cache(tmp_path_factory))
        yield


@pytest.fixture(autouse=True)
def fresh_start():
    """Each test starts from vLLM's own functions."""
    torch.manual_seed(0)
    # vLLM takes from it the seed of a request that has none.
    np.random.seed(0)
    _engines.log_fallback.cache_clear()
    with their_logprobs():
        yield
    samp.set_strict(False)


def fallbacks(caplog):
    return [each.getMessage() for each in caplog.records if each.name == "samp"]


def make_rig(slots=SLOTS, *, warms_up=False, **options):
    rig = Rig(DEVICE, VOCAB, slots, **{"reasoning": REASONING, **options})
    if not warms_up and rig.sampler is not rig.their_sampler:
        # A test has time to compile only the forms that it uses.
        rig.sampler.warm_up = lambda logits: PARTS
    return rig


def start(rig, *params, has_begun=False):
    """Only a request that has begun its output can have drafts."""
    requests = [rig.add(each, PROMPT) for each in params]
    rig.admit()
    if has_begun:
        rig.append(requests, FIRST)
    return requests


class Model:
    """A row of logits for each position and input token."""

    def __init__(self, dtype=torch.float32):
        rows = 2 * torch.randn(211, VOCAB, generator=torch.Generator().manual_seed(0))
        rows[:, LIKELY] = rows[:, LIKELY] / 2 + 7
        self.rows = rows.to(DEVICE, dtype)

    def row(self, position, token):
        return self.rows[(7 * position + token) % len(self.rows)]

    def __call__(self, batch):
        at = batch.logits_indices
        return self.row(batch.positions[at], batch.input_ids[at])


class Demote(LogitsProcessor):
    """A custom processor that does not commute with the penalties or the temperature."""

    def __init__(self, config, states):
        pass

    def apply(self, logits, ctx):
        logits[:, LIKELY[::2]] -= 1.5
        return logits


def random_params(chance, *, stages=0.0, **fixed):
    """`stages` is how likely each setting is that takes a request out of the usual forms."""

    def likely(most):
        return chance.sample(LIKELY, chance.randint(1, most))

    def others(most):
        return chance.sample(range(VOCAB), chance.randint(0, most))

    choices = [
        (0.7, {"temperature": chance.choice([0, 0, 0, 0.6, 1.4])}),
        (0.5, {"top_k": chance.choice([1, 5, 40, 300])}),
        (0.4, {"top_p": chance.choice([0.3, 0.8, 0.97])}),
        (0.3, {"min_p": chance.choice([0.001, 0.1])}),
        (0.5, {"seed": chance.randrange(-(2**63), 2**63)}),
        (0.3, {"repetition_penalty": chance.choice([0.8, 1.3])}),
        (0.3, {"frequency_penalty": chance.choice([-0.3, 1.1])}),
        (0.3, {"presence_penalty": chance.choice([-0.5, 0.9])}),
        (0.2, {"allowed_token_ids": [*LIKELY[:6], *others(200)]}),
        (0.2, {"logit_bias": {each: chance.uniform(-4, 4) for each in likely(5) + others(99)}}),
        (0.2, {"min_tokens": chance.randint(1, 6), "stop_token_ids": likely(4)}),
        (0.3, {"logprobs": chance.choice([0, 1, 5, 20])}),
        (0.1, {"logprobs": None, "logprob_token_ids": likely(3) + others(40)}),
        (stages, {"_bad_words_token_ids": [likely(2) for _ in range(4)]}),
        (stages, {"thinking_token_budget": chance.randint(1, 8)}),
        (stages / 2, {"structured_outputs": GRAMMAR, "min_tokens": 2, "stop_token_ids": [7]}),
    ]
    settings = {k: v for odds, each in choices if chance.random() < odds for k, v in each.items()}
    return SamplingParams(max_tokens=64, **{**settings, **fixed})


def grammar_params(**settings):
    return SamplingParams(structured_outputs=GRAMMAR, **settings)


def run_traffic(rig, steps, *, seed=0, dtype=torch.float32, params=random_params, **settings):
    """Requests join and leave, and every step is compared. Gives how many drafts were accepted."""
    chance, model, running, accepted = random.Random(seed), Model(dtype), [], 0
    max_drafts = rig.states.num_speculative_steps
    for _ in range(steps):
        for request in [each for each in running if chance.random() < 0.3 or len(each.tokens) > 50]:
            rig.remove(request)
            running.remove(request)
        joining = []
        while not running or (len(running) < SLOTS and chance.random() < 0.7):
            prompt = [*chance.choices(LIKELY, k=3), *chance.choices(range(3, VOCAB), k=3), THINK]
            # A request that was preempted comes back with some output.
            output = chance.choices(LIKELY, k=chance.choice([0, 0, 4]))
            joining.append(rig.add(params(chance, **settings), prompt, output))
            running.append(joining[-1])
        rig.admit()

        requests = chance.sample(running, chance.randint(1, len(running)))
        unread = [2 * (each in joining and chance.random() < 0.2) for each in requests]
        drafts = [
            [] if left else _draft(chance, model, each, chance.randint(0, max_drafts))
            for each, left in zip(requests, unread, strict=True)
        ]
        batch = rig.batch(requests, drafts, unread)
        if (cache := rig.speculator.draft_logits) is not None:
            cache.values.normal_()
        output = compare_step(rig, model(batch), batch)
        rig.commit(requests, batch, output)
        accepted += int((output.num_sampled - 1).clamp(min=0).sum())
    return accepted


def _draft(chance, model, request, count):
    tokens = list(request.tokens)
    for _ in range(count):
        best = int(model.row(len(tokens) - 1, tokens[-1]).argmax())
        tokens.append(best if chance.random() < 0.8 else chance.choice(LIKELY))
    return tokens[len(request.tokens) :]


def processed_logits(rig, logits, batch):
    """What vLLM would draw from."""
    slot, place = batch.expanded_idx_mapping, batch.expanded_local_pos
    inputs = batch.input_ids, batch.positions, batch.logits_indices
    ids, positions = gather_draft_sampled(*inputs, slot, place, rig.states.prefill_len.gpu)
    rows = slot, batch.idx_mapping, batch.idx_mapping_np, positions, ids, place
    return rig.their_sampler.apply_sampling_params(
        logits.float(), *rows, batch.seq_lens_cpu_upper_bound.numpy()
    )


def compare_step(rig, logits, batch):
    """Random tokens differ from vLLM's, so what is said of ours is worked out by its functions."""
    before = logits.clone()
    ours = rig.ours(logits, batch)
    torch.testing.assert_close(logits, before, rtol=0, atol=0, equal_nan=True)
    # The interpreter cannot compare bf16 values.
    theirs = rig.theirs(logits.float(), batch)
    processed = processed_logits(rig, logits, batch)
    for name in "sampled_token_ids", "num_sampled", "num_rejected":
        found, expected = getattr(ours, name), getattr(theirs, name)
        assert (found.dtype, found.shape) == (expected.dtype, expected.shape), name
        assert found.is_contiguous()
    assert torch.equal(
        ours.num_sampled + ours.num_rejected, theirs.num_sampled + theirs.num_rejected
    )

    rows, tokens = [], []
    temperatures = rig.sampler.sampling_states.temperature.np[batch.idx_mapping_np]
    inputs = batch.input_ids[batch.logits_indices].tolist()
    for start, temperature, found, expected in zip(
        batch.cu_num_logits_np.tolist(),
        temperatures,
        tokens_of(ours),
        tokens_of(theirs),
        strict=False,
    ):
        assert found == expected if temperature == 0 else bool(found) == bool(expected)
        assert found[:-1] == inputs[start + 1 : start + len(found)]
        rows += range(start, start + len(found))
        tokens += found
    assert (processed[rows, tokens] > -math.inf).all()

    assert (ours.logprobs_tensors is None) == (theirs.logprobs_tensors is None)
    if theirs.logprobs_tensors is not None:
        assert ours.logprobs_tensors[3:] == theirs.logprobs_tensors[3:]
        scored = processed if rig.sampler.logprobs_mode.startswith("processed") else logits.float()
        _compare_scores(rig, ours.logprobs_tensors, scored, batch, rows, tokens)
    assert (ours.sampling_mask_tensors is None) == (theirs.sampling_mask_tensors is None)
    if theirs.sampling_mask_tensors is not None:
        _compare_masks(ours, theirs, processed, rows)
    return ours


def _compare_scores(rig, found, scored, batch, rows, tokens):
    k, chosen = rig.their_sampler.get_logprobs_dims(batch.idx_mapping_np)
    every_token = batch.logits_indices.new_zeros(len(scored))
    every_token[rows] = every_token.new_tensor(tokens)
    state, is_logits = (
        rig.sampler.logprob_token_ids_state,
        rig.sampler.logprobs_mode.endswith("logits"),
    )
    expected = compute_topk_scores(
        scored, k, every_token, None, state, batch.expanded_idx_mapping, chosen, is_logits
    )
    assert_same_scores(
        [each[rows] for each in found[:3]], [each[rows] for each in expected[:3]], scored[rows]
    )


def assert_same_scores(found, expected, scored):
    """Tokens that tie may come in any order, and vLLM's rank of a token at -inf counts padding."""
    (ids, values, ranks), (their_ids, their_values, their_ranks) = found, expected
    torch.testing.assert_close(values, their_values, rtol=1e-6, atol=1e-4)
    assert ids.dtype == their_ids.dtype
    assert torch.equal(ids[:, 0], their_ids[:, 0])
    assert torch.equal(scored.gather(1, ids.long()), scored.gather(1, their_ids.long()))
    is_possible = values[:, 0] > -math.inf
    torch.testing.assert_close(ranks[is_possible], their_ranks[is_possible])


def _compare_masks(ours, theirs, processed, rows):
    found = ours.sampling_mask_tensors.tolists(ours.num_sampled.cpu().numpy())
    expected = theirs.sampling_mask_tensors.tolists(theirs.num_sampled.cpu().numpy())
    if ours.sampling_mask_tensors.rows_per_request == 1:
        assert found[0].tolist() == expected[0].tolist()
        assert found[1].tolist() == expected[1].tolist()
        return
    kept = processed[rows].isfinite()
    assert found[0].tolist() == kept.nonzero()[:, 1].tolist()
    assert found[1].tolist() == [0, *kept.sum(1).cumsum(0).tolist()]


def assert_drawn_from(tokens, logits):
    """A chi-square test that a right sampler fails for one seed in 10,000."""
    counts = torch.bincount(tokens.cpu(), minlength=VOCAB).double()
    expected = logits.double().softmax(-1).cpu() * len(tokens)
    assert counts[expected == 0].sum() == 0
    is_rare = expected < 5
    counts, expected = (
        torch.cat([x[~is_rare], x[is_rare].sum()[None]]) for x in (counts, expected)
    )
    statistic = ((counts - expected) ** 2 / expected)[expected > 0].sum()
    degrees = (expected > 0).sum() - 1
    assert degrees >= 4
    assert torch.special.gammaincc(degrees.double() / 2, statistic / 2) > 1e-4
