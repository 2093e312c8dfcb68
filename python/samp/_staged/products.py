"""A head's three matrix products, by PyTorch."""

from typing import Any

from samp._torch import torch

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
