"""`sort`, and `topk` past the limit of the op."""

import functools
from typing import Any

from samp._trace import dtypes, graph
from samp._trace.dtypes import FLOATS
from samp._trace.errors import wrong
from samp._trace.reductions import DIGIT_BITS, Selection, along, select
from samp._trace.traced import Traced, traces

# The limit of `topk`.
_MOST_SELECTED = 4096


def _sort_row(x: Traced, descending: bool) -> Selection:
    if x.value.cols <= _MOST_SELECTED:
        return select(x, x.value.cols, descending)
    results = graph.apply_all("sort", [("x", x.value)], {"largest": descending}, "i32")
    return Selection(Traced(results[0]), Traced(results[1]).long())


def _sort_floats(x: Traced, descending: bool) -> Selection:
    size = x.inner[-1]
    if size <= _MOST_SELECTED:
        return select(x, size, descending)
    values, indices = _sort_row(Traced(x.value), descending)
    if x.groups > 1:
        by_group = _sort_row((indices.int() // size).float(), descending=False).indices
        values, indices = values.gather(1, by_group), indices.gather(1, by_group) % size
    return Selection(x.like(values.value), x.like(indices.value))


def _digits(x: Traced) -> list[Traced]:
    """Floats that hold an integer exactly, from its lowest bits up."""
    x = x.like(graph.narrowest(x.value))
    if x.value.dtype == "bool":
        return [x.bfloat16()]
    if x.value.node.name in ("sort", "topk", "group_topk"):
        return [x.float()]
    *lower, top = range(0, dtypes.BITS[x.value.dtype], DIGIT_BITS)
    return [*[(x >> each & (2**DIGIT_BITS - 1)).float() for each in lower], (x >> top).float()]


def _sort(x: Traced, descending: bool) -> Selection:
    """It is stable, so integers can be sorted by one digit after the other."""
    if x.value.dtype in FLOATS:
        return _sort_floats(x, descending)
    lowest, *higher = _digits(x)
    order = _sort_floats(lowest, descending).indices
    for digit in higher:
        order = order.gather(-1, _sort_floats(digit.gather(-1, order), descending).indices)
    return Selection(x.gather(-1, order), order)


@traces("sort")
def sort(x: Traced, dim: int = -1, descending: bool = False, stable: bool = False) -> Any:
    return along(x, dim, "sort", functools.partial(_sort, descending=bool(descending)))


@traces("argsort")
def argsort(x: Traced, dim: int = -1, descending: bool = False, stable: bool = False) -> Any:
    return sort(x, dim, descending).indices


@traces("topk")
def topk(x: Traced, k: int, dim: int = -1, largest: bool = True, sorted: bool = True) -> Any:
    def first(each: Traced) -> Selection:
        if each.value.dtype in FLOATS and int(k) <= _MOST_SELECTED:
            return select(each, k, largest)
        if not 0 <= int(k) <= each.inner[-1]:
            wrong(f"topk: k: expected 0 to the number of columns, {each.inner[-1]}, got {k}")
        values, indices = _sort(each, bool(largest))
        return Selection(values[..., :k], indices[..., :k])

    return along(x, dim, "topk", first)
