"""What looks at a whole row, or at each of its groups."""

import ctypes
import functools
import math
import operator
from collections.abc import Callable
from typing import Any, NamedTuple

from samp._torch import quantile_ranks_in_f32
from samp._trace import dtypes, graph
from samp._trace.dtypes import FLOATS
from samp._trace.elementwise import as_type, differentiated_as, maximum, minimum, where
from samp._trace.errors import unsupported, wrong
from samp._trace.shapes import (
    axis_of,
    columns,
    inner_axis,
    parts_along,
    shaped,
    swap_inner,
    unsqueeze,
)
from samp._trace.traced import Traced, traces

# An f32 holds so many bits of an integer exactly.
DIGIT_BITS = 24
# Past this a search is faster than a top-k.
_MOST_LISTED = 256


class Selection(NamedTuple):
    values: Any
    indices: Any


def _each(function: Callable[[Traced], Traced], result: Any) -> Any:
    return Selection(*map(function, result)) if isinstance(result, tuple) else function(result)


def along(x: Traced, dim: Any, name: str, function: Callable[[Traced], Any]) -> Any:
    """Applies to any dimension a function that works along the last, and keeps it."""
    if inner_axis(x, dim, name) == x.ndim - 1:
        return function(x)
    return _each(swap_inner, function(swap_inner(x)))


def _reduced(
    x: Traced, dim: Any, keepdim: bool, name: str, function: Callable[[Traced], Any]
) -> Any:
    """The function reduces the last dimension to one column."""
    axis = inner_axis(x, dim, name)
    result = function(x if axis == x.ndim - 1 else swap_inner(x))
    inner = [*x.inner[: axis - 1], *[1] * keepdim, *x.inner[axis:]]
    return _each(lambda each: shaped(each.value, inner), result)


def _shared_extreme(choose: Callable[[Traced, Traced], Any], parts: list[Traced]) -> Any:
    """Equal entries share the gradient."""
    best = functools.reduce(choose, parts)
    if len(parts) < 3:
        return best
    shares = [where(each == best, each, 0) for each in parts]
    count = functools.reduce(operator.add, [(each == best).float() for each in parts])
    return differentiated_as(best, functools.reduce(operator.add, shares) / count)


# To reduce a stack of floats is elementwise work on its parts. As groups it would be far slower.
_FOLDS: dict[str, Callable[[list[Traced]], Any]] = {
    "sum": lambda parts: functools.reduce(operator.add, parts),
    "mean": lambda parts: functools.reduce(operator.add, parts) / len(parts),
    "amax": functools.partial(_shared_extreme, maximum),
    "amin": functools.partial(_shared_extreme, minimum),
    "logsumexp": lambda parts: functools.reduce(lambda x, y: x.logaddexp(y), parts),
}
_MOST_FOLDED = 16


def _reduction(name: str) -> Callable[[Callable[[Traced], Any]], Any]:
    def decorate(function: Callable[[Traced], Any]) -> Any:
        def reduce(x: Traced, dim: Any = None, keepdim: bool = False, *, dtype: Any = None) -> Any:
            if dtype is not None:
                x = x.to(dtype)
                # It wraps around as a wider sum does when that is cut.
                if name == "sum" and x.value.dtype == "i32":
                    return _reduced(x, dim, keepdim, name, _raw_sum)
                return reduce(x, dim, keepdim).to(dtype)
            axis = inner_axis(x, dim, name)
            parts = parts_along(x, axis) if name in _FOLDS and x.value.dtype in FLOATS else None
            if parts and len(parts) <= _MOST_FOLDED:
                wide = [as_type(each, x.value.dtype).float() for each in parts]
                folded = as_type(_FOLDS[name](wide), x.value.dtype)
                return unsqueeze(folded, axis) if keepdim else folded
            return _reduced(x, dim, keepdim, name, function)

        traces(name)(reduce)
        return function

    return decorate


def _per_group(x: Traced, value: graph.Value) -> Traced:
    return shaped(value, (*x.inner[:-1], 1))


def _raw_sum(x: Traced) -> Traced:
    if x.groups == 1:
        return _per_group(x, graph.apply("sum", x=x.value))
    return _per_group(x, graph.apply("group_sum", x=x.value, groups=x.groups))


def _float_type(x: Traced) -> str:
    return x.value.dtype if x.value.dtype in FLOATS else "f32"


@_reduction("sum")
def _sum(x: Traced) -> Traced:
    if x.value.dtype == "bool":
        return as_type(_raw_sum(x.int()), "i64")
    return as_type(_raw_sum(x), x.value.dtype) if x.value.dtype in FLOATS else _raw_sum(x.long())


_reduction("nansum")(lambda x: _sum(where(x.isnan(), x.new_zeros(()), x)))
_reduction("mean")(lambda x: as_type(_raw_sum(x.float()) / x.inner[-1], _float_type(x)))
_reduction("nanmean")(
    lambda x: as_type(x.float().nansum(-1, True) / _sum(~x.isnan()), _float_type(x))
)
_reduction("count_nonzero")(lambda x: _sum(x.bool()))
_reduction("any")(lambda x: _raw_sum(x.bool().int()) != 0)
_reduction("all")(lambda x: _raw_sum((~x.bool()).int()) == 0)


@_reduction("prod")
def _product(x: Traced) -> Any:
    return x.all(-1, True).long() if x.value.dtype == "bool" else x.cumprod(-1)[..., -1:]


def _variance(x: Traced, dim: Any, correction: Any, keepdim: bool) -> Any:
    count, wide = x.shape[axis_of(x, dim)], x.float()
    squares = (wide - wide.mean(dim, keepdim=True)).square().sum(dim, keepdim)
    return squares / max(count - correction, 0)


def _deviation(*given: Any) -> Any:
    variance = _variance(*given)
    deviation = variance.sqrt()
    return differentiated_as(deviation, where(variance == 0, 0, deviation))


def _define_spread(name: str, formula: Callable[..., Traced]) -> None:
    @traces(name)
    def spread(
        x: Traced,
        dim: Any = None,
        unbiased: bool = True,
        keepdim: bool = False,
        *,
        correction: Any = None,
    ) -> Any:
        inner_axis(x, dim, name)
        correction = int(unbiased) if correction is None else correction
        return as_type(formula(x, dim, correction, keepdim), _float_type(x))

    @traces(f"{name}_mean")
    def with_mean(
        x: Traced,
        dim: Any = None,
        unbiased: bool = True,
        keepdim: bool = False,
        *,
        correction: Any = None,
    ) -> Any:
        return spread(x, dim, unbiased, keepdim, correction=correction), x.mean(dim, keepdim)


_define_spread("var", _variance)
_define_spread("std", _deviation)


def _define_running(name: str) -> None:
    def within(x: Traced) -> Traced:
        dtype = x.value.dtype
        terms = x if dtype in FLOATS else x.int() if dtype == "bool" else x.long()
        op, groups = (name, {}) if x.groups == 1 else (f"group_{name}", {"groups": x.groups})
        result = x.like(graph.apply(op, x=terms.value, **groups))
        return as_type(result, dtype if dtype in FLOATS else "i64")

    def running(x: Traced, dim: int, *, dtype: Any = None) -> Any:
        if dtype is not None:
            return running(x.to(dtype), dim).to(dtype)
        return along(x, dim, name, within)

    traces(name)(running)


_define_running("cumsum")
_define_running("cumprod")


def select(x: Traced, k: int, largest: bool = True) -> Selection:
    attributes = {"k": k, "largest": bool(largest)}
    op, groups = ("topk", {}) if x.groups == 1 else ("group_topk", {"groups": x.groups})
    results = graph.apply_all(op, [("x", x.value)], attributes | groups, "i32")
    values, indices = [shaped(each, (*x.inner[:-1], k)) for each in results]
    return Selection(values, indices.long())


def _amax(x: Traced) -> Any:
    """The first of equal entries gets all of the gradient."""
    dtype = x.value.dtype
    if dtype == "bool":
        return _amax(x.float()).bool()
    if dtype in FLOATS:
        if x.groups > 1:
            return select(x, 1).values
        return _per_group(x, graph.apply("max", x=x.value))
    # Digit by digit, among the entries that have the best digits so far.
    shift = dtypes.BITS[dtype] - DIGIT_BITS
    best = as_type(_amax((x >> shift).float()), dtype)
    while shift > 0:
        bits = min(shift, DIGIT_BITS)
        digits = where(x >> shift == best, x >> (shift - bits) & (2**bits - 1), -1)
        best, shift = best << bits | as_type(_amax(digits.float()), dtype), shift - bits
    return best


def reversed_order(x: Traced) -> Any:
    """The order is the opposite, and twice is no change."""
    return -x if x.value.dtype in FLOATS else ~x


@_reduction("argmax")
def _argmax(x: Traced) -> Any:
    if x.value.dtype not in FLOATS:
        x = (x if x.value.dtype == "bool" else x == _amax(x)).float()
    if x.groups > 1:
        return select(x, 1).indices
    return _per_group(x, graph.apply("argmax", x=x.value))


@_reduction("amax")
def _shared_amax(x: Traced) -> Any:
    """Equal entries share the gradient."""
    best = _amax(x)
    if x.value.dtype not in FLOATS:
        return best
    # The backward may compute x with other roundings, so the best is also known by its column.
    is_best = (x == best) | (columns(x.inner[-1]) == _argmax(x).int())
    mean = _raw_sum(where(is_best, x, 0)) / _raw_sum(is_best.float())
    return differentiated_as(best, as_type(mean, x.value.dtype))


_reduction("amin")(lambda x: reversed_order(_shared_amax(reversed_order(x))))
_reduction("argmin")(lambda x: _argmax(reversed_order(x)))


def _define_extreme(name: str, of_two: Any, ordered: Callable[[Traced], Traced]) -> None:
    def extreme(x: Traced, dim: Any = None, keepdim: bool = False) -> Any:
        if isinstance(dim, Traced) and not dim.is_number:
            return of_two(x, dim)
        return Selection(
            _reduced(x, dim, keepdim, name, lambda each: ordered(_amax(ordered(each)))),
            _reduced(x, dim, keepdim, name, lambda each: _argmax(ordered(each))),
        )

    traces(name)(extreme)


_define_extreme("max", maximum, lambda x: x)
_define_extreme("min", minimum, reversed_order)


def _log_sum(x: Traced) -> Any:
    """In f32."""
    if x.groups == 1:
        return _per_group(x, graph.apply("logsumexp", x=as_type(x, _float_type(x)).value))
    x = x.float()
    best = _amax(x)
    shift = where(best.isinf(), 0, best)
    return shift + _raw_sum((x - shift).exp()).log()


_reduction("logsumexp")(lambda x: as_type(_log_sum(x), _float_type(x)))


def _log_softmax(x: Traced) -> Any:
    """In f32."""
    if x.value.cols == 0:
        return x.float()
    if x.groups == 1:
        return x.like(graph.apply("log_softmax", x=x.value))
    shifted = x.float() - _amax(x)
    return shifted - _raw_sum(shifted.exp()).log()


def _define_softmax(name: str, finish: Callable[[Traced], Traced]) -> None:
    def softmax(x: Traced, dim: Any = None, dtype: Any = None, _stacklevel: int = 0) -> Any:
        x = x if dtype is None else x.to(dtype)
        if x.value.dtype not in FLOATS:
            wrong(f"{name} needs floats, got {x.dtype}; use .float()")
        return as_type(finish(along(x, dim, name, _log_softmax)), x.value.dtype)

    traces(name)(softmax)


_define_softmax("log_softmax", lambda x: x)
_define_softmax("softmax", lambda x: x.exp())


@traces("kthvalue")
def kthvalue(x: Traced, k: int, dim: int = -1, keepdim: bool = False) -> Any:
    count = x.shape[inner_axis(x, dim, "kthvalue")]
    if not 1 <= k <= count:
        wrong(f"kthvalue: expected k from 1 to {count}, got {k}")

    return _reduced(x, dim, keepdim, "kthvalue", functools.partial(_kth, k=k))


def _kth(x: Traced, k: int) -> Any:
    from_top = x.inner[-1] - k + 1
    if min(k, from_top) > _MOST_LISTED:
        # The compiler searches for one entry of a sort.
        return _each(lambda each: each[..., k - 1 : k], x.sort(-1))
    best = x.topk(k, largest=False) if k < from_top else x.topk(from_top)
    return _each(lambda each: each[..., -1:], best)


@traces("median")
def median(x: Traced, dim: Any = None, keepdim: bool = False) -> Any:
    def lower_or_nan(x: Traced) -> Any:
        if x.inner[-1] == 0:
            wrong(f"median: {x} has no entries")
        middle = _kth(x, (x.inner[-1] + 1) // 2)
        if x.value.dtype not in FLOATS:
            return middle
        best = x.max(-1, True)
        pairs = zip(best, middle, strict=True)
        return Selection(*[where(best.values.isnan(), *each) for each in pairs])

    return _reduced(x, dim, keepdim, "median", lower_or_nan)


@traces("quantile")
def quantile(
    x: Traced, q: Any, dim: Any = None, keepdim: bool = False, *, interpolation: str = "linear"
) -> Any:
    if isinstance(q, Traced):
        unsupported("quantile needs q as a Python number; make it a keyword-only parameter")
    last = x.shape[inner_axis(x, dim, "quantile")] - 1
    if x.value.dtype != "f32" or last < 0 or not 0 <= q <= 1:
        wrong(f"quantile: expected some entries of float32 and q from 0 to 1, got {x} and {q}")
    rank = ctypes.c_float(q).value * last
    if quantile_ranks_in_f32():
        rank = ctypes.c_float(rank).value
    low, high = math.floor(rank), math.ceil(rank)
    ends = {"linear": (low, high), "midpoint": (low, high), "nearest": (round(rank),) * 2}
    ends |= {"lower": (low, low), "higher": (high, high)}
    if interpolation not in ends:
        wrong(f"quantile: expected an interpolation of {', '.join(ends)}, got {interpolation!r}")

    def between(x: Traced) -> Any:
        below, above = (_kth(x, each + 1).values for each in ends[interpolation])
        share = 0.5 if interpolation == "midpoint" else rank - low
        best = _amax(x)
        is_mixed = interpolation in ("linear", "midpoint")
        return where(best.isnan(), best, below.lerp(above, share) if is_mixed else below)

    return _reduced(x, dim, keepdim, "quantile", between)
