"""The ops of `arith` and `math`."""

import dataclasses
import functools
import itertools
import operator
from collections.abc import Callable

import torch
from torch import Tensor

from samp._check.reference import integers
from samp._check.reference.value import Op, Value, each, either, exact, rounded, spanning

_LEAST_NORMAL = 2.0**-126


def _maximum(a: Tensor, b: Tensor) -> Tensor:
    return torch.where((a > b) | (a != a) | ((a == b) & (b.view(torch.int32) < 0)), a, b)


def _minimum(a: Tensor, b: Tensor) -> Tensor:
    return torch.where((a < b) | (a != a) | ((a == b) & (a.view(torch.int32) < 0)), a, b)


def _skipping_nan(choose: Callable[..., Tensor]) -> Callable[..., Tensor]:
    return lambda a, b: choose(torch.where(a != a, b, a), torch.where(b != b, a, b))


def _fma(a: Tensor, b: Tensor, c: Tensor) -> Tensor:
    """The f64 sum is rounded to odd, so that the next rounding acts as the only one."""
    product, addend = a.double() * b.double(), c.double()
    total = product + addend
    part = total - product
    lost = (product - (total - part)) + (addend - part)
    moves = (lost.abs() > 0) & ((total.view(torch.int64) & 1) == 0)
    return torch.where(moves, total.nextafter(lost * torch.inf), total)


# These take f32, which rounds to 16 bits as if the op had been done in those.
_ON_FLOATS: dict[str, Callable[..., Tensor]] = {
    "arith.addf": torch.add,
    "arith.subf": torch.sub,
    "arith.mulf": torch.mul,
    "arith.divf": torch.div,
    "arith.negf": torch.neg,
    "arith.maximumf": _maximum,
    "arith.minimumf": _minimum,
    "arith.maxnumf": _skipping_nan(_maximum),
    "arith.minnumf": _skipping_nan(_minimum),
    "arith.extf": lambda x: x,
    "arith.truncf": lambda x: x,
    "math.absf": torch.abs,
    "math.copysign": torch.copysign,
    "math.floor": torch.floor,
    "math.ceil": torch.ceil,
    "math.trunc": torch.trunc,
    "math.round": lambda x: (x.double().abs() + 0.5).floor().copysign(x),
    "math.roundeven": torch.round,
    "math.isnan": lambda x: x != x,
    "math.isinf": lambda x: x.abs() == torch.inf,
    "math.isfinite": lambda x: x.abs() < torch.inf,
    "math.fma": lambda a, b, c: _fma(a, b, c).float(),
    "math.sqrt": lambda x: x.double().sqrt().float(),
}

# In f64. The documented relative error is 1e-6, and this much for each unit of the result's log.
_APPROXIMATE: dict[str, tuple[Callable[..., Tensor], float]] = {
    "math.rsqrt": (torch.rsqrt, 0),
    "math.exp2": (torch.exp2, 0),
    "math.log": (torch.log, 0),
    "math.log2": (torch.log2, 0),
    "math.log10": (torch.log10, 0),
    "math.log1p": (torch.log1p, 0),
    "math.tanh": (torch.tanh, 0),
    "math.erf": (torch.erf, 0),
    "math.exp": (torch.exp, 1e-7),
    "math.expm1": (torch.expm1, 1e-7),
    "math.powf": (torch.pow, 1e-6),
}
_FLUSHING = ("math.exp", "math.exp2")

_RELATIONS = {name: getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")}


def _compare_floats(op: Op, a: Tensor, b: Tensor) -> Tensor:
    predicate = op.attributes["predicate"]
    if predicate in ("true", "false"):
        return torch.full_like(a, predicate == "true", dtype=torch.bool)
    a, b = a.float(), b.float()
    if predicate in ("oeq", "une", "olt", "ole", "ogt", "oge"):
        return _RELATIONS[predicate[1:]](a, b)
    is_unordered = (a != a) | (b != b)
    if predicate in ("ord", "uno"):
        return is_unordered ^ (predicate == "ord")
    return torch.where(is_unordered, predicate[0] == "u", _RELATIONS[predicate[1:]](a, b))


def _compare_integers(op: Op, a: Tensor, b: Tensor) -> Tensor:
    predicate = op.attributes["predicate"]
    order = integers.unsigned_order if predicate[0] == "u" else integers.signed
    return _RELATIONS[predicate[-2:]](order(a), order(b))


_OTHERS: dict[str, Callable[..., Tensor]] = {
    "arith.cmpf": _compare_floats,
    "arith.cmpi": _compare_integers,
    "arith.bitcast": lambda op, x: x.view(op.types[0]),
    "arith.sitofp": lambda op, x: integers.signed(x).float().to(op.types[0]),
    "arith.uitofp": lambda op, x: integers.unsigned_to_float(x).to(op.types[0]),
    "arith.fptosi": lambda op, x: integers.from_float(x, op.types[0], is_signed=True),
    "arith.fptoui": lambda op, x: integers.from_float(x, op.types[0], is_signed=False),
}

NAMES = frozenset([*_ON_FLOATS, *_APPROXIMATE, *_OTHERS, *integers.FUNCTIONS, "arith.select"])

# Between two values of an operand, these can give anything.
_JUMPING = frozenset(
    f"arith.{name}"
    for name in (
        *("andi", "ori", "xori", "divsi", "divui", "remsi", "remui", "shrui"),
        *("maxui", "minui", "bitcast", "fptoui"),
    )
)
_TURNING_AT_ZERO = ("math.absf", "math.absi", "math.copysign")


def _compute(name: str, op: Op, *operands: Tensor) -> Tensor:
    if name in _ON_FLOATS:
        return _ON_FLOATS[name](*(x.float() for x in operands)).to(op.types[0])
    if name in _APPROXIMATE:
        return _APPROXIMATE[name][0](*(x.double() for x in operands))
    if name in _OTHERS:
        return _OTHERS[name](op, *operands)
    return integers.wrapped(integers.FUNCTIONS[name](*operands), op.types[0])


def _points(name: str, x: Value) -> list[Tensor]:
    """The values of an operand at which the op has its extremes."""
    if x.is_exact:
        return [x.mid]
    if name in _TURNING_AT_ZERO:
        return [x.low, x.high, torch.minimum(x.low.clamp(min=0), x.high)]
    return [x.low, x.high]


def _unbounded(name: str, op: Op, operands: list[Value]) -> Tensor | None:
    """Where the results at those points say nothing of the others."""
    numbers = [x for x in operands if not x.is_exact and x.mid.dtype != torch.bool]
    if not numbers:
        return None
    a, b = operands[0], operands[-1]
    loose = either(x.loose() for x in numbers)
    predicate = op.attributes.get("predicate", "")
    if name in _JUMPING or (name == "arith.cmpi" and predicate[0] == "u"):
        return loose
    masks = [x.unknown() for x in numbers]
    if predicate.endswith(("eq", "ne")):
        masks.append(loose & (a.low <= b.high) & (b.low <= a.high))
    if name == "arith.divf":
        masks.append(b.loose() & (b.low <= 0) & (b.high >= 0))
    if name == "math.powf":
        masks.append(loose & (a.low < 0))
    return either(masks)


def _with_error(name: str, op: Op, y: Value) -> Value:
    growth = _APPROXIMATE[name][1]

    def error(size: Tensor) -> Tensor:
        relative = 1e-6 + growth * size.clamp(min=_LEAST_NORMAL).log().abs() if growth else 1e-6
        # The documented errors are typical ones, and a subnormal result may be a step off.
        return 2 * relative * size + size.clamp(max=2.0**-149)

    y = rounded(y, error, torch.float32)
    if name in _FLUSHING:
        y = Value(y.mid, torch.where(y.low < _LEAST_NORMAL, 0, y.low), y.high)
    return each(lambda x: x.to(op.types[0]), y)


def _select(condition: Value, a: Value, b: Value) -> Value:
    if condition.is_exact:
        return each(torch.where, condition, a, b)
    sides = itertools.product((condition.low, condition.high), ((a.low, b.low), (a.high, b.high)))
    mid = torch.where(condition.mid, a.mid, b.mid)
    return spanning(mid, *(torch.where(side, *pair) for side, pair in sides))


def apply(name: str, op: Op, operands: list[Value]) -> Value:
    if name == "arith.select":
        return _select(*operands)
    compute = functools.partial(_compute, name, op)
    y = exact(compute(*(x.mid for x in operands)))
    if not all(x.is_exact for x in operands):
        points = itertools.product(*(_points(name, x) for x in operands))
        y = spanning(y.mid, *itertools.starmap(compute, points))
        y = y.doubted(_unbounded(name, op, operands))
    if name in _APPROXIMATE:
        return _with_error(name, op, y)
    if name == "arith.extf":
        return dataclasses.replace(y, raw=operands[0].ranked)
    if op.is_careful and name in ("arith.bitcast", "math.copysign"):
        # Arithmetic may give a NaN any sign and payload.
        return y.doubted(operands[-1].mid != operands[-1].mid)
    return y
