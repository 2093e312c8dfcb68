"""Subscripts, gathers and scatters."""

import functools
import operator
from collections.abc import Sequence
from typing import Any

from samp._tracer import dtypes, graph
from samp._tracer.elementwise import as_type, masked_fill, where
from samp._tracer.errors import unsupported, wrong
from samp._tracer.reductions import along
from samp._tracer.shapes import (
    axis_of,
    cat,
    columns,
    inner_axis,
    pick,
    shaped,
    squeeze,
    swap_inner,
    unsqueeze,
)
from samp._tracer.traced import Traced, lift, traces

_ALL = slice(None)


def _is_all(index: Any) -> bool:
    return isinstance(index, slice) and all(
        each is None for each in (index.start, index.stop, index.step)
    )


def _spelled_out(x: Traced, key: Any) -> list[Any]:
    """An index for every dimension, with None for each new one."""
    key = list(key) if isinstance(key, tuple) else [key]
    missing = x.ndim - sum(each is not None and each is not ... for each in key)
    if missing < 0:
        wrong(f"too many indices for {x}")
    at = next((i for i, each in enumerate(key) if each is ...), len(key))
    return [*key[:at], *[_ALL] * missing, *key[at + 1 :]]


def _is_mask(index: Any) -> bool:
    return isinstance(index, Traced) and index.value.dtype == "bool"


def _numbers_rows(index: Any) -> bool:
    """Whether it is `arange(x.shape[0])`, alone or as a column."""
    if not isinstance(index, Traced):
        return False
    node = index.value.node
    value = node.operands[0] if node.name == "per_row" else index.value
    return value.node.kind == "arange" and value.rows is not None and value.rows.static() is None


def _position(index: Any, count: int) -> int:
    position = operator.index(index)
    if not -count <= position < count:
        wrong(f"index {position} is outside {count} columns")
    return position % count


def _gather(x: Traced, ids: Traced) -> Traced:
    """Along the last dimension."""
    if x.groups == 1:
        return ids.like(pick(x.value, ids))
    cols = x.inner[1]
    starts = unsqueeze(columns(x.groups), 2) * cols
    return ids.like(pick(x.value, where((ids >= 0) & (ids < cols), ids + starts, -1)))


def _take(x: Traced, index: Any) -> Traced:
    """Some columns of the last dimension: a slice, a list or a vector of ids."""
    if isinstance(index, slice):
        span = range(*index.indices(x.inner[-1]))
        if x.groups == 1 and span.step == 1:
            return x.like(graph.apply("slice", x=x.value, start=span.start, cols=len(span)))
        ids = columns(len(span)) * span.step + span.start
    elif isinstance(index, (list, tuple)):
        places = [_position(each, x.inner[-1]) for each in index]
        return cat([_take(x, slice(each, each + 1)) for each in places] or [x[..., :0]], -1)
    else:
        ids = lift(index)
        if ids.ndim > 1 or _is_mask(ids):
            unsupported("columns take a number, a slice or a vector of ids; use x.gather(-1, ids)")
        ids = ids.expand(1, -1) if ids.ndim else ids.expand(1, 1)
    return _gather(x, ids if x.ndim == 2 else ids[:, None].expand(-1, x.groups, -1))


def _take_rows(x: Traced, slot: Any) -> Traced:
    if isinstance(slot, slice) and x.ndim == 1:
        unsupported("a vector cannot be sliced; slice it as a row, as in v[None, :n]")
    if isinstance(slot, (int, slice, list)) or lift(slot).ndim == 0:
        unsupported(
            "a kernel handles all rows alike; slice rows outside the function, or index with a "
            "tensor that has a slot for each row"
        )
    if _is_mask(slot):
        unsupported("the shape of x[mask] depends on data; use x.masked_fill or samp.where")
    if slot.ndim == 1:
        return x.like(graph.apply("take_rows", table=x.value, slot=slot.value))
    if x.ndim > 1:
        unsupported(f"a table of rows takes one slot for each row, got {slot}")
    row = graph.as_row(x.value)
    return masked_fill(slot.like(pick(row, slot)), (slot < 0) | (slot >= row.cols), 0)


@traces("__getitem__")
def getitem(x: Traced, key: Any) -> Traced:
    if _is_mask(key):
        unsupported("the shape of x[mask] depends on data; use x.masked_fill or samp.where")
    key = _spelled_out(x, key)
    if x.ndim == 1 and key[0] is None:
        return getitem(unsqueeze(x, 0), (_ALL, *key[1:]))
    indices = [each for each in key if each is not None]
    if len(indices) == 2 and isinstance(indices[0], Traced) and isinstance(indices[1], Traced):
        rows, ids = indices
        if ids.ndim > 0:
            table = x if _numbers_rows(rows) else _take_rows(x, squeeze(rows))
            if rows.ndim != ids.ndim:
                unsupported("x[rows, ids] needs both of one rank; use x[rows].gather(-1, ids)")
            return Traced(pick(table.value, ids), ids.ndim, ids.groups)

    result = x
    # From the last dimension on, so that dropping one does not renumber the rest.
    for axis, index in reversed(list(enumerate(indices))):
        if _is_all(index):
            continue
        if axis == 0:
            result = _take_rows(result, index)
        elif _drops(index):
            result = select(result, axis, index)
        else:
            result = along(result, axis, "index", functools.partial(_take, index=index))
    kept = [each for each in key if each is None or not _drops(each)]
    for axis, index in enumerate(kept):
        if index is None:
            result = unsqueeze(result, axis)
    is_view = all(isinstance(each, (int, slice)) for each in indices)
    return Traced(result.value, result.ndim, result.groups, x.memory if is_view else None)


def _drops(index: Any) -> bool:
    return not isinstance(index, (slice, list, tuple)) and lift(index).ndim == 0


@traces("select")
def select(x: Traced, dim: int, index: Any) -> Traced:
    axis = inner_axis(x, dim, "select")
    if not isinstance(index, Traced) and lift(index).is_number:
        at = _position(index, x.shape[axis])
        if x.ndim == 2:
            return shaped(graph.column(x.value, at), (), x)
        index = slice(at, at + 1)
    return squeeze(along(x, axis, "select", lambda each: _take(each, index)), axis)


@traces("__setitem__")
def setitem(x: Traced, key: Any, new: Any) -> None:
    new = lift(new)
    # `x[:, :n] += y` has written to a view of x, and now assigns that view.
    if new.memory is x.memory and new.writes_seen == x.writes_seen + 1 == x.memory.writes:
        x.writes_seen = new.writes_seen
    new = as_type(new, x.value.dtype)
    if _is_mask(key):
        if new.ndim > 0:
            unsupported("x[mask] takes one number; write x = samp.where(mask, new, x)")
        while key.ndim < x.ndim:
            key = unsqueeze(key, -1)
        x.overwrite(where(key, new, x))
        return
    indices = _spelled_out(x, key)
    if all(map(_is_all, indices)):
        x.overwrite(new)
    elif x.ndim == 2 == len(indices) and _numbers_rows(indices[0]) and new.ndim == 0:
        ids = lift(indices[1])
        x.overwrite(scatter(x, 1, ids if ids.ndim == 2 else ids.view(-1, 1), new))
    elif x.ndim == 2 == len(indices) and _is_all(indices[0]):
        x.overwrite(_with_columns(x, indices[1], new))
    else:
        unsupported("only x[mask] and x[:, columns] can be assigned to; use samp.where")


def _with_columns(x: Traced, index: Any, new: Traced) -> Traced:
    [cols] = x.inner
    column = columns(cols)
    if isinstance(index, slice):
        span = range(*index.indices(cols))
        inside = (column >= span.start) & (column < span.stop)
        offset = column - span.start
        if span.step != 1:
            inside, offset = inside & (offset % span.step == 0), offset // span.step
        if new.ndim > 0:
            new = Traced(pick(new.expand(-1, len(span)).value, offset))
        return where(inside, new, x)
    if _drops(index):
        at = index if isinstance(index, Traced) else _position(index, cols)
        return where(column == at, unsqueeze(new, 1) if new.ndim == 1 else new, x)
    if new.ndim > 0:
        unsupported("a list of columns takes one number; for a value each use samp.add_at")
    if _is_mask(index):
        return where(index, new, x)
    if isinstance(index, Traced):
        return scatter(x, 1, unsqueeze(index, 0), new)
    for each in index:
        x = _with_columns(x, each, new)
    return x


@traces("gather")
def gather(x: Traced, dim: int, index: Any) -> Any:
    x, index = lift(x), lift(index)
    axis = inner_axis(x, dim, "gather")
    if index.ndim != x.ndim or (x.ndim == 3 and index.shape[3 - axis] != x.shape[3 - axis]):
        wrong(f"gather: expected ids like {x} but for dimension {axis}, got {index}")
    if axis < x.ndim - 1:
        return along(x, axis, "gather", lambda each: _gather(each, swap_inner(index)))
    return _gather(x, index)


traces("take_along_dim")(lambda x, indices, dim=None: gather(x, dim, indices))


@traces("index_select")
def index_select(x: Traced, dim: int, index: Traced) -> Traced:
    return getitem(lift(x), (*[_ALL] * axis_of(x, dim), index))


def _counts(x: Traced, dim: int, index: Any, name: str) -> Traced:
    index = lift(index)
    if inner_axis(x, dim, name) != 1 or x.ndim != 2 or index.ndim != 2:
        unsupported(f"{name} is traced for matrices only, got {x} and {index}")
    return Traced(graph.apply("occurrences", ids=index.value, cols=x.inner[0]))


def _one_number(source: Traced) -> Traced | None:
    if source.value.number is not None:
        return Traced(graph.constant(source.value.number, source.value.dtype), 0)
    return source if source.ndim == 0 else None


@traces("scatter")
def scatter(x: Traced, dim: int, index: Any, src: Any = None, *, value: Any = None) -> Traced:
    number = _one_number(lift(value if src is None else src))
    if number is None:
        unsupported(
            "scatter writes one number only. To add a value at each id use x.scatter_add; to "
            "change listed columns, samp.where(samp.occurrences(ids, cols) > 0, changed, x)"
        )
    return masked_fill(x, _counts(x, dim, index, "scatter") > 0, number)


@traces("scatter_add")
def scatter_add(x: Traced, dim: int, index: Any, src: Any) -> Any:
    src, dtype = lift(src), x.value.dtype
    if (number := _one_number(src)) is not None:
        return as_type(x + _counts(x, dim, index, "scatter_add") * number, dtype)
    if dtype not in dtypes.FLOATS or inner_axis(x, dim, "scatter_add") != 1 or x.ndim != 2:
        unsupported("scatter_add takes a matrix of floats; to count ids use samp.occurrences")
    return Traced(graph.apply("add_at", x=x.value, ids=lift(index).value, values=src.value))


@traces("one_hot")
def one_hot(x: Traced, num_classes: int = -1) -> Any:
    if num_classes < 0:
        unsupported("one_hot needs num_classes, since shapes cannot depend on data")
    return (unsqueeze(x, -1) == columns(num_classes)).long()


@traces("narrow")
def narrow(x: Traced, dim: int, start: int, length: int) -> Traced:
    axis = inner_axis(x, dim, "narrow")
    start = start + x.shape[axis] if start < 0 else start
    if start < 0 or not 0 <= length <= x.shape[axis] - start:
        wrong(f"narrow: {length} columns from {start} on are outside {x}")
    return getitem(x, (*[_ALL] * axis, slice(start, start + length)))


@traces("split")
def split(x: Traced, split_size: int | Sequence[int], dim: int = 0) -> tuple[Traced, ...]:
    count = x.shape[inner_axis(x, dim, "split")]
    if isinstance(split_size, int):
        split_size = [min(split_size, count - each) for each in range(0, count, split_size)]
    if sum(split_size) != count:
        wrong(f"split: {list(split_size)} does not add up to {count}")
    return tuple(narrow(x, dim, sum(split_size[:i]), n) for i, n in enumerate(split_size))


@traces("chunk")
def chunk(x: Traced, chunks: int, dim: int = 0) -> tuple[Traced, ...]:
    return split(x, -(-x.shape[inner_axis(x, dim, "chunk")] // chunks), dim)


@traces("unbind")
def unbind(x: Traced, dim: int = 0) -> tuple[Traced, ...]:
    return tuple(select(x, dim, each) for each in range(x.shape[inner_axis(x, dim, "unbind")]))


@traces("flip")
def flip(x: Traced, dims: Any) -> Any:
    return along(x, dims, "flip", lambda each: _take(each, slice(None, None, -1)))
