"""A draft model's choice of its next tokens, inside vLLM's CUDA graphs. Nothing here imports it."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import torch

import samp
from samp._check.rows import FEW, hard_rows
from samp._engines import log_fallback

# No text is this long, so what is added to a position from this bit on gives unused random numbers.
_STEP_BIT = 40
_BY_SIZE = {16: torch.complex128, 8: torch.int64, 4: torch.int32, 2: torch.int16}


class Draw(NamedTuple):
    """What random drafts depend on, beside their logits."""

    # For each row. Slot -1 pads a graph's batch.
    slot: Any
    position: Any
    # Which of a request's drafts this is: one number, or one for each row.
    step: Any
    # For each slot.
    temperature: Any
    seeds: Any
    cache_rows: Any


@samp.jit
def greedy_draft(logits: Any) -> Any:
    return samp.argmax(samp.where(logits.isnan(), -math.inf, logits))


@samp.jit
def random_draft(logits: Any, spare_row: Any, *arguments: Any, steps: int) -> tuple[Any, Any]:
    """Takes a Draw. Gives the tokens, and the rows of the cache where their logits belong."""
    slot, position, step, temperature, seeds, cache_rows = arguments
    # The verifier draws at the same position, and so does an earlier step of the next round.
    position = position.long() + ((step.long() + 1) << _STEP_BIT)
    drawn = samp.sample(logits, seeds[slot], position, temperature=temperature[slot])
    row = slot.long() if cache_rows is None else cache_rows[slot].long()
    return drawn.tokens, samp.where((slot >= 0) & (row >= 0), row * steps + step, spare_row)


class Drafter:
    """Stands in for a speculator's `sample_draft`."""

    def __init__(self, speculator: Any, warm_up: Callable[[partial[Any], int], bool]) -> None:
        """`warm_up` takes a call and its most rows, and says whether samp still drafts."""
        self._speculator, self._original = speculator, speculator.sample_draft
        self._warm_up, self._steps = warm_up, speculator.num_speculative_steps
        self._warm_for: set[tuple[Any, ...]] = set()
        if (cache := speculator.draft_logits) is not None:
            # A copy cannot skip rows, so those that nobody verifies here go to a spare one.
            values = cache.values.flatten(0, 1)
            self._cache = torch.cat([values, values[:1]])
            cache.values.data = self._cache[:-1].view_as(cache.values)

    def __call__(
        self,
        hidden_states: Any,
        sample_src_positions: Any,
        idx_mapping: Any,
        temperature: Any,
        seeds: Any,
        draft_step: Any,
        draft_logits: Any,
        spec_step_idx: int = 0,
        num_steps: int = 1,
    ) -> Any:
        logits = self._speculator.compute_draft_logits(hidden_states, spec_step_idx)
        draw = None
        if draft_logits is not None:
            by_row = idx_mapping.contiguous(), sample_src_positions.contiguous(), draft_step
            draw = Draw(*by_row, temperature, seeds, draft_logits.row_mapping)
        if not self._is_warm(logits, draw):
            given = hidden_states, sample_src_positions, idx_mapping, temperature, seeds
            return self._original(*given, draft_step, draft_logits, spec_step_idx, num_steps)
        if draw is None:
            tokens = greedy_draft(logits)
        else:
            tokens, rows = random_draft(logits, len(self._cache) - 1, *draw, steps=self._steps)
            _copy_rows(self._cache[:, : logits.shape[1]], rows, logits)
        self._speculator._maybe_predict_acceptance(logits, idx_mapping, draft_step)
        return tokens

    def _is_warm(self, logits: Any, draw: Draw | None) -> bool:
        """Only a call tells its types. vLLM makes some before it captures graphs."""
        types = [(each.dtype, each.ndim) for each in draw or () if each is not None]
        layout = logits.dtype, logits.shape[1], logits.stride(0) % 8 == 0, *types
        if layout in self._warm_for:
            return True
        # The check waits for the GPU, which a capture forbids.
        if logits.is_cuda and torch.cuda.is_current_stream_capturing():
            log_fallback("vLLM", "drafting in a graph that it captured with no warm-up")
            return False
        most_rows = max(2, self._speculator.max_num_reqs * self._steps)
        if is_right := self._warm_up(example_call(logits, draw, self._steps, FEW, 0), most_rows):
            self._warm_for.add(layout)
        return is_right


def _copy_rows(table: Any, rows: Any, values: Any) -> None:
    """PyTorch moves one entry at a time, so they are made as wide as the layout allows."""
    offsets = [x for each in (table, values) for x in (each.stride(0), each.storage_offset())]
    wide = _BY_SIZE[math.gcd(16, math.gcd(values.shape[1], *offsets) * values.itemsize)]
    table.view(wide).index_copy_(0, rows, values.view(wide))


def example_call(logits: Any, like: Draw | None, steps: int, rows: int, seed: int) -> partial[Any]:
    """`logits` and `like` give only types, widths and strides."""
    rows, cols = max(rows, FEW), logits.shape[1]
    hard = hard_rows(rows, cols, logits.dtype, logits.device, seed)
    logits = logits.new_zeros(rows, max(logits.stride(0), cols))[:, :cols].copy_(hard.logits)
    if like is None:
        logits[1, 0] = math.nan
        return partial(greedy_draft, logits)
    number = torch.arange(rows, device=logits.device)
    values = Draw(
        slot=rows - 2 - number,
        position=40 + 7 * number,
        step=number % steps if like.step.ndim else number[-1] % steps,
        temperature=hard.temperature.flip(0).roll(-1),
        seeds=(number - 3) * (2**40 + 12345) + seed,
        cache_rows=number.flip(0) - 2,
    )
    draw = [None if b is None else a.to(b.dtype) for a, b in zip(values, like, strict=True)]
    return partial(random_draft, logits, rows * steps, *draw, steps=steps)


def shipped(logits: Any, rows: int, seed: int) -> Iterator[tuple[str, partial[Any]]]:
    wide, narrow = (logits.new_zeros(1, dtype=each) for each in (torch.int64, torch.int32))
    in_turn = Draw(wide, wide, wide[0], wide.float(), wide, None)
    kinds = {
        "greedy_draft": None,
        "random_draft": in_turn,
        "random_draft(sharded cache)": in_turn._replace(cache_rows=narrow),
        "random_draft(all steps at once)": in_turn._replace(step=narrow),
    }
    for name, like in kinds.items():
        yield name, example_call(logits, like, 3, rows, seed)
