"""Functions that take a list of ids or of values, and look each entry up in it."""

import functools
import operator
from typing import Any

from samp._trace import graph
from samp._trace.dtypes import BITS, promote
from samp._trace.elementwise import as_type
from samp._trace.errors import unsupported, wrong
from samp._trace.shapes import inner_axis, shaped
from samp._trace.sizes import Size
from samp._trace.traced import Traced, lift, traces

_MOST_COMPARED = 8


def _as_shared_row(x: Traced, name: str) -> Traced:
    """All entries of a value that every row may read."""
    if x.ndim > 1 and x.value.rows is not None:
        unsupported(
            f"{name} would look at all rows of {x} at once; for a list in each row use "
            "samp.occurrences(ids, cols) > 0, or (x[:, :, None] == ids[:, None]).any(-1)"
        )
    return Traced(x.value) if x.ndim > 1 else Traced(graph.as_row(x.value))


def _numbers_columns(x: Traced) -> Size | None:
    """The length of `arange(cols)`, alone or in every row."""
    value = graph.narrowest(x.value)
    while value.node.kind == "rows" or value.node.name in ("per_column", "arith.trunci"):
        [value] = value.node.operands
    is_arange = value.node.kind == "arange" and x.groups == 1 and value.rows is not None
    return value.rows if is_arange and value.rows.static() is not None else None  # type: ignore[union-attr]


@traces("isin")
def isin(
    elements: Any, test_elements: Any, *, assume_unique: bool = False, invert: bool = False
) -> Any:
    x, tests = lift(elements), lift(test_elements)
    if "bool" in (x.value.dtype, tests.value.dtype):
        wrong("isin is not defined for bools; convert them with .int()")
    listed = _as_shared_row(tests, "isin")
    length = _numbers_columns(x)
    if tests.ndim == 0:
        found = x == tests
    elif listed.value.cols == 0:
        found = x.new_zeros(x.shape, dtype=bool)
    elif listed.value.cols <= _MOST_COMPARED and not x.is_number:
        entries = [Traced(graph.column(listed.value, i), 0) for i in range(listed.value.cols)]
        dtype = promote(x.value.dtype, tests.value.dtype)
        found = functools.reduce(operator.or_, [as_type(x, dtype) == v for v in entries])
    elif length is not None and tests.value.dtype in BITS:
        # A look-up, where comparing would take a step for each entry of the list.
        row = Traced(graph.apply("occurrences", ids=listed.value, cols=length.value())) > 0
        found = Traced(graph.as_vector(row.value)) if x.ndim == 1 else row.expand(x.shape)
    else:
        flat = shaped(x.value, (x.value.cols, 1))
        if x.is_number:
            flat = as_type(flat, (x + tests).value.dtype)
        is_equal = (flat == listed[:, None]).any(-1)
        found = (
            shaped(is_equal.value, x.inner)
            if x.ndim
            else Traced(graph.column(is_equal.value, 0), 0)
        )
    return ~found if invert else found


def _ids_for(x: Traced, dim: int, index: Any, name: str) -> Traced:
    index = lift(index)
    if inner_axis(x, dim, name) != 1 or x.ndim != 2:
        unsupported(f"{name} is traced for matrices only, got {x}")
    if index.ndim > 1 or index.value.dtype not in BITS:
        wrong(f"{name}: expected a vector of ids, got {index}")
    return _as_shared_row(index, name)


@traces("index_add")
def index_add(x: Traced, dim: int, index: Any, source: Any, *, alpha: Any = 1) -> Any:
    ids, source = _ids_for(x, dim, index, "index_add"), lift(source)
    if (source.value.dtype, source.inner) != (x.value.dtype, ids.inner):
        wrong(f"index_add: expected a column of {x.dtype} for each of {index}, got {source}")
    is_plain = isinstance(alpha, (int, float)) and alpha == 1
    return x.scatter_add(1, ids, source if is_plain else source * alpha)


@traces("index_fill")
def index_fill(x: Traced, dim: int, index: Any, value: Any) -> Any:
    return x.scatter(1, _ids_for(x, dim, index, "index_fill"), value)


@traces("searchsorted")
def searchsorted(
    sorted_sequence: Any,
    self: Any,
    *,
    out_int32: bool = False,
    right: bool = False,
    side: str | None = None,
    sorter: None = None,
) -> Any:
    """It counts the entries that come first, and so reads them all for each value."""
    row, values = lift(sorted_sequence), lift(self)
    if sorter is not None or row.ndim not in (1, 2) or values.ndim not in (row.ndim, 2):
        unsupported("searchsorted takes vectors and matrices, and no sorter")
    entries = (row if row.ndim == 2 else Traced(graph.as_row(row.value)))[:, None]
    wanted = shaped(values.value, (values.value.cols, 1))
    # A NaN belongs at the end.
    is_later = entries > wanted if right or side == "right" else entries >= wanted
    counts = shaped((~is_later).sum(-1).value, values.inner)
    return counts.int() if out_int32 else counts
