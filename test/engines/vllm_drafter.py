"""The plugin's choice of drafts, beside vLLM's `sample_draft`. test_vllm_sampler.py runs these."""

from vllm_traffic import (  # isort: skip
    DEVICE,
    FIRST,
    LIKELY,
    PROMPT,
    VOCAB,
    Model,
    assert_drawn_from,
    fallbacks,
    make_rig,
    processed_logits,
    start,
)

import math

import pytest
import torch
from vllm.sampling_params import SamplingParams
from vllm_rig import tokens_of

import samp
from samp._engines.vllm.drafter import Drafter


def tensor(values, dtype=torch.int64):
    return torch.tensor(values, dtype=dtype, device=DEVICE)


def draft(rig, logits, slot, position, step, *, by_vllm=False):
    speculator, states = rig.speculator, rig.sampler.sampling_states
    assert isinstance(speculator.sample_draft, Drafter)
    choose = speculator.their_sample_draft if by_vllm else speculator.sample_draft
    tables = states.temperature.gpu, states.seeds.gpu
    return choose(logits, position, slot, *tables, step, speculator.draft_logits)


class TestDrafter:
    def test_greedy_drafts_are_vllms(self, caplog):
        rig, logits = make_rig(drafts=3), Model(torch.bfloat16).rows[:6].clone()
        logits[0, 2] = logits[1] = math.nan
        logits[2, [40, 900]] = 30
        logits[3] = -math.inf
        where = tensor(range(6)), tensor(range(6)), tensor(0)
        found, expected = (draft(rig, logits, *where, by_vllm=each) for each in (False, True))
        torch.testing.assert_close(found, expected)
        assert fallbacks(caplog) == []

    @pytest.mark.parametrize(
        ("step", "cache_rows", "cols"),
        [(2, None, VOCAB), ([1, 0, 0, 2, 1], [-1, 3, 0, 1, -1, 2], VOCAB - 3)],
    )
    def test_the_cache_is_filled_as_by_vllm(self, caplog, step, cache_rows, cols):
        rig = make_rig(drafts=3, draft_dtype=torch.float32)
        start(rig, *[SamplingParams(temperature=0)] * 6)
        cache, logits = rig.speculator.draft_logits, Model().rows[:5, :cols]
        if cache_rows:
            cache.row_mapping = tensor(cache_rows, torch.int32)
        step = tensor(step, torch.int32 if cache_rows else torch.int64)
        where, results = (tensor([5, -1, 0, 2, -1]), tensor([9] * 5), step), []
        for by_vllm in False, True:
            cache.values.fill_(-5)
            results.append((draft(rig, logits, *where, by_vllm=by_vllm), cache.values.clone()))
        torch.testing.assert_close(*results, rtol=0, atol=0)
        samp.set_strict(True)
        draft(rig, logits[:1], *(each[:1] if each.ndim else each for each in where))
        assert fallbacks(caplog) == []

    def test_each_step_has_vllms_distribution_and_its_own_random_numbers(self):
        rig = make_rig(drafts=3, draft_dtype=torch.float32)
        [request] = start(rig, SamplingParams(temperature=0.7, seed=1))
        row = Model().rows[0]

        def drafts(count, step, **who):
            where = tensor([request.slot] * count), tensor(range(count)), tensor(step)
            return draft(rig, row.repeat(count, 1), *where, **who)

        first, second = drafts(600, 0), drafts(600, 1)
        for each in first, second, drafts(200, 0, by_vllm=True):
            assert_drawn_from(each, row / 0.7)
        # Block verification draws with these random numbers.
        verifiers = samp.sample(row.repeat(600, 1), 1, tensor(range(600)), temperature=0.7).tokens
        for other in second, verifiers:
            assert_drawn_from(first[other == row.argmax()], row / 0.7)

    @pytest.mark.parametrize("method", ["standard", "block"])
    def test_verification_keeps_the_targets_distribution(self, method):
        rig, model = make_rig(17, drafts=3, draft_dtype=torch.bfloat16, method=method), Model()
        params = [SamplingParams(seed=seed, temperature=1.3) for seed in range(16)]
        requests, found = start(rig, *params, has_begun=True), []
        slot, position = tensor([each.slot for each in requests]), tensor([len(PROMPT)] * 16)
        row = model.row(len(PROMPT), FIRST)
        # It knows half of the likely tokens, and is too sure of those.
        logits = row.index_fill(0, tensor(LIKELY[::2]), 5).bfloat16().repeat(16, 1)
        for step in range(32):
            drafts = draft(rig, logits, slot, position + 2 * step, tensor(0))
            batch = rig.batch(requests, drafts[:, None].tolist())
            target = model(batch)
            batch.positions += 2 * step
            found += [each[0] for each in tokens_of(rig.ours(target, batch))]
        assert_drawn_from(torch.tensor(found), processed_logits(rig, target, batch)[0])
