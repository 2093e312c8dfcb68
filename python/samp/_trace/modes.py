"""What changes the meaning of a call in PyTorch: autocast, the default type, a custom backward."""

import contextlib
import inspect
import threading
from collections.abc import Callable, Iterator
from typing import Any

from samp._torch import torch
from samp._trace.dtypes import FLOATS, HALVES
from samp._trace.errors import unsupported
from samp._trace.traced import Traced, among
from samp._trace.watch import note_setting

# Of what can be traced, CUDA's autocast gives these f32 operands. The host's changes nothing.
_IN_F32 = (
    *("exp", "expm1", "log", "log2", "log10", "log1p", "reciprocal", "rsqrt", "pow", "square"),
    *("softplus", "logsumexp", "softmax", "log_softmax", "sum", "prod", "cumsum", "cumprod"),
    *("norm", "linalg_norm", "linalg_vector_norm", "normalize", "cosine_similarity"),
)


class _State(threading.local):
    has_gradients = False
    is_users = False


_state = _State()


@contextlib.contextmanager
def watching(function: Callable[..., Any]) -> Iterator[None]:
    before = _state.has_gradients, _state.is_users
    _state.has_gradients = bool(torch and torch.is_grad_enabled())
    _state.is_users = not (getattr(function, "__module__", None) or "").startswith("samp.")
    try:
        yield
    finally:
        _state.has_gradients, _state.is_users = before


def is_users() -> bool:
    """An engine's own programs mean f32 whatever the default is, and know their numbers' ranges."""
    return _state.is_users


def check_autograd() -> None:
    if not _state.has_gradients and torch and torch.is_grad_enabled():
        unsupported("the call has gradients off, and they are turned on here; do that outside")
    # Only in a custom function, and in inference mode, does PyTorch turn forward gradients off.
    if (
        _state.has_gradients
        and not torch._C._is_fwd_grad_enabled()
        and not torch.is_inference_mode_enabled()
    ):
        unsupported(
            "the backward of a torch.autograd.Function cannot be traced; apply it outside, or "
            "write its gradient with detach(), as in x + (y - x).detach()"
        )


def check_default_type(name: str, bound: inspect.BoundArguments, result: Traced) -> None:
    """Where no operand says which float a result is, PyTorch takes its default type."""
    if not (is_users() and torch) or result.value.dtype != "f32":
        return
    given = [v for each in bound.arguments.values() for v in among(each)]
    tensors = [each for each in given if isinstance(each, Traced) and not each.is_number]
    is_named = name == "float" or any(isinstance(each, (torch.dtype, str)) for each in given)
    has_floats = any(each.value.dtype in FLOATS for each in tensors)
    if is_named or has_floats:
        return
    note_setting(torch.get_default_dtype, "torch.get_default_dtype()")
    if torch.get_default_dtype() != torch.float32:
        unsupported(
            f"{name} would give PyTorch's default type, {torch.get_default_dtype()}, but is traced "
            "for float32 only; give dtype=, or convert an operand with .float()"
        )


def is_autocasting() -> bool:
    return bool(torch and torch.is_autocast_enabled("cuda"))


def autocast_type() -> Any:
    """That of a product's operands, or None. In a trace, only the call's own device has one."""
    for device in ("cuda", "cpu") if torch else ():
        if torch.is_autocast_enabled(device):
            return torch.get_autocast_dtype(device)
    return None


def autocast(name: str, bound: inspect.BoundArguments) -> None:
    given = bound.arguments
    if name in _IN_F32 and is_autocasting() and given.get("dtype") is None:
        for key, each in given.items():
            if isinstance(each, Traced) and each.value.dtype in HALVES:
                given[key] = each.float()
