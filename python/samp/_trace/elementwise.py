"""Operators, casts and math functions."""

import functools
import math
from collections.abc import Callable
from typing import Any

from samp._torch import CLAMP_PASSES_TIES
from samp._trace import dtypes, graph, modes
from samp._trace.dtypes import FLOATS, HALVES
from samp._trace.errors import unsupported, wrong
from samp._trace.shapes import broadcast, held_by
from samp._trace.traced import FUNCTIONS, Traced, lift, traces


def as_type(x: Traced, dtype: str) -> Traced:
    return x.like(dtypes.cast(x.value, dtype))


def result_type(*operands: Traced) -> str:
    """A number, and then a tensor of rank 0, counts only if it is of a higher category."""
    result = ""
    for rank in range(3):
        level = [
            each.value.dtype
            for each in operands
            if rank == (2 if each.is_number else 1 if each.ndim == 0 else 0)
        ]
        if level:
            dtype = functools.reduce(dtypes.promote, level)
            if not result or dtypes.category(dtype) > dtypes.category(result):
                result = dtype
    return result


def raw(op: str, *operands: Traced, dtype: str = "", predicate: str = "") -> Traced:
    alike = broadcast(*operands)
    values = [each.value for each in alike]
    return alike[0].like(graph.elementwise(op, *values, dtype=dtype, predicate=predicate))


def differentiated_as(x: Traced, formula: Traced) -> Traced:
    """For where the steps that compute x have another gradient than PyTorch gives the whole."""
    result = x.like(graph.differentiated_as(x.value, formula.value))
    result.is_number = x.is_number
    return result


def formula_of(*names: str, floats: bool = False) -> Callable[[Callable[..., Traced]], Any]:
    """The function gets operands of one type. Halves are computed in f32, and rounded once."""

    def decorate(function: Callable[..., Traced]) -> Any:
        @functools.wraps(function)
        def promoted(*given: Any, **named: Any) -> Traced:
            operands = [lift(each) for each in (*given, *named.values())]
            dtype = result_type(*operands)
            dtype = "f32" if floats and dtype not in FLOATS else dtype
            working = "f32" if dtype in HALVES else dtype
            broadcast(*operands)  # So that a message has the types as they were given.
            # A number keeps its precision beside a half, but an integer tensor does not.
            rounded = [each if each.is_number else as_type(each, dtype) for each in operands]
            result = as_type(function(*[as_type(each, working) for each in rounded]), dtype)
            result.is_number = all(each.is_number for each in operands)
            return result

        return traces(*names)(promoted)

    return decorate


def by_type(
    name: str, *operands: Traced, real: str = "", whole: str = "", flag: str = ""
) -> Traced:
    op = (flag, whole, real)[dtypes.category(operands[0].value.dtype)]
    if not op:
        wrong(f"{name} is not defined for {operands[0].dtype}; convert it with .to(dtype)")
    return raw(op, *operands)


def _binary(name: str, **ops: str) -> Any:
    ops = {kind: f"arith.{op}" for kind, op in ops.items()}
    return formula_of()(lambda x, other: by_type(name, x, other, **ops))


def _define_binary(*names: str, **ops: str) -> Any:
    return traces(*names)(_binary(names[0], **ops))


_add = _binary("addition", real="addf", whole="addi", flag="ori")
_sub = _binary("subtraction", real="subf", whole="subi")
_define_binary("mul", "multiply", real="mulf", whole="muli", flag="andi")
maximum = _define_binary("maximum", real="maximumf", whole="maxsi", flag="ori")
minimum = _define_binary("minimum", real="minimumf", whole="minsi", flag="andi")
_define_binary("fmax", real="maxnumf", whole="maxsi", flag="ori")
_define_binary("fmin", real="minnumf", whole="minsi", flag="andi")
_define_binary("bitwise_and", whole="andi", flag="andi")
_define_binary("bitwise_or", whole="ori", flag="ori")
_define_binary("bitwise_xor", whole="xori", flag="xori")
formula_of("copysign", floats=True)(lambda x, other: raw("math.copysign", x, other))


def _scaled(x: Any, other: Any, alpha: Any) -> Any:
    if alpha is None:
        return other
    dtype = result_type(lift(x), lift(other))
    if dtype == "bool":
        return lift(other) & as_type(lift(alpha), dtype)
    if dtypes.category(lift(alpha).value.dtype) > dtypes.category(dtype):
        wrong(f"alpha cannot be a float for {lift(x).dtype}; use .float()")
    return other * alpha


@traces("add")
def add(x: Any, other: Any, *, alpha: Any = None) -> Any:
    return _add(x, _scaled(x, other, alpha))


@traces("sub", "subtract")
def sub(x: Any, other: Any, *, alpha: Any = None) -> Any:
    return _sub(x, _scaled(x, other, alpha))


@formula_of("pow")
def power(x: Traced, exponent: Traced) -> Traced:
    count, is_float = exponent.value.number, x.value.dtype in FLOATS
    if exponent.ndim == 0 and count == 0.5:
        return raw("math.sqrt", x)
    if exponent.ndim == 0 and count in range(5 if is_float else 64):
        factors = [x] * int(count or 0) or [x.new_ones(x.shape)]
        return functools.reduce(lambda a, b: a * b, factors)
    if not is_float:
        unsupported("a power of integers needs a constant exponent from 0 to 63; use .float()")
    return raw("math.powf", x, exponent)


# Comparisons and logic


def _define_comparison(name: str, alias: str, real: str, whole: str) -> None:
    def compare(x: Any, other: Any) -> Traced:
        operands = lift(x), lift(other)
        dtype = result_type(*operands)
        if dtype == "bool":
            dtype = "i32"
        op, predicate = ("arith.cmpf", real) if dtype in FLOATS else ("arith.cmpi", whole)
        typed = [as_type(each, dtype) for each in operands]
        result = raw(op, *typed, dtype="bool", predicate=predicate)
        result.is_number = all(each.is_number for each in operands)
        return result

    traces(name, alias)(compare)


_define_comparison("eq", "eq", "oeq", "eq")
_define_comparison("ne", "not_equal", "une", "ne")
_define_comparison("lt", "less", "olt", "slt")
_define_comparison("le", "less_equal", "ole", "sle")
_define_comparison("gt", "greater", "ogt", "sgt")
_define_comparison("ge", "greater_equal", "oge", "sge")

traces("logical_and")(lambda x, other: lift(x).bool() & lift(other).bool())
traces("logical_or")(lambda x, other: lift(x).bool() | lift(other).bool())
traces("logical_xor")(lambda x, other: lift(x).bool() ^ lift(other).bool())
traces("logical_not")(lambda x: ~x.bool())
formula_of("bitwise_not")(lambda x: x ^ (True if x.value.dtype == "bool" else -1))


@traces("where")
def where(condition: Any, input: Any, other: Any) -> Traced:
    condition, first, second = lift(condition), lift(input), lift(other)
    if condition.value.dtype != "bool":
        wrong(f"expected a condition of bools, got {condition.dtype}; compare it, as in mask != 0")
    dtype = result_type(first, second)
    if modes.is_users():
        first, second = held_by(first, dtype), held_by(second, dtype)
    return raw("arith.select", condition, as_type(first, dtype), as_type(second, dtype))


@traces("masked_fill")
def masked_fill(x: Traced, mask: Any, value: Any) -> Traced:
    dtype = x.value.dtype
    return where(mask, as_type(held_by(lift(value), dtype), dtype), x)


@traces("fill")
def fill(x: Traced, value: Any) -> Any:
    dtype = x.value.dtype
    return as_type(held_by(lift(value), dtype), dtype).expand(x.shape)


traces("zero")(lambda x: x.new_zeros(x.shape))
traces("copy")(lambda x, src, non_blocking=False: as_type(lift(src), x.value.dtype))


@traces("clamp", "clip")
def clamp(x: Traced, min: Any = None, max: Any = None) -> Any:
    bounds = [lift(each) for each in (min, max) if each is not None]
    if not bounds:
        wrong("clamp needs min or max")
    dtype = result_type(x, *bounds)
    low, high = (held_by(each, dtype) if isinstance(each, Traced) else each for each in (min, max))
    result = x if result_type(x, bounds[0]) == dtype else as_type(x, dtype)
    result = result if low is None else maximum(result, low)
    result = result if high is None else minimum(result, high)
    if dtype not in FLOATS:
        return result
    x = as_type(x, dtype)
    low, high = (None if each is None else as_type(lift(each), dtype) for each in (low, high))
    if CLAMP_PASSES_TIES:
        return differentiated_as(result, _clamp_passing_ties(x, low, high))
    if all(each.is_number for each in bounds):
        is_inside = (True if low is None else x > low) & (True if high is None else x < high)
        return differentiated_as(result, where(is_inside, x, 0))
    if low is None or high is None:
        return result
    # Only between distinct bounds are ties shared, as by `maximum` and `minimum`.
    chosen = where((x > high) | (low > high), high, where(x < low, low, x))
    return differentiated_as(result, where((low < high) & (x == x), result, chosen))


def _clamp_passing_ties(x: Traced, low: Any, high: Any) -> Any:
    """At a tie x gets all of the gradient, and at a NaN nothing does."""
    is_inside, outside = x == x, x.new_zeros(())
    if low is not None:
        is_low = x < low if high is None else (x < low) & (low < high)
        is_inside, outside = x >= low, where(is_low, low, outside)
    if high is not None:
        is_high = x > high if low is None else (x > high) | (high < low)
        is_inside, outside = is_inside & (x <= high), where(is_high, high, outside)
    return where(is_inside, x, outside)


traces("clamp_min")(lambda x, min: clamp(x, min=min))
traces("clamp_max")(lambda x, max: clamp(x, max=max))
traces("relu")(lambda x: differentiated_as(maximum(x, 0), where(x <= 0, 0, x)))


# Math


def _define_math(name: str, op: str) -> None:
    formula_of(name, floats=True)(lambda x: raw(f"math.{op}", x))


def _define_rounding(name: str, op: str) -> None:
    formula_of(name)(lambda x: raw(f"math.{op}", x) if x.value.dtype in FLOATS else x)


def _define_test(name: str, of_integers: bool) -> None:
    def test(x: Traced) -> Any:
        if x.value.dtype in FLOATS:
            return raw(f"math.{name}", x, dtype="bool")
        return x.new_full(x.shape, of_integers, dtype=bool)

    traces(name)(test)


for _name in (
    "exp",
    "exp2",
    "expm1",
    "log",
    "log2",
    "log10",
    "log1p",
    "sqrt",
    "rsqrt",
    "tanh",
    "erf",
):
    _define_math(_name, _name)
for _name in "floor", "ceil", "trunc":
    _define_rounding(_name, _name)
_define_rounding("round", "roundeven")
for _name in "isnan", "isinf", "isfinite":
    _define_test(_name, _name == "isfinite")

traces("isposinf")(lambda x: x == math.inf)
traces("isneginf")(lambda x: x == -math.inf)
formula_of("neg", "negative")(
    lambda x: raw("arith.negf", x) if x.value.dtype in FLOATS else x.new_zeros(()) - x
)
formula_of("abs")(lambda x: by_type("abs", x, real="math.absf", whole="math.absi"))
_square = formula_of()(lambda x: x * x)
traces("square")(lambda x: _square(x.long() if x.value.dtype == "bool" else x))
traces("positive")(lambda x: x)
formula_of("sign")(lambda x: (x > 0).int() - (x < 0).int())
formula_of("reciprocal", floats=True)(lambda x: 1 / x)
formula_of("sigmoid", "expit", floats=True)(lambda x: 1 / (1 + (-x).exp()))
formula_of("log_sigmoid", "logsigmoid", floats=True)(lambda x: -(-x).softplus())
formula_of("entr", floats=True)(lambda x: where(x < 0, -math.inf, -x.xlogy(x)))


@formula_of("logaddexp", floats=True)
def _logaddexp(x: Traced, y: Traced) -> Any:
    gap = x - y
    excess = where(x == y, 0, -gap.abs()).exp().log1p()
    # Each one's share of the sum. The steps' own gradients would take several times the work.
    of_x, of_y = (detach((minimum(lead, 0) - excess).exp()) for lead in (gap, -gap))
    return differentiated_as(maximum(x, y) + excess, x * of_x + y * of_y)


@formula_of("lerp")
def lerp(x: Traced, end: Traced, weight: Traced) -> Any:
    """From the nearer end, so that both are exact."""
    return where(weight.abs() < 0.5, x + weight * (end - x), end - (end - x) * (1 - weight))


@traces("softplus")
def softplus(x: Traced, beta: float = 1, threshold: float = 20) -> Any:
    @formula_of(floats=True)
    def formula(x: Traced) -> Any:
        scaled = x if beta == 1 else x * beta
        smooth = maximum(scaled, 0) + (-scaled.abs()).exp().log1p()
        smooth = smooth if beta == 1 else smooth / beta
        # From 17 on, the two agree in f32.
        return smooth if threshold >= 17 else where(scaled > threshold, x, smooth)

    return formula(x)


@formula_of("xlogy", floats=True)
def xlogy(x: Traced, other: Traced) -> Traced:
    is_zero = (x == 0) & (other == other)
    product = x * other.log()
    return differentiated_as(where(is_zero, 0, product), where(is_zero & (other <= 0), 0, product))


_LARGEST = {"f32": (2 - 2**-23) * 2.0**127, "f16": 65504.0, "bf16": (2 - 2**-7) * 2.0**127}


@traces("nan_to_num")
def nan_to_num(x: Traced, nan: Any = 0.0, posinf: Any = None, neginf: Any = None) -> Any:
    if x.value.dtype not in FLOATS:
        return x.clone()
    largest = _LARGEST[x.value.dtype]
    result = masked_fill(x, x == math.inf, largest if posinf is None else posinf)
    result = masked_fill(result, x == -math.inf, -largest if neginf is None else neginf)
    return masked_fill(result, x.isnan(), 0.0 if nan is None else nan)


# Casts


@traces("to", "astype")
def to(
    x: Traced,
    *targets: Any,
    dtype: Any = None,
    device: Any = None,
    non_blocking: bool = False,
    copy: bool = False,
) -> Traced:
    """Devices mean nothing here."""
    if [type(each) for each in targets].count(bool) > 1:
        unsupported("to takes copy= by name")
    for each in filter(dtypes.is_type, targets):
        dtype = each.dtype if isinstance(each, Traced) else each
    return as_type(x, x.value.dtype if dtype is None else dtypes.named(dtype))


traces("type")(lambda x, dtype, non_blocking=False: to(x, dtype))
traces("type_as")(lambda x, other: to(x, other.dtype))
for _name, _dtype in {
    "float": "f32",
    "half": "f16",
    "bfloat16": "bf16",
    "int": "i32",
    "long": "i64",
    "bool": "bool",
}.items():
    FUNCTIONS[_name] = lambda x, *, _to=_dtype: as_type(x, _to)

traces("clone")(lambda x: x.like(x.value))
traces("contiguous")(lambda x: x)
traces("is_floating_point")(lambda x: x.value.dtype in FLOATS)


@traces("detach")
def detach(x: Traced) -> Traced:
    if x.value.dtype not in FLOATS or x.value.number is not None:
        return x
    result = x.like(graph.detached(x.value))
    result.is_number = x.is_number
    return result
