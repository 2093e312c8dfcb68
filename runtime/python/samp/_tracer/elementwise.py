"""Operators, casts and math functions."""

import functools
import math
from collections.abc import Callable
from typing import Any

from samp._tracer import dtypes, graph
from samp._tracer.dtypes import FLOATS, HALVES
from samp._tracer.errors import unsupported, wrong
from samp._tracer.shapes import broadcast
from samp._tracer.traced import FUNCTIONS, Traced, lift, traces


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


def _raw(op: str, *operands: Traced, dtype: str = "", predicate: str = "") -> Traced:
    alike = broadcast(*operands)
    values = [each.value for each in alike]
    return alike[0].like(graph.elementwise(op, *values, dtype=dtype, predicate=predicate))


def _formula(*names: str, floats: bool = False) -> Callable[[Callable[..., Traced]], Any]:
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


def _by_type(
    name: str, *operands: Traced, real: str = "", whole: str = "", flag: str = ""
) -> Traced:
    op = (flag, whole, real)[dtypes.category(operands[0].value.dtype)]
    if not op:
        wrong(f"{name} is not defined for {operands[0].dtype}; convert it with .to(dtype)")
    return _raw(op, *operands)


def _define_binary(*names: str, **ops: str) -> Any:
    ops = {kind: f"arith.{op}" for kind, op in ops.items()}
    return _formula(*names)(lambda x, other: _by_type(names[0], x, other, **ops))


_add = _define_binary("_add", real="addf", whole="addi", flag="ori")
_sub = _define_binary("subtraction", real="subf", whole="subi")
_define_binary("mul", "multiply", real="mulf", whole="muli", flag="andi")
maximum = _define_binary("maximum", real="maximumf", whole="maxsi", flag="ori")
minimum = _define_binary("minimum", real="minimumf", whole="minsi", flag="andi")
_define_binary("fmax", real="maxnumf", whole="maxsi", flag="ori")
_define_binary("fmin", real="minnumf", whole="minsi", flag="andi")
_define_binary("bitwise_and", whole="andi", flag="andi")
_define_binary("bitwise_or", whole="ori", flag="ori")
_define_binary("bitwise_xor", whole="xori", flag="xori")
_define_binary("bitwise_left_shift", "left_shift", whole="shli")
_define_binary("bitwise_right_shift", "right_shift", whole="shrsi")
_formula("copysign", floats=True)(lambda x, other: _raw("math.copysign", x, other))
_true_divide = _formula("true_divide", floats=True)(lambda x, other: _raw("arith.divf", x, other))


@traces("add")
def add(x: Any, other: Any, *, alpha: Any = None) -> Any:
    return _add(x, other if alpha is None else other * alpha)


@traces("sub", "subtract")
def sub(x: Any, other: Any, *, alpha: Any = None) -> Any:
    return _sub(x, other if alpha is None else other * alpha)


def _floored(x: Traced, y: Traced) -> tuple[Traced, Traced]:
    """The quotient and the remainder, which has the sign of the divisor."""
    if x.value.dtype in FLOATS:
        # The quotient may have been rounded up to a whole number. The exact remainder shows it.
        quotient = _raw("math.floor", x / y)
        rest = where(quotient == 0, x, _raw("math.fma", -quotient, y, x))
    else:
        quotient = _by_type("division", x, y, whole="arith.divsi")
        rest = _raw("arith.remsi", x, y)
    is_over = (rest != 0) & ((rest < 0) != (y < 0)) & (rest == rest)
    return where(is_over, quotient - 1, quotient), where(is_over, rest + y, rest)


_floor_divide = _formula("floor_divide")(lambda x, other: _floored(x, other)[0])
_formula("remainder")(lambda x, other: _floored(x, other)[1])


@_formula()
def _truncating_divide(x: Traced, y: Traced) -> Traced:
    if x.value.dtype in FLOATS:
        return _raw("math.trunc", x / y)
    return _by_type("division", x, y, whole="arith.divsi")


@traces("div", "divide")
def div(x: Any, other: Any, *, rounding_mode: str | None = None) -> Any:
    ways = {None: _true_divide, "floor": _floor_divide, "trunc": _truncating_divide}
    if rounding_mode not in ways:
        wrong(f"div: expected the rounding_mode None, 'floor' or 'trunc', got {rounding_mode!r}")
    return ways[rounding_mode](x, other)


@_formula("pow")
def power(x: Traced, exponent: Traced) -> Traced:
    count, is_float = exponent.value.number, x.value.dtype in FLOATS
    if count == 0.5:
        return _raw("math.sqrt", x)
    if exponent.ndim == 0 and count in range(5 if is_float else 64):
        factors = [x] * int(count or 0) or [x.new_ones(x.shape)]
        return functools.reduce(lambda a, b: a * b, factors)
    if not is_float:
        unsupported("a power of integers needs a constant exponent from 0 to 63; use .float()")
    return _raw("math.powf", x, exponent)


# Comparisons and logic


def _define_comparison(name: str, alias: str, real: str, whole: str) -> None:
    def compare(x: Any, other: Any) -> Traced:
        operands = lift(x), lift(other)
        dtype = result_type(*operands)
        if dtype == "bool":
            dtype = "i32"
        for each in operands:
            number = each.value.number
            if (
                dtype == "i32"
                and each.is_number
                and (number is None or not dtypes.fits(number, dtype))
            ):
                dtype = "i64"
        op, predicate = ("arith.cmpf", real) if dtype in FLOATS else ("arith.cmpi", whole)
        typed = [as_type(each, dtype) for each in operands]
        result = _raw(op, *typed, dtype="bool", predicate=predicate)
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
_formula("bitwise_not")(lambda x: x ^ (True if x.value.dtype == "bool" else -1))


@traces("where")
def where(condition: Any, input: Any, other: Any) -> Traced:
    condition, first, second = lift(condition), lift(input), lift(other)
    if condition.value.dtype != "bool":
        wrong(f"expected a condition of bools, got {condition.dtype}; compare it, as in mask != 0")
    dtype = result_type(first, second)
    return _raw("arith.select", condition, as_type(first, dtype), as_type(second, dtype))


traces("where_else")(lambda x, condition, other: where(condition, x, other))


@traces("masked_fill")
def masked_fill(x: Traced, mask: Any, value: Any) -> Traced:
    return where(mask, as_type(lift(value), x.value.dtype), x)


traces("fill")(lambda x, value: x.new_full(x.shape, value))
traces("zero")(lambda x: x.new_zeros(x.shape))
traces("copy")(lambda x, src: as_type(lift(src), x.value.dtype))


def _with_tie(result: Traced, share: float) -> Traced:
    """Notes the first operand's share of the gradient of a maximum or minimum of equals."""
    node = result.value.node
    if result.value.dtype in HALVES:
        node = node.operands[0].node
    node.attributes["tie"] = share
    return result


@traces("clamp", "clip")
def clamp(x: Traced, min: Any = None, max: Any = None) -> Any:
    x = x.clone() if min is None else _with_tie(maximum(x, min), 1.0)
    return x if max is None else _with_tie(minimum(x, max), 1.0)


traces("clamp_min")(lambda x, min: clamp(x, min=min))
traces("clamp_max")(lambda x, max: clamp(x, max=max))


@traces("relu")
def relu(x: Traced, inplace: bool = False) -> Traced:
    result = _with_tie(maximum(x, 0), 0.0)
    return x.overwrite(result) if inplace else result


# Math


def _define_math(name: str, op: str) -> None:
    _formula(name, floats=True)(lambda x: _raw(f"math.{op}", x))


def _define_rounding(name: str, op: str) -> None:
    _formula(name)(lambda x: _raw(f"math.{op}", x) if x.value.dtype in FLOATS else x)


def _define_test(name: str, of_integers: bool) -> None:
    def test(x: Traced) -> Any:
        if x.value.dtype in FLOATS:
            return _raw(f"math.{name}", x, dtype="bool")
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
_formula("neg", "negative")(
    lambda x: _raw("arith.negf", x) if x.value.dtype in FLOATS else x.new_zeros(()) - x
)
_formula("abs")(lambda x: _by_type("abs", x, real="math.absf", whole="math.absi"))
_formula("square")(lambda x: x * x)
_formula("sign")(lambda x: (x > 0).int() - (x < 0).int())
_formula("reciprocal", floats=True)(lambda x: 1 / x)
_formula("sigmoid", "expit", floats=True)(lambda x: 1 / (1 + (-x).exp()))
_formula("softplus", floats=True)(lambda x: maximum(x, 0) + (-x.abs()).exp().log1p())
_formula("log_sigmoid", "logsigmoid", floats=True)(lambda x: -(-x).softplus())
_formula("entr", floats=True)(lambda x: where(x < 0, -math.inf, -x.xlogy(x)))
_formula("xlogy", floats=True)(lambda x, y: where((x == 0) & (y == y), 0, x * y.log()))
_formula("logaddexp", floats=True)(
    lambda x, y: maximum(x, y) + where(x == y, 0, -(x - y).abs()).exp().log1p()
)

_LARGEST = {"f32": (2 - 2**-23) * 2.0**127, "f16": 65504.0, "bf16": (2 - 2**-7) * 2.0**127}


@traces("nan_to_num")
def nan_to_num(x: Traced, nan: Any = 0.0, posinf: Any = None, neginf: Any = None) -> Any:
    if x.value.dtype not in FLOATS:
        return x.clone()
    largest = _LARGEST[x.value.dtype]
    result = masked_fill(x, x == math.inf, largest if posinf is None else posinf)
    result = masked_fill(result, x == -math.inf, -largest if neginf is None else neginf)
    return masked_fill(result, x.isnan(), nan)


# Casts


@traces("to", "type", "astype", "type_as")
def to(x: Traced, *targets: Any, dtype: Any = None, **_: Any) -> Traced:
    """Devices mean nothing here."""
    for each in targets:
        is_device = type(each).__name__ == "device" or str(each).startswith(("cuda", "cpu"))
        if each is not None and not is_device and not isinstance(each, bool):
            dtype = each.dtype if isinstance(each, Traced) else each
    return as_type(x, x.value.dtype if dtype is None else dtypes.named(dtype))


for _name, _dtype in {
    "float": "f32",
    "half": "f16",
    "bfloat16": "bf16",
    "int": "i32",
    "long": "i64",
    "bool": "bool",
}.items():
    FUNCTIONS[_name] = functools.partial(as_type, dtype=_dtype)

traces("clone")(lambda x: x.like(x.value))
traces("contiguous")(lambda x: x)
traces("is_floating_point")(lambda x: x.value.dtype in FLOATS)


@traces("detach")
def detach(x: Traced) -> Traced:
    if x.value.dtype not in FLOATS or x.value.number is not None:
        return x
    return Traced(graph.detached(x.value), x.ndim, x.groups, x.memory)
