"""Ops that copy entries from place to place, and the edits of a row."""

import dataclasses
import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from samp._check.reference.value import Op, Value, columns_of, each, exact, padded, settled


def picked(x: Value, pick: Callable[[Value], Value]) -> Value:
    """What is picked from log-probabilities still stands for logits."""
    if x.raw is None:
        return pick(x)
    return dataclasses.replace(pick(x), raw=pick(x.raw), normalizer=x.normalizer)


def in_range(x: Tensor, starts: Value | None, lengths: Value | None) -> Tensor:
    """Whether each entry is in its row's range."""
    columns = columns_of(x).expand(x.shape)
    start = starts.mid.long()[:, None] if starts else 0
    is_in = columns >= start
    if lengths is None:
        return is_in
    length = lengths.mid.long()[:, None]
    # Neither difference can overflow where it counts.
    return is_in & (length > 0) & (columns - length < start)


def take_columns(x: Tensor, ids: Tensor, filler: Any) -> Tensor:
    cols = x.shape[1]
    if cols == 0:
        return x.new_full(ids.shape, filler)
    inside = ids.long().clamp(0, cols - 1)
    return torch.where(inside == ids, x.gather(1, inside), filler)


def gather(op: Op, x: Value, ids: Value) -> Value:
    columns = ids.mid if ids.mid.dim() == 2 else ids.mid[:, None]
    doubt = None if ids.is_exact else ids.loose()

    def take(y: Tensor) -> Tensor:
        filler = math.nan if y.is_floating_point() else False if y.dtype == torch.bool else -1
        return take_columns(y, columns, filler).view(ids.mid.shape)

    return picked(x, lambda y: each(take, y).doubted(doubt))


def take_rows(op: Op, table: Value, slot: Value) -> Value:
    def take(x: Tensor) -> Tensor:
        if len(x) == 0:
            return x.new_zeros((len(slot.mid), *x.shape[1:]))
        inside = slot.mid.long().clamp(0, len(x) - 1)
        is_absent = inside != slot.mid
        return x[inside].masked_fill_(is_absent[:, None] if x.dim() == 2 else is_absent, 0)

    return each(take, table).doubted(op.loose_rows(slot))


def _listed(ids: Value, cols: int, starts: Value | None, lengths: Value | None) -> Tensor:
    """Ids that do not count become `cols`."""
    columns = ids.mid.long()
    counts = in_range(columns, starts, lengths) & (columns >= 0) & (columns < cols)
    return torch.where(counts, columns, cols)


def add_at(op: Op, x: Value, ids: Value, values: Value, lengths: Value | None = None) -> Value:
    cols = x.mid.shape[1]
    if ids.mid.numel() == 0:
        return Value(x.mid, x.low, x.high)
    places = columns_of(ids.mid)
    order = (_listed(ids, cols, None, lengths) * 2**32 + places).sort(1).values
    columns, order = order >> 32, order & 0xFFFFFFFF
    # A column's values are added one in each turn, since the order of f32 additions matters.
    turn = torch.where(columns < cols, places - torch.searchsorted(columns, columns), -1)
    turns = int(turn.amax()) + 1

    def add(row: Tensor, addends: Tensor) -> Tensor:
        total, addends = padded(row.float(), 1, 0), addends.float().gather(1, order)
        for now in range(turns):
            at = torch.where(turn == now, columns, cols)
            total.scatter_(1, at, total.gather(1, at) + addends)
        return total[:, :cols].to(row.dtype)

    return settled(each(add, x, values)).doubted(op.loose_rows(ids, lengths))


def scatter(op: Op, x: Value, ids: Value, values: Value) -> Value:
    rows, cols = x.mid.shape
    places = columns_of(ids.mid).expand(ids.mid.shape)
    last = places.new_full((rows, cols + 1), -1)
    last = last.scatter_reduce_(1, _listed(ids, cols, None, None), places, "amax")[:, :cols]
    result = each(lambda y, v: torch.where(last < 0, y, take_columns(v, last, False)), x, values)
    return result.doubted(op.loose_rows(ids))


def max_at(op: Op, x: Value, ids: Value, values: Value) -> Value:
    cols = x.mid.shape[1]
    columns = _listed(ids, cols, None, None)

    def raised(row: Tensor, bids: Tensor) -> Tensor:
        return padded(row, 1, 0).clone().scatter_reduce_(1, columns, bids, "amax")[:, :cols]

    return settled(each(raised, x, values)).doubted(op.loose_rows(ids))


def occurrences(
    op: Op, ids: Value, starts: Value | None = None, lengths: Value | None = None
) -> Value:
    rows, cols = op.shapes[0]
    columns = _listed(ids, cols, starts, lengths)
    counts = torch.zeros((rows, cols + 1), dtype=op.types[0], device=op.device)
    counts.scatter_add_(1, columns, (columns < cols).to(counts.dtype))
    return exact(counts[:, :cols]).doubted(op.loose_rows(ids, starts, lengths))


def bits_of(words: Tensor, cols: int) -> Tensor:
    places = torch.arange(32, dtype=words.dtype, device=words.device)
    return ((words[:, :, None] >> places) & 1).flatten(1)[:, :cols] != 0


def unpack_bits(op: Op, words: Value) -> Value:
    return exact(bits_of(words.mid, op.shapes[0][1])).doubted(op.loose_rows(words))


def _spread(op: Op, x: Value) -> Value:
    return each(lambda y: y.expand(op.shapes[0]), x)


def per_row(op: Op, values: Value) -> Value:
    rows, cols = op.shapes[0]

    def repeat(x: Tensor) -> Tensor:
        groups = x.shape[1] if x.dim() == 2 else 1
        return x.reshape(rows, groups, 1).expand(rows, groups, cols // max(groups, 1)).flatten(1)

    return picked(values, lambda x: each(repeat, x)) if cols == 1 else each(repeat, values)


def column_index(op: Op) -> Value:
    return _spread(op, exact(torch.arange(op.shapes[0][1], dtype=op.types[0], device=op.device)))


def concat(op: Op, *parts: Value) -> Value:
    return each(lambda *xs: torch.cat(xs, 1), *parts)


def slice_(op: Op, x: Value) -> Value:
    start = op.attributes["start"]
    return x[:, start : start + op.shapes[0][1]]


OPS: dict[str, Callable[..., Any]] = {
    "gather": gather,
    "take_rows": take_rows,
    "add_at": add_at,
    "scatter": scatter,
    "max_at": max_at,
    "occurrences": occurrences,
    "unpack_bits": unpack_bits,
    "splat": lambda op, value: _spread(op, value),
    "per_row": per_row,
    "per_column": lambda op, values: each(lambda x: x.expand(op.shapes[0][0], -1), values),
    "column_index": column_index,
    "concat": concat,
    "slice": slice_,
}
