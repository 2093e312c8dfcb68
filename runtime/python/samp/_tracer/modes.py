"""PyTorch's modes that change what a call means: autocast, and a custom autograd function."""

import contextlib
import inspect
import threading
from collections.abc import Iterator

from samp._torch import torch
from samp._tracer.dtypes import HALVES
from samp._tracer.errors import unsupported
from samp._tracer.traced import Traced

# Of what can be traced, CUDA's autocast gives these f32 operands. The host's changes nothing.
_IN_F32 = (
    *("exp", "expm1", "log", "log2", "log10", "log1p", "reciprocal", "rsqrt", "pow", "square"),
    *("softplus", "logsumexp", "softmax", "log_softmax", "sum", "cumsum"),
)


class _State(threading.local):
    has_gradients = False


_state = _State()


@contextlib.contextmanager
def watching() -> Iterator[None]:
    """Around the user's function."""
    before, _state.has_gradients = _state.has_gradients, bool(torch and torch.is_grad_enabled())
    try:
        yield
    finally:
        _state.has_gradients = before


def check_outside_custom_function() -> None:
    """Only in its forward, and in inference mode, does PyTorch turn forward gradients off."""
    if (
        _state.has_gradients
        and not torch._C._is_fwd_grad_enabled()
        and not torch.is_inference_mode_enabled()
    ):
        unsupported(
            "the backward of a torch.autograd.Function cannot be traced; apply it outside, or "
            "write its gradient with detach(), as in x + (y - x).detach()"
        )


def is_autocasting() -> bool:
    return bool(torch and torch.is_autocast_enabled("cuda"))


def autocast(name: str, bound: inspect.BoundArguments) -> None:
    given = bound.arguments
    if name in _IN_F32 and is_autocasting() and given.get("dtype") is None:
        for key, each in given.items():
            if isinstance(each, Traced) and each.value.dtype in HALVES:
                given[key] = each.float()
