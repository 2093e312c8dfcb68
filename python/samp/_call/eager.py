"""`SAMP_EAGER=1`, with which a traced function runs as plain PyTorch."""

import os
import threading
from collections.abc import Callable
from typing import Any

from samp._arguments import Values, as_number, first_tensor
from samp._call.frameworks import framework_of
from samp._nested import leaves, mapped
from samp._torch import Tensor, is_compiling, torch


class _State(threading.local):
    depth = 0


state = _State()


def is_asked_for() -> bool:
    value = os.environ.get("SAMP_EAGER", "").strip().lower()
    if value not in ("", "0", "false", "1", "true"):
        raise ValueError(f"SAMP_EAGER: expected 1 or 0, got {os.environ['SAMP_EAGER']!r}")
    return value in ("1", "true")


def run(
    function: Callable[..., Any], arguments: Values, statics: dict[str, Any], out: Values | None
) -> Any:
    if torch is None:
        raise TypeError("SAMP_EAGER=1 needs PyTorch 2.4 or later")
    if is_compiling():
        return torch.compiler.disable(run)(function, arguments, statics, out)
    first = first_tensor(tuple(each for each in arguments if hasattr(each, "__dlpack__")))
    given = [_as_torch(each) for each in arguments]
    state.depth += 1
    try:
        # In a trace, `arange` and its like need no device.
        with torch.device("cpu" if first is None else _as_torch(first).device):
            results = function(*given, **statics)
    finally:
        state.depth -= 1
    if out is not None:
        return written(getattr(function, "__name__", "the function"), results, out)
    if first is None or isinstance(first, Tensor):
        return results
    export = framework_of(first).module.from_dlpack
    return mapped(lambda v: export(v.detach()) if isinstance(v, Tensor) else v, results)


def _as_torch(value: Any) -> Any:
    if (number := as_number(value)) is not None:
        return number
    if isinstance(value, Tensor) or not hasattr(value, "__dlpack__"):
        return value
    return torch.from_dlpack(framework_of(value).export_input(value))


def written(owner: str, results: Any, out: Values) -> Any:
    flat = leaves(results)
    if len(flat) != len(out):
        raise ValueError(f"{owner}: out: expected {len(flat)} tensors, got {len(out)}")
    for result, target in zip(flat, map(_as_torch, out), strict=True):
        if (result.dtype, result.shape) != (target.dtype, target.shape):
            raise ValueError(
                f"{owner}: out: expected {result.dtype} {list(result.shape)}, got {target.dtype} "
                f"{list(target.shape)}"
            )
        target.copy_(result)
    targets = iter(out)
    return mapped(lambda _: next(targets), results)


def call(name: str, *arguments: Any) -> Any:
    """One of `samp.where` and its like, which take a number wherever they take a tensor."""
    if name in ("cat", "arange"):
        return getattr(torch, name)(*arguments)
    if name == "where":
        return torch.where(torch.as_tensor(arguments[0]), *arguments[1:])
    return getattr(torch, name)(*map(torch.as_tensor, arguments))
