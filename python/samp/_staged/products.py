"""A head's three matrix products, by PyTorch, and the sum of its weight's gradient over chunks."""

import functools
from typing import Any

from samp._torch import torch
from samp._trace.stand_ins import call_op
from samp._trace.traced import Traced

# Rows and column blocks that start at such multiples get the fastest kernels.
ALIGNMENT = 128

_has_out_dtype = torch is not None and "dtype_out" in torch.ops.aten.addmm.overloads()


def multiply(a: Any, b: Any, out: Any, plus: Any = None) -> None:
    """`out = plus + a @ b`. For operands in a half type, `out` may be f32."""
    options = {"out": out}
    if out.dtype != a.dtype and a.is_cuda and _has_out_dtype:
        options["out_dtype"] = out.dtype
    else:
        a, b = a.to(out.dtype), b.to(out.dtype)
    if 0 in out.shape:
        return
    if plus is None:
        torch.mm(a, b, **options)
    else:
        torch.addmm(plus, a, b, **options)


def logits_into(out: Any, hidden: Any, weight: Any, bias: Any, adds_later: bool) -> None:
    is_fused = bias is not None and not adds_later and out.dtype == hidden.dtype
    multiply(hidden, weight.T, out, bias if is_fused else None)
    if bias is not None and not is_fused:
        out += bias


def whole(axis: int, adds_later: bool, dtype: Any, hidden: Any, weight: Any, *bias: Any) -> Any:
    """The trace has applied autocast already."""
    hidden, weight = hidden.to(dtype), (weight.T if axis else weight).to(dtype)
    with torch.autocast(hidden.device.type, enabled=False):
        if adds_later:
            return torch.nn.functional.linear(hidden, weight) + bias[0]
        return torch.nn.functional.linear(hidden, weight, *[each.to(dtype) for each in bias])


class WeightGradient:
    """With `is_wide` it is added up in f32, half of it in the memory that it ends in."""

    def __init__(self, weight: Any, is_wide: bool) -> None:
        self._gradient = weight.new_empty(weight.shape)
        self._parts = [self._gradient]
        self._is_empty = True
        if is_wide:
            columns, depth = weight.shape
            half = columns // 2 // ALIGNMENT * ALIGNMENT
            own = self._gradient.view(-1)[: 2 * half * depth].view(torch.float32).view(half, depth)
            self._parts = [own, own.new_empty(columns - half, depth)]

    def add(self, of_logits: Any, hidden: Any) -> None:
        blocks = of_logits.split([len(each) for each in self._parts], 1)
        for part, block in zip(self._parts, blocks, strict=True):
            multiply(block.T, hidden, part, None if self._is_empty else part)
        self._is_empty = False

    def finished(self, factor: Any) -> Any:
        """Times `factor`, unless that is None. It is then spent."""
        gradient, parts = self._gradient, self._parts
        del self._gradient, self._parts
        if len(parts) == 1:
            return scaled(gradient, factor)
        own, rest = parts
        # Each block lands on rows that are done. Only the first would overwrite itself.
        start = min(len(own), 4 * ALIGNMENT)
        scaled(own[:start].clone(), factor, gradient[:start])
        while start < len(own):
            end = min(2 * start, len(own))
            scaled(own[start:end], factor, gradient[start:end])
            start = end
        scaled(rest, factor, gradient[len(own) :])
        return gradient


def scaled(x: Any, factor: Any, out: Any = None) -> Any:
    """In place, or into `out`. PyTorch would round the factor to a half type first."""
    if factor is None:
        return x if out is None else out.copy_(x)
    if x.dtype == torch.float32 and out is None:
        return x.mul_(factor)
    out = x if out is None else out
    return _scaling()(x, factor, dtype=out.dtype, out=out) if x.numel() else out


@functools.cache
def _scaling() -> Any:
    from samp._call.jit import jit

    def scale(x: Any, factor: Any, *, dtype: Any) -> Any:
        def result(_: Any, old: Traced, new: Traced) -> tuple[list[Traced], bool]:
            new.value.overwrites = old.value if old.dtype == dtype else None
            return [new], False

        return call_op(result, x, (x.float() * factor).to(dtype))[0]

    return jit(scale)
