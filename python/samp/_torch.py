"""PyTorch, which may be absent, and what its releases differ in."""

import functools
import sys
from collections.abc import Callable, Sequence
from typing import Any

import samp._native  # noqa: F401  It imports PyTorch if that is installed.

torch: Any = sys.modules.get("torch")
if not hasattr(getattr(torch, "library", None), "register_fake"):
    # Before PyTorch 2.4, tensors are arrays like any other and calls are not traced.
    torch = None


class _NoTensor:
    """Stands for PyTorch's classes when there is no PyTorch."""


Tensor: Any = torch.Tensor if torch else _NoTensor
SYMBOLIC_TYPES: tuple[Any, ...] = (torch.SymInt, torch.SymFloat, torch.SymBool) if torch else ()

# Looked up once, since every call asks them.
is_compiling: Callable[[], bool] = torch.compiler.is_dynamo_compiling if torch else lambda: False
_forward_mode: Any = torch.autograd.forward_ad if torch else None


def tensors_among(values: tuple[Any, ...]) -> list[Any]:
    return [each for each in values if isinstance(each, Tensor)]


def is_proxy(value: Any) -> bool:
    return torch is not None and isinstance(value, torch.fx.Proxy)


def constant_of(where: str, array: Any) -> Any:
    """The value of an array of rank 0."""
    if torch is not None and is_compiling():
        raise TypeError(
            f"{where}: torch.compile takes tensors and NumPy's scalars for data; convert this one "
            "to a Python number outside the compiled function"
        )
    return array.item()


def example(value: Any) -> Any:
    """A value that a symbolic one has had, taken without making it a constant."""
    if not isinstance(value, SYMBOLIC_TYPES):
        return value
    # A size that depends on data has had none. Any will do but 0 and 1, which are special.
    return 2 if value.node.hint is None else value.node.hint


def kind_of_number(number: Any) -> str:
    if isinstance(number, (bool, *SYMBOLIC_TYPES[2:])):
        return "bool"
    return "int" if isinstance(number, (int, *SYMBOLIC_TYPES[:1])) else "float"


# Autograd


def _share_at_tie(function: Callable[[Any], Any]) -> float:
    """The gradient at zero, which differs between PyTorch's releases."""
    if torch is None:
        return 1.0
    with torch.inference_mode(False):
        x = torch.zeros((), device="cpu", requires_grad=True)
        # Called directly, it starts none of autograd's threads.
        shares = function(x).grad_fn(torch.ones_like(x))
    return float((shares[0] if isinstance(shares, tuple) else shares).detach())


CLAMP_PASSES_TIES = _share_at_tie(lambda x: x.clamp(min=0)) == 1
FMAX_SHARE_AT_TIE = _share_at_tie(lambda x: x.fmax(x))


@functools.cache
def quantile_ranks_in_f32() -> bool:
    """In f32, 0.29 * 100 is 29. It is asked during a trace, where no mode may see the probe."""
    if torch is None:
        return False
    with torch._C.DisableTorchFunction(), torch.utils._python_dispatch._disable_current_modes():
        ranks = torch.arange(101, dtype=torch.float32, device="cpu")
        return bool(ranks.quantile(0.29, interpolation="lower") == 29)


def is_under_no_grad() -> bool:
    return torch is not None and not torch.is_grad_enabled()


def is_recording_forward_only() -> bool:
    """TorchScript and `torch.export` keep no backward that is written in Python."""
    if is_compiling():
        return False
    return bool(torch._C._is_tracing() or getattr(torch.compiler, "is_exporting", bool)())


def check_not_transforming(owner: str) -> None:
    if not is_compiling() and torch._C._are_functorch_transforms_active():
        raise TypeError(f"{owner}: torch.func cannot differentiate it; use torch.autograd")


def check_has_no_tangent(owner: str, name: str, tensor: Any) -> None:
    if _forward_mode._current_level >= 0 and _forward_mode.unpack_dual(tensor).tangent is not None:
        raise TypeError(
            f"{owner}: {name}: forward-mode gradients are not supported; detach it, or use "
            "torch.autograd's backward"
        )


def check_writable(owner: str, name: str, tensor: Any) -> None:
    if not is_compiling() and tensor.is_neg():
        raise ValueError(f"{owner}: {name}: cannot write to a tensor whose negative bit is set")


def _mark_each_written(tensors: Sequence[Any]) -> None:
    for tensor in tensors:
        if not tensor.is_inference():
            torch._C._increment_version(tensor)


# Lets autograd notice that a tensor which it saved has changed.
mark_written: Callable[[Sequence[Any]], None] = (
    torch._C._increment_version if torch and torch.__version__ >= "2.6" else _mark_each_written
)
