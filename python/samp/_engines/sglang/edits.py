"""A step's penalties, `min_new_tokens` and biases, as operands. SGLang keeps their state."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from sglang.srt.sampling.logit_bias import LogitBiasRows

from samp import _engines
from samp._engines.sglang.layout import layout
from samp._engines.sglang.programs import MOST_BIASES, Edits


class _Biases(LogitBiasRows):  # type: ignore[misc]
    """Steps share it for as long as the batch stays the same."""

    requests: int
    most: int

    @functools.cached_property
    def lists(self) -> tuple[Any, Any, Any]:
        """SGLang's are flat, and in the order of the rows."""
        shape, count = (self.requests, MOST_BIASES), len(self.rows)
        each = torch.arange(max(count, self.requests + 1), device=self.rows.device)
        starts = torch.searchsorted(self.rows, each[: self.requests + 1])
        places = self.rows, each[:count] - starts[self.rows]
        ids = self.token_ids.new_zeros(shape).index_put_(places, self.token_ids)
        return ids, self.values.new_zeros(shape).index_put_(places, self.values), starts.diff()


def gather_biases(original: Callable[..., Any], store: Any, slots: Any, *rest: Any) -> Any:
    """Stands for `LogitBiasStore.gather`, where the host still knows each request's count."""
    if (found := original(store, slots, *rest)) is None:
        return None
    biases = _Biases(*found)
    biases.requests, biases.most = len(slots), int(store.counts_host[slots].max())
    return biases


def take(info: Any, logits: Any) -> tuple[Edits, Any]:
    """The operands, and a copy of the batch's info without the stages that they stand for."""
    rest, requests = info.copy_for_forward(), len(info.temperatures)
    none = _none(logits.shape[1], logits.device)
    row = layout(requests, len(logits) // requests, logits.device).request
    # No row follows another in a layout of single nodes, so this index is -1 throughout.
    penalties, biases = (layout(requests, 1, logits.device).next_row, *none[:7]), none[7:]
    rest.penalties = None
    # There are no tables once all requests with penalties have ended.
    if info.penalties is not None and (tables := info.penalties.pool.live_tables()) is not None:
        index = _index_of_rows(info.penalties.rows, info.penalties.penalty_indices, requests)
        numbers = tables.frequency, tables.presence, tables.repetition, tables.min_new_tokens
        penalties = index, tables.counts, tables.lens, *numbers, tables.stop_token_ids
    if type(info.logit_bias) is _Biases and info.logit_bias.most <= MOST_BIASES:
        biases, rest.logit_bias = info.logit_bias.lists, None
    elif info.logit_bias is not None:
        _engines.log_fallback("SGLang", f"more than {MOST_BIASES} biases of a request")
    return Edits._make([*penalties, row, *biases]), rest


@functools.lru_cache(1)
def _index_of_rows(penalized: Any, indices: Any, rows: int) -> Any:
    """Both tensors stay the same objects for as long as the batch does."""
    return indices.new_full((rows,), -1).index_copy_(0, penalized, indices).int()


@functools.cache
def _none(cols: int, device: Any) -> tuple[Any, ...]:
    """Tables without rows, which read as zeros."""

    def empty(dtype: Any, *shape: int) -> Any:
        return torch.empty((0, *shape), dtype=dtype, device=device)

    ints, floats = empty(torch.int32), empty(torch.float32)
    penalties = empty(torch.int32, cols), ints, floats, floats, floats, ints, empty(torch.int64, 1)
    biases = empty(torch.int64, MOST_BIASES), empty(torch.float32, MOST_BIASES), empty(torch.int64)
    return *penalties, *biases
