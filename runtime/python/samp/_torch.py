"""Registers calls as PyTorch operators, so that `torch.compile` and `torch.export` trace them."""

import sys
from collections.abc import Callable
from typing import Any

import tvm_ffi  # noqa: F401  It imports PyTorch if that is installed.

from samp._layout import TYPE_NAMES, Shape

torch: Any = sys.modules.get("torch")
if not hasattr(getattr(torch, "library", None), "register_fake"):
    # Before PyTorch 2.4, tensors take the plain path and calls are not traced.
    torch = None


class _NoTensor:
    """Stands for `torch.Tensor` when there is no PyTorch."""


Tensor: Any = torch.Tensor if torch else _NoTensor
is_tracing: Callable[[], bool] = torch.compiler.is_dynamo_compiling if torch else bool

_library = torch.library.Library("samp", "DEF") if torch else None


def define(name: str, signature: str, run: Callable[..., Any], trace: Callable[..., Any]) -> Any:
    """Returns `torch.ops.samp.NAME`, or None without PyTorch."""
    if _library is None:
        return None
    # Inductor may otherwise hand over a transposed layout, whose rows are not contiguous.
    _library.define(name + signature, tags=(torch.Tag.needs_fixed_stride_order,))
    _library.impl(name, run, "CompositeExplicitAutograd")
    torch.library.register_fake(f"samp::{name}", trace, lib=_library)
    return getattr(torch.ops.samp, name).default


def needs_operator(tensor: object) -> bool:
    """Whether a call is being traced, or has a subclass that may hold no memory."""
    return isinstance(tensor, Tensor) and (is_tracing() or type(tensor) is not Tensor)


def detached(tensors: tuple[Any, ...]) -> list[Any]:
    """Results carry no gradient, traced or not."""
    return [None if tensor is None else tensor.detach() for tensor in tensors]


def repeated(number: float, shape: Shape, dtype: Any, device: Any) -> Any:
    if dtype == "i32":
        # Only top_k has this type, and all that is out of its range means "off".
        number = max(0, min(number, 2**31 - 1))
    return torch.full(shape, number, dtype=getattr(torch, TYPE_NAMES[dtype]), device=device)
