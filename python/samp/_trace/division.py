"""Quotients, remainders and shifts, in which a kernel's own ops differ from PyTorch's."""

import ctypes
import math
from typing import Any

from samp._trace import dtypes
from samp._trace.dtypes import FLOATS, HALVES
from samp._trace.elementwise import (
    as_type,
    by_type,
    differentiated_as,
    formula_of,
    raw,
    result_type,
    where,
)
from samp._trace.errors import wrong
from samp._trace.graph import Value
from samp._trace.traced import Traced, lift, traces


def _bound_of(x: Value) -> float:
    """A number that the integers of x cannot pass, if none can be negative."""
    node = x.node
    if x.number is not None:
        return x.number if x.number >= 0 else math.inf
    if node.kind == "arange" and x.rows is not None:
        return (x.rows.static() or math.inf) - 1
    if node.name == "arith.andi":
        return min(map(_bound_of, node.operands))
    if node.name in ("per_row", "per_column", "arith.extsi", "arith.trunci"):
        return _bound_of(node.operands[0])
    return math.inf


def _define_shift(side: str, op: str) -> None:
    @formula_of(f"bitwise_{side}_shift", f"{side}_shift")
    def shift(x: Traced, other: Traced) -> Traced:
        shifted = by_type("a shift", x, other, whole=op)
        bits = dtypes.BITS[x.value.dtype]
        if _bound_of(other.value) < bits:
            return shifted
        # The kernel's shift takes its amount modulo the width.
        return where(
            (other >= 0) & (other < bits), shifted, x >> bits - 1 if side == "right" else 0
        )


_define_shift("left", "arith.shli")
_define_shift("right", "arith.shrsi")

# A quotient of so many bits is exact in f32. That of any two f32 has at most 13 such digits.
_DIGIT = 2.0**23
_MOST_DIGITS = 13


def _exact_rest(x: Traced, y: Traced) -> Traced:
    """x less a multiple of y, and smaller than y. It is long division, so nothing rounds."""
    divisors = [y]
    while len(divisors) < _MOST_DIGITS:
        known = divisors[-1].value.number
        if known is None:
            divisors.append(divisors[-1] * _DIGIT)
        elif 0 < abs(larger := ctypes.c_float(known).value * _DIGIT) < 2.0**128:
            divisors.append(lift(larger))
        else:
            break
    for each in reversed(divisors):
        digit = (x / each).trunc()
        x = where(digit == 0, x, raw("math.fma", -digit, each, x))
    return x


def _are_natural(*operands: Traced) -> bool:
    """Then truncating is flooring, which saves most of the ops of a formula on columns."""
    return all(v.value.dtype in dtypes.BITS and _bound_of(v.value) < 2**31 for v in operands)


def _has_other_sign(rest: Traced, y: Traced) -> Any:
    return (rest != 0) & ((rest < 0) != (y < 0)) & (rest == rest)


@formula_of("floor_divide")
def _floor_divide(x: Traced, other: Traced) -> Traced:
    if x.value.dtype not in FLOATS:
        quotient = by_type("division", x, other, whole="arith.divsi")
        if _are_natural(x, other):
            return quotient
        return where(_has_other_sign(raw("arith.remsi", x, other), other), quotient - 1, quotient)
    # The quotient may have been rounded up to a whole number. The exact remainder shows it.
    quotient = raw("math.floor", x / other)
    rest = where(quotient == 0, x, raw("math.fma", -quotient, other, x))
    floored = where(_has_other_sign(rest, other), quotient - 1, quotient)
    return where(x.isinf() & (other != 0), math.nan, floored)


@formula_of()
def _remainder(x: Traced, y: Traced) -> Traced:
    """It has the sign of y."""
    is_float = x.value.dtype in FLOATS
    rest = _exact_rest(x, y) if is_float else by_type("remainder", x, y, whole="arith.remsi")
    if _are_natural(x, y):
        return rest
    result = where(_has_other_sign(rest, y), rest + y, rest)
    return differentiated_as(result, x - (x // y).detach() * y) if is_float else result


@traces("remainder")
def remainder(x: Any, other: Any) -> Any:
    """Here alone a number is rounded to a half, which a large quotient would show."""
    operands = lift(x), lift(other)
    dtype = result_type(*operands)
    return _remainder(*[as_type(each, dtype) if dtype in HALVES else each for each in operands])


_true_divide = formula_of("true_divide", floats=True)(lambda x, other: raw("arith.divf", x, other))
_quotient = formula_of()(lambda x, other: by_type("division", x, other, whole="arith.divsi"))


def _truncating_divide(x: Any, other: Any) -> Any:
    is_float = result_type(lift(x), lift(other)) in FLOATS
    return _true_divide(x, other).trunc() if is_float else _quotient(x, other)


@traces("div", "divide")
def div(x: Any, other: Any, *, rounding_mode: str | None = None) -> Any:
    ways = {None: _true_divide, "floor": _floor_divide, "trunc": _truncating_divide}
    if rounding_mode not in ways:
        wrong(f"div: expected the rounding_mode None, 'floor' or 'trunc', got {rounding_mode!r}")
    return ways[rounding_mode](x, other)
