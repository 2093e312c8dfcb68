"""The order of a row's entries, and the ops that select by it."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from samp._check.reference.movement import in_range, picked, take_columns
from samp._check.reference.value import Op, Value, columns_of, each, exact, padded, settled

# Below the key of any entry.
NO_KEY = -(2**62)
_COLUMN_BITS = 24
# Up to this k, `sorted = false` sorts all the same.
_MOST_RANKED = 64
_MOST_SELECTED = 4096


def _keys(x: Tensor, sign: int) -> Tensor:
    bits = x.float().view(torch.int32)
    size = bits & 0x7FFFFFFF
    rank = torch.where(x != x, 0x7FFFFFFF, torch.where(bits < 0, -size, size))
    return rank.long() * (sign << _COLUMN_BITS) + ((1 << _COLUMN_BITS) - 1 - columns_of(x))


def keys_of(x: Value, *, largest: bool = True, nan_last: bool = False) -> Value:
    """An integer for each entry, which is larger the earlier the entry comes. No two are equal."""
    if largest and nan_last:
        return each(lambda y: _keys(-y, -1), x)
    keys = each(lambda y: _keys(y, 1 if largest else -1), x)
    return keys if largest else Value(keys.mid, keys.high, keys.low)


def column_in(keys: Tensor) -> Tensor:
    return ~keys & ((1 << _COLUMN_BITS) - 1)


def _highest(keys: Tensor, k: int) -> Tensor:
    cols = keys.shape[1]
    if k == 1 and cols:
        return keys.amax(1, keepdim=True)
    return padded(keys.topk(min(k, cols), 1).values, k - cols, NO_KEY)


def _columns(keys: Tensor) -> Tensor:
    return torch.where(keys == NO_KEY, -1, column_in(keys))


def first_columns(op: Op, keys: Value, k: int, *, in_order: bool = True) -> Value:
    """The columns of the k highest keys, then -1. If not `in_order`, they rise."""
    columns = _columns(_highest(keys.mid, k))
    doubt = None
    if op.is_careful and not keys.is_exact and k:
        low, high = (take_columns(bound, columns, NO_KEY) for bound in (keys.low, keys.high))
        after = _highest(keys.high, k + 1)[:, 1:]
        if in_order:
            before = padded(_highest(keys.low, k), 1, -NO_KEY).roll(1, 1)[:, :k]
            doubt = (columns >= 0) & ((low <= after) | (high >= before))
        else:
            doubt = ((columns >= 0) & (low <= after[:, -1:])).any(1)
    if not in_order:
        columns = torch.where(columns < 0, -NO_KEY, columns).sort(1).values
        columns = torch.where(columns == -NO_KEY, -1, columns)
    return exact(columns).doubted(doubt)


def as_index(columns: Value, dtype: torch.dtype) -> Value:
    doubt = None if columns.is_exact else columns.loose()
    return exact(columns.mid.to(dtype)).doubted(doubt)


def _unknown_rows(op: Op, x: Value) -> Tensor | None:
    return x.unknown().any(1) if op.is_careful and not x.is_exact else None


def select(
    op: Op,
    x: Value,
    k: int,
    *,
    largest: bool = True,
    in_order: bool = True,
    allowed: Tensor | None = None,
) -> tuple[Value, Value]:
    """The first k entries of the order, and their columns as i64."""

    def keys_for(y: Value) -> Value:
        keys = keys_of(y, largest=largest, nan_last=op.attributes.get("nan_last", False))
        return keys if allowed is None else each(lambda z: torch.where(allowed, z, NO_KEY), keys)

    unknown = _unknown_rows(op, x.ranked)
    columns = first_columns(op, keys_for(x.ranked), k, in_order=in_order).doubted(unknown)

    def first(bound: Tensor) -> Tensor:
        return take_columns(bound, _columns(_highest(keys_for(exact(bound)).mid, k)), -math.inf)

    def pick(y: Value) -> Value:
        values = each(lambda z: take_columns(z, columns.mid, -math.inf), y)
        if columns.is_exact:
            return values
        if not in_order:
            return values.doubted(columns.loose())
        # Whichever column holds it, the j-th value lies between the j-th of either bound.
        return settled(Value(values.mid, first(y.low), first(y.high))).doubted(unknown)

    return picked(x, pick), columns


def topk(
    op: Op, x: Value, lengths: Value | None = None, starts: Value | None = None
) -> tuple[Value, Value]:
    k = op.attributes["k"]
    values, columns = select(
        op,
        x,
        k,
        largest=op.attributes.get("largest", True),
        in_order=op.attributes.get("sorted", True) or min(k, op.width or k) <= _MOST_RANKED,
        allowed=in_range(x.mid, starts, lengths) if starts or lengths else None,
    )
    doubt = op.loose_rows(lengths, starts)
    return picked(values, lambda y: y.doubted(doubt)), as_index(columns.doubted(doubt), op.types[1])


def sort(op: Op, x: Value) -> tuple[Value, Value]:
    """A short row is a `topk`. A wide one sorts even log-probabilities as they are."""
    cols = x.mid.shape[1]
    x = x if cols <= _MOST_SELECTED else Value(x.mid, x.low, x.high)
    values, columns = select(op, x, cols, largest=op.attributes.get("largest", True))
    return values, as_index(columns, op.types[1])


def group_topk(op: Op, x: Value) -> tuple[Value, Value]:
    (rows, cols), groups, k = x.mid.shape, op.attributes["groups"], op.attributes["k"]
    grouped = each(lambda y: y.reshape(rows * groups, cols // max(groups, 1)), x)
    values, columns = select(op, grouped, k, largest=op.attributes.get("largest", True))

    def joined(y: Value) -> Value:
        return each(lambda z: z.reshape(rows, groups * k), y)

    return joined(values), joined(as_index(columns, op.types[1]))


def best_column(op: Op, x: Value) -> Value:
    return first_columns(op, keys_of(x), 1).doubted(_unknown_rows(op, x))[:, 0]


def argmax(op: Op, x: Value) -> Value:
    return as_index(best_column(op, x.ranked), op.types[0])


def max_(op: Op, x: Value) -> Value:
    def largest(y: Tensor) -> Tensor:
        return (y.float().amax(1) + 0.0).to(y.dtype)

    return picked(x, lambda y: settled(each(largest, y)))


def count_ge(op: Op, x: Value, y: Value) -> Value:
    if x.raw and y.raw and x.normalizer is y.normalizer:
        x, y = x.raw, y.raw
    y = each(lambda z: z.reshape(-1, 1), y)
    # A higher bar gives a lower count.
    bar = Value(y.mid, y.high, y.low)
    counts = each(lambda a, b: (a.float() >= b.float()).sum(1).to(op.types[-1]), x, bar)
    return counts.doubted(_unknown_rows(op, x), _unknown_rows(op, y))


OPS: dict[str, Callable[..., Any]] = {
    "topk": topk,
    "sort": sort,
    "group_topk": group_topk,
    "argmax": argmax,
    "max": max_,
    "count_ge": count_ge,
}
