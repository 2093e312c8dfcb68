"""Reductions to one number, or over time. Kernels reduce each row, and `_staged` the rest."""

import functools
from typing import Any

from samp._trace import modes, sequences
from samp._trace.batches import Leading
from samp._trace.errors import unsupported, wrong
from samp._trace.graph import Node
from samp._trace.numbers import Number
from samp._trace.sizes import Dynamic, Size, count_of
from samp._trace.stand_ins import NumberStandIn, TensorStandIn, call_op, plain
from samp._trace.traced import Traced, composes, from_host, public_type


def _takes_all(x: Any, dim: Any) -> bool:
    if type(x) is not TensorStandIn or x._is_unsigned:
        return False
    if dim is None:
        return True
    dims = dim if isinstance(dim, (tuple, list)) else [dim]
    rank = max(x.ndim, 1)
    if not all(type(each) is int and -rank <= each < rank for each in dims):
        return False
    return sorted(each % rank for each in dims) == list(range(rank))


def _takes_time(x: Any, dim: Any) -> bool:
    if type(x) is not TensorStandIn or x._is_unsigned or not x._span == x.ndim == 2:
        return False
    dims = list(dim) if isinstance(dim, (tuple, list)) else [dim]
    return len(dims) == 1 and type(dims[0]) is int and dims[0] in (1, -1)


def _reduction_for(x: Any, dim: Any, rest: Any, options: dict[str, Any]) -> Any:
    """It takes a name and a tensor like `x`. None if the call stays within each row."""
    if options.keys() - {"keepdim"} or len(rest) > 1:
        return None
    keeps = bool(options.get("keepdim") or any(rest))
    if _takes_time(x, dim):
        return functools.partial(_over_time, keeps)
    return _across if not keeps and _takes_all(x, dim) else None


def _type_of(name: str, x: Traced) -> str:
    return "i64" if name == "sum" and not x.is_floating_point() else x.value.dtype


def _over_time(keeps_axis: bool, name: str, x: Any) -> Any:
    def reduced(_: Any, vector: Traced) -> tuple[list[Traced], bool]:
        return [Traced(sequences.over_time(name, vector.value, _type_of(name, vector)))], False

    [result] = call_op(reduced, x)
    return result[:, None] if keeps_axis else result


def _across(name: str, x: Any, **options: Any) -> Any:
    """`name` is a method of both a row and PyTorch's vectors, and may be applied in two steps."""

    def reduced(_: Any, whole: Traced) -> tuple[list[Traced], bool]:
        vector = whole if whole.value.rank == 1 else getattr(Traced(whole.value), name)(-1)
        if vector.value.rows is None:
            return [Traced(vector.value, 0)], False
        node = Node("across", name, [vector.value], attributes=options)
        return [Traced(node.result(_type_of(name, vector), 1, None), 0)], False

    return call_op(reduced, x)[0]


def _define_sum(name: str) -> None:
    @composes(name)
    def total(x: Any, dim: Any = None, *rest: Any, dtype: Any = None, **options: Any) -> Any:
        if (reduce := _reduction_for(x, dim, rest, options)) is None:
            return NotImplemented
        is_widened = name == "sum" and dtype is None and modes.is_autocasting()
        x = x if dtype is None else x.to(dtype)
        if x.is_floating_point():
            # Halves are rounded once.
            result = reduce(name, x.float())
            return result if is_widened else result.to(x.dtype)
        if name == "mean":
            wrong(f"mean needs floats, got {x.dtype}; use .float()")
        return reduce(name, x.long()).to(dtype or public_type("int64"))


def _define_choice(name: str, method: str) -> None:
    @composes(name)
    def choice(x: Any, dim: Any = None, *rest: Any, **options: Any) -> Any:
        # With a dimension, `max` and `min` also give an index.
        has_index = dim is not None and name in ("max", "min")
        if has_index or (reduce := _reduction_for(x, dim, rest, options)) is None:
            return NotImplemented
        return reduce(method, x.bool() if name in ("any", "all") else x)


def _define_spread(name: str) -> None:
    @composes(name)
    def spread(x: Any, dim: Any = None, *rest: Any, **options: Any) -> Any:
        if rest or options.get("keepdim") or not _takes_all(x, dim) or plain(x).ndim != 1:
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
