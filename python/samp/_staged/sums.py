"""The sum of a weight's gradient over chunks, and the factor that the backward brings.

Rounding to bf16 after each chunk would add up to several times the error of one product, and f32
takes twice the memory. So until the factor is known, an entry's 16 bits are a sign and a number of
*steps*. A step is a scale for the row times one for the column, and rounding to it has about a
fiftieth of bf16's error.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

from samp._staged.products import ALIGNMENT, multiply
from samp._torch import torch
from samp._trace import graph
from samp._trace.stand_ins import call_op
from samp._trace.traced import Traced

# For some rows of a chunk's product in f32: five tiles of 128 x 256 for each of 132 SMs.
SCRATCH_BYTES = 5 * 132 * 128 * 256 * 4
# The bits of any more would be those of an infinity or a NaN, which a conversion may change.
_MOST_STEPS = 0x7F7F
# Its reciprocal is finite.
_LEAST_SCALE = 2.0**-126


def sum_for(weight: Any, hidden: Any, is_one_product: bool) -> "PlainSum | FixedPointSum":
    """`hidden` has the rows of all chunks. One product has no other chunk and no factor."""
    if is_one_product:
        return PlainSum(weight, weight.dtype)
    return FixedPointSum(weight, hidden) if has_steps(weight) else PlainSum(weight, torch.float32)


def has_steps(weight: Any) -> bool:
    """They would be only six times finer than f16."""
    return weight.dtype == torch.bfloat16 and 0 not in weight.shape


class PlainSum:
    def __init__(self, weight: Any, dtype: Any) -> None:
        self._total, self._dtype = weight.new_empty(weight.shape, dtype=dtype), weight.dtype
        self._is_empty = True

    def add(self, of_logits: Any, hidden: Any) -> None:
        multiply(of_logits.T, hidden, self._total, None if self._is_empty else self._total)
        self._is_empty = False

    def finished(self, factor: Any) -> Any:
        """Times `factor`, unless that is None. It is then spent."""
        return scaled(self._total, factor).to(self._dtype)


class FixedPointSum:
    def __init__(self, weight: Any, hidden: Any) -> None:
        # A few dimensions of a model's hidden states are far larger than the rest.
        typical = torch.linalg.vector_norm(hidden, dim=0).float() / math.sqrt(len(hidden))
        self._column_scales = typical.where(typical.isfinite() & (typical > _LEAST_SCALE), 1)
        self._row_scales = weight.new_empty(len(weight), dtype=torch.float32)
        self._total = weight.new_empty(weight.shape)
        self._chunks = 0

    def add(self, of_logits: Any, hidden: Any) -> None:
        count, depth = self._total.shape
        rows = max(SCRATCH_BYTES // (4 * depth * ALIGNMENT), 1) * ALIGNMENT
        scratch = self._row_scales.new_empty(min(rows, count), depth)
        inverses = self._column_scales.reciprocal()
        # It varies, since the same steps each time would lose every term below half of one.
        most = _MOST_STEPS * (1 - self._chunks**2 * math.e % 1 / 8)
        before, self._row_scales = self._row_scales, torch.empty_like(self._row_scales)
        blocks = [each.split(rows) for each in (of_logits.T, self._total, before, self._row_scales)]
        for block, total, old, new in zip(*blocks, strict=True):
            part = scratch[: len(block)]
            multiply(block, hidden, part)
            given = total, old, part, inverses, most
            _kernel(_add)(*given, is_first=not self._chunks, out=(total, new))
        self._chunks += 1

    def finished(self, factor: Any) -> Any:
        """As for a `PlainSum`."""
        scales = self._column_scales if factor is None else self._column_scales * factor
        return _kernel(_finish)(self._total, self._row_scales, scales, out=self._total)

    def unfinished(self) -> tuple[Any, Any]:
        """For `finished_in_graph`."""
        return self._total, torch.cat([self._row_scales, self._column_scales])


def finished_in_graph(total: Any, scales: Any, factor: Any) -> Any:
    """In PyTorch's own ops, which leave `total` alone. Without scales, it has plain numbers."""
    if not scales.shape[0]:
        return (total.float() * factor).to(total.dtype)
    bits, rows = total.view(torch.int16), total.shape[0]
    steps = torch.where(bits < 0, -(bits & 0x7FFF), bits)
    return (steps * scales[:rows, None] * (scales[rows:] * factor)).to(total.dtype)


def scaled(x: Any, factor: Any) -> Any:
    """In place. PyTorch would round the factor to a half type first."""
    if factor is None or not x.numel():
        return x
    return x.mul_(factor) if x.dtype == torch.float32 else _kernel(_scale)(x, factor, out=x)


def _scale(x: Any, factor: Any) -> Any:
    return _in_place_of(x, (x.float() * factor).to(x.dtype))


def _add(
    total: Any, row_scales: Any, part: Any, inverses: Any, most: Any, *, is_first: bool
) -> tuple[Any, Any]:
    new = part * inverses
    if not is_first:
        new = new + _steps_in(total) * row_scales[:, None]
    scales = (new.abs().amax(-1) / most).clamp(min=_LEAST_SCALE)
    steps = _as_bits(new * scales.reciprocal()[:, None])
    return _in_place_of(total, steps), scales


def _finish(total: Any, row_scales: Any, column_scales: Any) -> Any:
    return _in_place_of(total, (_steps_in(total) * row_scales[:, None] * column_scales).bfloat16())


def _steps_in(total: Any) -> Any:
    wide = total.float()
    return (_reinterpreted(wide.abs(), "i32") >> 16).float().copysign(wide)


def _as_bits(steps: Any) -> Any:
    # The addition rounds to a whole number, and leaves it in the lowest bits.
    whole = _reinterpreted(steps.abs() + 2.0**23, "i32")
    sign = _reinterpreted(steps, "i32") & -(2**31)
    return _reinterpreted(whole << 16 | sign, "f32").bfloat16()


def _reinterpreted(x: Any, dtype: str) -> Any:
    def cast(_: Any, plain: Traced) -> tuple[list[Traced], bool]:
        return [Traced(graph.elementwise("arith.bitcast", plain.value, dtype=dtype))], False

    return call_op(cast, x)[0]


def _in_place_of(argument: Any, result: Any) -> Any:
    def marked(_: Any, old: Traced, new: Traced) -> tuple[list[Traced], bool]:
        new.value.overwrites = old.value
        return [new], False

    return call_op(marked, argument, result)[0]


@functools.cache
def _kernel(function: Callable[..., Any]) -> Any:
    from samp._call.jit import jit

    return jit(function)
