"""Writes to the columns that a list of ids names."""

import math
import weakref
from collections.abc import Callable, Sequence
from typing import Any

from samp._trace import dtypes, graph
from samp._trace.dtypes import FLOATS
from samp._trace.elementwise import as_type, differentiated_as, masked_fill, where
from samp._trace.errors import unsupported, wrong
from samp._trace.graph import Value
from samp._trace.reductions import along, reversed_order
from samp._trace.shapes import columns, inner_axis, swap_inner, unsqueeze
from samp._trace.traced import Traced, lift, traces

# The limit of `occurrences`.
MOST_COUNTED = 2**20
_LOWEST_I32 = -(2**31)

# Takes three matrices: x, the ids, and their values or one number.
Edit = Callable[[Traced, Traced, Traced], Traced]

# For the result of a scatter to clamped ids: their bound, and the result without the clamp.
_unclamped: weakref.WeakKeyDictionary[Value, tuple[int, Value]] = weakref.WeakKeyDictionary()


def up_to(x: Value, end: int) -> Value:
    """What has x's entries in the columns before `end`.

    Ids are often clamped to a spare column that is then cut off. Without that, their number may
    stay dynamic.
    """
    bound, plain = _unclamped.get(x, (end, x))
    return plain if end <= bound else x


def _counts(x: Traced, ids: Value) -> Traced:
    return Traced(graph.apply("occurrences", ids=ids, cols=x.value.cols))


def _where_listed(x: Traced, ids: Traced, new: Traced) -> Traced:
    def chosen(listed: Value) -> Traced:
        counts = _counts(x, listed)
        result = masked_fill(x, counts > 0, new)
        # In PyTorch each of several equal ids gets the gradient.
        return differentiated_as(result, where(counts > 0, new * counts, x)) if new.ndim else result

    result, node = chosen(ids.value), ids.value.node
    if node.name == "arith.minsi" and (bound := node.operands[1].number) is not None:
        _unclamped[result.value] = int(bound), chosen(node.operands[0]).value
    return result


def _elementwise_operands(value: Value) -> Sequence[Value]:
    return value.node.operands if value.node.kind == "elementwise" else ()


def _in_every_column(values: Value, ids: Value, cols: int) -> Value | None:
    """A matrix with the values at the ids, if they are a formula of what was gathered there."""
    if any(each.node.name in ("topk", "sort") for each in graph.needed_by([ids])):
        return None
    dense: dict[Value, Value] = {}
    for each in graph.needed_by([values], _elementwise_operands):
        node, operands = each.node, each.node.operands
        if each.number is not None:
            dense[each] = graph.repeat(graph.constant(each.number, each.dtype), cols)
        elif node.kind == "elementwise":
            dense[each] = graph.redone(each, [dense[operand] for operand in operands])
        elif node.name == "per_row" and (operands[0].rank == 1 or operands[0].cols == 1):
            dense[each] = graph.repeat(operands[0], cols)
        elif node.name == "gather" and operands[1] is graph.narrowest(ids):
            dense[each] = operands[0]
        else:
            return None
        if dense[each].cols != cols:
            return None
    return dense[values]


def _at(op: str, x: Traced, ids: Traced, values: Traced) -> Traced:
    values = values.expand(-1, ids.value.cols) if values.ndim == 0 else values
    return Traced(graph.apply(op, x=x.value, ids=ids.value, values=values.value))


def _replaced(x: Traced, ids: Traced, values: Traced) -> Traced:
    if values.ndim == 0:
        return _where_listed(x, ids, values)
    count = ids.value.open_cols
    can_count = not isinstance(count, int) or count <= MOST_COUNTED
    if can_count and (dense := _in_every_column(values.value, ids.value, x.value.cols)):
        return _where_listed(x, ids, Traced(dense))
    return _at("scatter", x, ids, values)


def _added(x: Traced, ids: Traced, values: Traced) -> Traced:
    dtype, known = x.value.dtype, values.value.number
    if values.ndim == 0:
        counts = _counts(x, ids.value)
        added = counts * values
        if dtype in FLOATS and (known is None or not math.isfinite(known)):
            added = where(counts > 0, added, 0)
        return as_type(x + added, dtype)
    if dtype not in FLOATS:
        flags = graph.narrowest(values.value)
        flags = flags.node.operands[0] if flags.node.name == "arith.extui" else flags
        if flags.dtype != "bool":
            unsupported("a scatter adds up floats, a number or a mask; use samp.occurrences")
        return as_type(x + _counts(x, where(Traced(flags), ids, -1).value), dtype)
    return _at("add_at", x, ids, values)


def _raised(x: Traced, ids: Traced, values: Traced) -> Any:
    dtype = x.value.dtype
    values = as_type(values, dtype)
    if dtype == "bool":
        return _at("max_at", x.int(), ids, values.int()).bool()
    if dtype != "i64":
        return _at("max_at", x, ids, values)
    if all(_fits_i32(each.value) for each in (x, values)):
        return _at("max_at", x.int(), ids, values.int()).long()
    # The low halves compete among the entries that have the best high half.
    high = _at("max_at", (x >> 32).int(), ids, (values >> 32).int())
    pairs = (x, high), (values, high.gather(1, ids))
    own, listed = (where(v >> 32 == best, v.int(), 0) ^ _LOWEST_I32 for v, best in pairs)
    low = _at("max_at", own, ids, listed) ^ _LOWEST_I32
    return high.long() << 32 | low.long() & (2**32 - 1)


def _fits_i32(x: Value) -> bool:
    return graph.narrowest(x) is not x if x.number is None else dtypes.fits(x.number, "i32")


def _lowered(x: Traced, ids: Traced, values: Traced) -> Any:
    values = as_type(values, x.value.dtype)
    return reversed_order(_raised(reversed_order(x), ids, reversed_order(values)))


def _one_number(source: Traced) -> Traced | None:
    if source.value.number is not None:
        return Traced(graph.constant(source.value.number, source.value.dtype), 0)
    return source if source.ndim == 0 else None


def _edited(name: str, edit: Edit, x: Traced, dim: int, index: Any, source: Any) -> Traced:
    ids, values = lift(index), lift(source)
    axis = inner_axis(x, dim, name)
    if ids.ndim != x.ndim or (x.ndim == 3 and ids.shape[3 - axis] != x.shape[3 - axis]):
        unsupported(f"{name} takes ids like {x} but for dimension {axis}, got {ids}")
    if (number := _one_number(values)) is not None:
        values = number
    elif values.ndim != x.ndim or values.value.dtype != x.value.dtype:
        wrong(f"{name}: expected values of the rank and type of {x}, got {values}")
    elif x.ndim == 3 or values.value.open_cols is not ids.value.open_cols:
        if any(have < need for have, need in zip(values.inner, ids.inner, strict=True)):
            wrong(f"{name}: expected a value for each of the ids {ids}, got {values}")
        if values.inner != ids.inner:
            values = values[(slice(None), *map(slice, ids.inner))]
    if x.ndim == 2:
        return edit(x, ids, values)
    if axis == 1:
        ids, values = swap_inner(ids), swap_inner(values) if values.ndim else values

    def in_groups(each: Traced) -> Traced:
        size = each.inner[1]
        flat = where((ids >= 0) & (ids < size), ids + unsqueeze(columns(each.groups), 2) * size, -1)
        listed = Traced(values.value) if values.ndim else values
        return each.like(edit(Traced(each.value), Traced(flat.value), listed).value)

    edited: Traced = along(x, axis, name, in_groups)
    return edited


@traces("scatter")
def scatter(
    x: Traced, dim: int, index: Any, src: Any = None, *, value: Any = None, reduce: Any = None
) -> Traced:
    if reduce not in (None, "add"):
        unsupported(f"scatter is traced for reduce='add' only, got {reduce!r}")
    return _edited(
        "scatter", _added if reduce else _replaced, x, dim, index, value if src is None else src
    )


@traces("scatter_add")
def scatter_add(x: Traced, dim: int, index: Any, src: Any) -> Any:
    return _edited("scatter_add", _added, x, dim, index, src)


@traces("scatter_reduce")
def scatter_reduce(
    x: Traced, dim: int, index: Any, src: Any, reduce: str, *, include_self: bool = True
) -> Any:
    edits: dict[str, Edit] = {"sum": _added, "amax": _raised, "amin": _lowered}
    if reduce not in edits:
        unsupported(f"scatter_reduce is traced for {', '.join(edits)}; got {reduce!r}")
    if not include_self:
        dtype = x.value.dtype
        lowest = (
            -math.inf if dtype in FLOATS else dtype != "bool" and -(2 ** (dtypes.BITS[dtype] - 1))
        )
        start = x.new_full((), 0 if reduce == "sum" else lowest)
        x = scatter(x, dim, index, reversed_order(start) if reduce == "amin" else start)
    return _edited("scatter_reduce", edits[reduce], x, dim, index, src)
