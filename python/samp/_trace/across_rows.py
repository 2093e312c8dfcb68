"""Reductions of a whole tensor to one number. Kernels reduce each row, and `_staged` the rest."""

from collections.abc import Sequence
from typing import Any

from samp._trace import modes
from samp._trace.batches import Leading
from samp._trace.errors import unsupported, wrong
from samp._trace.graph import Node
from samp._trace.host import Formula
from samp._trace.numbers import Number
from samp._trace.sizes import Dynamic, Size
from samp._trace.stand_ins import NumberStandIn, TensorStandIn, call_op, plain
from samp._trace.traced import Traced, composes, from_host


def _takes_all(x: Any, dim: Any, options: dict[str, Any]) -> bool:
    if type(x) is not TensorStandIn or options.get("keepdim") or x._is_unsigned:
        return False
    if dim is None:
        return True
    dims = dim if isinstance(dim, (tuple, list)) else [dim]
    rank = max(x.ndim, 1)
    if not all(type(each) is int and -rank <= each < rank for each in dims):
        return False
    return sorted(each % rank for each in dims) == list(range(rank))


def _across(name: str, x: Any, **options: Any) -> Any:
    """`name` is a method of both a row and PyTorch's vectors, and may be applied in two steps."""

    def reduced(_: Any, whole: Traced) -> tuple[list[Traced], bool]:
        vector = whole if whole.value.rank == 1 else getattr(Traced(whole.value), name)(-1)
        if vector.value.rows is None:
            return [Traced(vector.value, 0)], False
        dtype = "i64" if name == "sum" and not whole.is_floating_point() else vector.value.dtype
        node = Node("across", name, [vector.value], attributes=options)
        return [Traced(node.result(dtype, 1, None), 0)], False

    return call_op(reduced, x)[0]


def _define_sum(name: str) -> None:
    @composes(name)
    def total(x: Any, dim: Any = None, *rest: Any, dtype: Any = None, **options: Any) -> Any:
        if any(rest) or not _takes_all(x, dim, options):
            return NotImplemented
        is_widened = name == "sum" and dtype is None and modes.is_autocasting()
        x = x if dtype is None else x.to(dtype)
        if x.is_floating_point():
            # Halves are rounded once.
            result = _across(name, x.float())
            return result if is_widened else result.to(x.dtype)
        if name == "mean":
            wrong(f"mean needs floats, got {x.dtype}; use .float()")
        return _across(name, x.long()) if dtype is None else _across(name, x.long()).to(dtype)


def _define_choice(name: str, method: str) -> None:
    @composes(name)
    def choice(x: Any, dim: Any = None, *rest: Any, **options: Any) -> Any:
        # With a dimension, `max` and `min` also give an index.
        has_index = dim is not None and name in ("max", "min")
        if (
            has_index
            or any(rest)
            or options.keys() - {"keepdim"}
            or not _takes_all(x, dim, options)
        ):
            return NotImplemented
        return _across(method, x.bool() if name in ("any", "all") else x)


def _define_spread(name: str) -> None:
    @composes(name)
    def spread(x: Any, dim: Any = None, *rest: Any, **options: Any) -> Any:
        if rest or not _takes_all(x, dim, options) or plain(x).ndim != 1:
            return NotImplemented
        if not x.is_floating_point():
            wrong(f"{name} needs floats, got {x.dtype}; use .float()")
        correction = options.get("correction", int(options.get("unbiased", True)))
        return _across(name, x, correction=correction)


for _name in "sum", "mean":
    _define_sum(_name)
for _name in "amax", "amin", "any", "all", "max", "min":
    _define_choice(_name, f"a{_name}" if _name in ("max", "min") else _name)
for _name in "std", "var":
    _define_spread(_name)


# Row counts, by which a total is divided


def size_of_axes(tensor: Any, first: int, end: int) -> Any:
    size = 1
    for each in tensor.shape[first:end]:
        size = size * each
    return size


def count_of(rows: Size, axes: Sequence[int] | None = None) -> Formula | None:
    """How a call finds it, or else the product of these `axes` of a batch."""
    # Only an argument of the batch itself has its axes.
    rows = rows if rows.span > 1 else rows.root
    if (source := rows.source) is None or source[1] > 0 or (axes and rows.span == 1):
        return None
    first, end = (0, rows.span) if axes is None else (min(axes), max(axes) + 1)
    return Formula("rows", int, size_of_axes, Formula("", int, None, source[0]), first, end)


def _as_number(size: Any) -> Any:
    if not isinstance(size, Dynamic):
        return size
    formula = None
    if isinstance(size, Size):
        formula = count_of(size)
    elif isinstance(size, Leading) and max(size.axes) - min(size.axes) < len(size.axes):
        formula = count_of(size.rows, sorted(size.axes))
    if formula is None:
        unsupported("no argument's shape gives this row count; pass it as an argument")
    return NumberStandIn(Number(formula, from_host(formula)))


@composes("div", "true_divide")
def divide(x: Any, other: Any, **options: Any) -> Any:
    if type(x) is TensorStandIn and x.ndim == 0 and isinstance(other, Dynamic):
        return x.div(_as_number(other), **options)
    return NotImplemented


@composes("numel")
def numel(x: Any) -> Any:
    content = plain(x)
    count = content.value.cols
    return count if content.value.rows is None else _as_number(content.shape[0]) * count
