"""Subscripts, gathers and scatters."""

import functools
import operator
from collections.abc import Sequence
from typing import Any

from samp._trace import dtypes, graph, host
from samp._trace.elementwise import as_type, differentiated_as, masked_fill, where
from samp._trace.errors import unsupported, wrong
from samp._trace.reductions import along
from samp._trace.scatters import scatter, up_to
from samp._trace.shapes import (
    axis_of,
    cat,
    columns,
    held_by,
    inner_axis,
    pick,
    shaped,
    squeeze,
    swap_inner,
    unsqueeze,
    with_adjoint,
)
from samp._trace.traced import Traced, from_host, lift, traces

_ALL = slice(None)
_MOST_COMPARED = 8


def is_all(index: Any) -> bool:
    return isinstance(index, slice) and all(
        each is None for each in (index.start, index.stop, index.step)
    )


def spelled_out(ndim: int, key: Any) -> list[Any]:
    """An index for every dimension, with None for each new one."""
    key = list(key) if isinstance(key, tuple) else [key]
    missing = ndim - sum(each is not None and each is not ... for each in key)
    if missing < 0:
        wrong(f"too many indices for {ndim} dimensions")
    if any(map(_is_flag, key)):
        unsupported("a bool as an index adds a dimension; write None, or a list of bools")
    at = next((i for i, each in enumerate(key) if each is ...), len(key))
    return [*key[:at], *[_ALL] * missing, *key[at + 1 :]]


def is_mask(index: Any) -> bool:
    return isinstance(index, Traced) and index.value.dtype == "bool"


def _is_flag(index: Any) -> bool:
    return index.ndim == 0 and is_mask(index) if isinstance(index, Traced) else _is_bool(index)


def _is_bool(item: Any) -> bool:
    return type(item).__name__ in ("bool", "bool_")


def _listed(index: Sequence[Any], count: int) -> list[int]:
    """The columns that a list of numbers, or of bools, stands for."""
    if not index or not all(map(_is_bool, index)):
        return [_position(each, count) for each in index]
    if len(index) != count:
        wrong(f"expected a bool for each of {count} columns, got {len(index)}")
    return [column for column, is_taken in enumerate(index) if is_taken]


def _wrapped(index: Any, count: int) -> Any:
    """A number counts from the end if it is negative. An index in a tensor does not."""
    if not isinstance(index, Traced):
        return _position(index, count)
    if index.value.dtype not in dtypes.BITS:
        wrong(f"expected an integer as an index, got {index.dtype}")
    return (
        index
        if index.formula is None
        else from_host(index.formula.then(host.position, count), index)
    )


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
            whole = up_to(x.value, span.stop)
            return x.like(graph.apply("slice", x=whole, start=span.start, cols=len(span)))
        ids = columns(len(span)) * span.step + span.start
    elif isinstance(index, (list, tuple)):
        places = _listed(index, x.inner[-1])
        return cat([_take(x, slice(each, each + 1)) for each in places] or [x[..., :0]], -1)
    else:
        ids = lift(index)
        if ids.ndim > 1 or is_mask(ids):
            unsupported("columns take a number, a slice or a vector of ids; use x.gather(-1, ids)")
        ids = ids.expand(1, -1) if ids.ndim else ids.expand(1, 1)
    taken = _gather(x, ids if x.ndim == 2 else ids[:, None].expand(-1, x.groups, -1))
    if not isinstance(index, slice):
        return taken
    inner = x.inner
    return with_adjoint(taken, lambda v: _with_columns(v.new_zeros(v.shape[0], *inner), index, v))


def _take_rows(x: Traced, slot: Any) -> Traced:
    if isinstance(slot, slice) and x.ndim == 1:
        unsupported("a vector cannot be sliced; slice it as a row, as in v[None, :n]")
    if isinstance(slot, (int, slice, list, tuple)) or lift(slot).ndim == 0:
        unsupported(
            "a kernel handles all rows alike; slice rows outside the function, or index with a "
            "tensor that has a slot for each row"
        )
    if is_mask(slot):
        unsupported("the shape of x[mask] depends on data; use x.masked_fill or samp.where")
    if slot.ndim == 1 and x.value.rows is None:
        # The table has one row.
        return where(shaped((slot == 0).value, [1] * len(x.inner)), x, x.new_zeros(()))
    if slot.ndim == 1:
        return x.like(graph.apply("take_rows", table=x.value, slot=slot.value))
    if x.ndim > 1:
        unsupported(f"a table of rows takes one slot for each row, got {slot}")
    row = graph.as_row(x.value)
    return masked_fill(slot.like(pick(row, slot)), (slot < 0) | (slot >= row.cols), 0)


@traces("__getitem__")
def getitem(x: Traced, key: Any) -> Traced:
    if is_mask(key):
        unsupported("the shape of x[mask] depends on data; use x.masked_fill or samp.where")
    key = spelled_out(x.ndim, key)
    indices = [each for each in key if each is not None]
    lists = [each for each in indices if not isinstance(each, slice) and not drops(each)]
    if len(lists) > 1:
        return _pairs(x, key)
    result = _indexed(x, key, indices).copied()
    result.key = None if lists else tuple(key)
    return result


def _pairs(x: Traced, key: list[Any]) -> Traced:
    """Two lists of indices are taken in step."""
    if len(key) != 2 or not all(isinstance(each, Traced) for each in key):
        unsupported("lists of indices pair up only in x[rows, ids]; index one dimension at a time")
    rows, ids = key
    if rows.ndim != ids.ndim or any(each != 1 for each in rows.inner):
        unsupported("x[rows, ids] needs one row for each list of ids; use x[rows].gather(-1, ids)")
    table = x if _numbers_rows(rows) else _take_rows(x, shaped(rows.value, ()))
    return Traced(pick(table.value, ids), ids.ndim, ids.groups)


def _indexed(x: Traced, key: list[Any], indices: list[Any]) -> Traced:
    if x.ndim == 1 and key[0] is None:
        if not isinstance(indices[0], slice) and not drops(indices[0]):
            unsupported("write v[ids][None] for v[None, ids]")
        return getitem(unsqueeze(x, 0), (_ALL, *key[1:]))
    result = x
    # From the last dimension on, so that dropping one does not renumber the rest.
    for axis, index in reversed(list(enumerate(indices))):
        if is_all(index):
            continue
        if axis == 0:
            result = _take_rows(result, index)
        elif drops(index):
            result = _select(result, axis, index)
        else:
            result = along(result, axis, "index", functools.partial(_take, index=index))
    axis = 0
    for index in key:
        if index is None:
            result = unsqueeze(result, axis)
        axis += index.ndim if isinstance(index, Traced) else index is None or not drops(index)
    return result


def drops(index: Any) -> bool:
    return not isinstance(index, (slice, list, tuple)) and lift(index).ndim == 0


def _select(x: Traced, axis: int, index: Any) -> Traced:
    at = _wrapped(index, x.shape[axis])
    if not isinstance(at, Traced):
        if x.ndim == 2:
            return Traced(graph.column(x.value, at))
        at = slice(at, at + 1)
    return squeeze(along(x, axis, "select", lambda each: _take(each, at)), axis)


@traces("select")
def select(x: Traced, dim: int, index: Any) -> Traced:
    if not drops(index):
        wrong("select takes one index; use index_select")
    return getitem(x, (*[_ALL] * inner_axis(x, dim, "select"), index))


def assigned(x: Traced, key: Any, new: Any) -> Traced:
    """What x is after `x[key] = new`."""
    new = as_type(held_by(lift(new), x.value.dtype), x.value.dtype)
    if is_mask(key):
        if new.ndim > 0:
            unsupported("x[mask] takes one number; write x = samp.where(mask, new, x)")
        if key.ndim > x.ndim or key.inner != x.inner[: len(key.inner)]:
            wrong(f"a mask like {key} does not fit {x}")
        while key.ndim < x.ndim:
            key = unsqueeze(key, -1)
        return where(key, new, x)
    key = spelled_out(x.ndim, key)
    indices = [each for each in key if each is not None]
    if x.ndim == 2 == len(key) and _numbers_rows(key[0]) and new.ndim == 0:
        rows, ids = key
        if isinstance(ids, Traced) and ids.ndim == rows.ndim:
            return scatter(x, 1, ids if ids.ndim == 2 else ids.view(-1, 1), new)
    if indices and not is_all(indices[0]):
        unsupported("only x[mask] and x[:, columns] can be assigned to; use samp.where")
    if any(not isinstance(each, slice) and not drops(each) for each in indices):
        if x.ndim != 2 or new.ndim > 2:
            unsupported("a list of columns can be assigned to in a matrix only")
        return _with_listed(x, indices[1], new)
    if all(map(is_all, key)):
        return new.expand(x.shape)  # type: ignore[no-any-return]
    if new.ndim > 0:
        if key[0] is None:
            unsupported("a new first dimension cannot be assigned to; leave the None out")
        part = getitem(x, tuple(key))
        if new.ndim > part.ndim:
            wrong(f"{new} cannot be assigned to {part}")
        # With a dimension of one for each that an index has dropped.
        sizes = zip(indices[1:], x.inner, strict=True)
        inner = [1 if drops(v) else len(range(*v.indices(n))) for v, n in sizes]
        new = shaped(new.expand(part.shape).value, inner)
    if x.ndim == 3 and not is_all(indices[1]):
        if new.ndim == 0:
            group, column = (_covered(v, n)[0] for v, n in zip(indices[1:], x.inner, strict=True))
            return where(unsqueeze(group, 2) & unsqueeze(column, 1), new, x)
        if not is_all(indices[2]):
            groups = swap_inner(_take(swap_inner(x), _kept(x, indices[1])))
            new = _with_columns(groups, indices[2], new)
        return swap_inner(_with_columns(swap_inner(x), indices[1], swap_inner(new)))
    return _with_columns(x, indices[-1], new) if x.ndim > 1 else new.expand(x.shape)


def _kept(x: Traced, index: Any) -> Any:
    """An index of groups, as one that keeps their dimension."""
    if isinstance(index, slice):
        return index
    at = _wrapped(index, x.groups)
    return at if isinstance(at, Traced) else slice(at, at + 1)


def _covered(index: Any, count: int) -> tuple[Traced, Any]:
    """For each of so many columns: whether the index names it, and if so its place in the part."""
    column = columns(count)
    if not isinstance(index, slice):
        return column == _wrapped(index, count), None
    span = range(*index.indices(count))
    first, end = (span.start, span.stop) if span.step > 0 else (span.stop + 1, span.start + 1)
    inside = (column >= first) & (column < end)
    offset = column - span.start
    if span.step == 1:
        return inside, offset
    return inside & (column % abs(span.step) == span.start % abs(span.step)), offset // span.step


def _with_columns(x: Traced, index: Any, new: Traced) -> Traced:
    """Along the last dimension. `new` is one number, or has the shape of the part."""
    inside, offset = _covered(index, x.inner[-1])
    if new.ndim == 0 or offset is None:
        return where(inside, new, x)
    span = range(*index.indices(x.inner[-1]))
    if x.ndim == 2 and len(span) <= _MOST_COMPARED < x.inner[0]:
        # A gather would compute `new` again for every column of x.
        return _with_listed(x, list(span), new)
    first, end = span.start, span.stop
    result = where(inside, _gather(new, offset.expand(1, *x.inner)), x)
    if not span or span.step != 1 or x.ndim != 2:
        return result
    # The gradient of a gather has a limit on its ids.
    return differentiated_as(result, cat([x[:, :first], new, x[:, end:]], 1))


def _with_listed(x: Traced, index: Any, new: Traced) -> Traced:
    if not isinstance(index, Traced):
        places = _listed(index, x.inner[0])
        values = new.expand(-1 if new.ndim == 2 else 1, len(places)) if new.ndim else None
        for i, each in enumerate(places):
            x = _with_columns(x, each, new if values is None else values[:, i, None])
        return x
    if index.ndim != 1:
        unsupported("x[:, ids] takes a vector of ids; for a list in each row use x.scatter_")
    if is_mask(index):
        if new.ndim > 0:
            unsupported("x[:, mask] takes one number; write x = samp.where(mask, new, x)")
        return where(index, new, x)
    ids = unsqueeze(index, 0)
    return scatter(x, 1, ids, new.expand(x.shape[0], *ids.inner) if new.ndim else new)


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
    index = lift(index)
    if index.ndim > 1 or index.is_number:
        wrong(f"index_select: expected a vector of ids, got {index}")
    return getitem(lift(x), (*[_ALL] * axis_of(x, dim), index if index.ndim else index[None]))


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
