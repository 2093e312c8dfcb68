"""Notes what a function reads while it is traced."""

import contextlib
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from types import CodeType, FrameType
from typing import Any, TypeVar

from samp._torch import torch
from samp._trace.watch.kinds import is_library
from samp._trace.watch.reads import Read, read_now
from samp._trace.watch.search import Search
from samp._trace.watch.tensors import Tape, taping

Result = TypeVar("Result")

_GRAD_MODES = (torch.is_grad_enabled, torch.is_inference_mode_enabled) if torch else ()


class _AsksForGradMode(BaseException):
    """The user's `except` clauses let it pass."""


class _Current(threading.local):
    search: Search | None = None
    tape: Tape | None = None


_current = _Current()


def current_tape() -> Tape | None:
    """None for samp's own functions, which nothing watches."""
    return _current.tape


def note_setting(getter: Callable[[], Any], label: str) -> None:
    """The tracer's own result depends on it."""
    if _current.search is not None:
        _current.search.settings[getter, ()] = label


def with_gradients() -> Any:
    """So that one trace serves calls with and without them."""
    return contextlib.nullcontext() if torch is None else torch.inference_mode(False)


def recorded(
    run: Callable[[], Result], function: Any, statics: Mapping[str, Any], device: Any
) -> tuple[Result, list[Read]]:
    """`run` traces the function. It has gradients on, unless the function asks whether they are."""
    are_off = torch and (not torch.is_grad_enabled() or torch.is_inference_mode_enabled())
    try:
        return _recorded(run, function, statics, device, with_gradients(), bool(are_off))
    except _AsksForGradMode:
        return _recorded(run, function, statics, device, contextlib.nullcontext(), False)


def _recorded(
    run: Callable[[], Result],
    function: Any,
    statics: Mapping[str, Any],
    device: Any,
    mode: Any,
    is_new: bool,
) -> tuple[Result, list[Read]]:
    search, seen = Search(), set[CodeType]()
    imports = 0
    search.start(function, statics)

    def on_event(frame: FrameType, event: str, callee: Any) -> None:
        nonlocal imports
        if event == "call" and _turns_gradients_on(frame):
            note_setting(torch.is_grad_enabled, "the grad mode")
            if is_new:
                raise _AsksForGradMode
        if event == "c_call":
            if not imports and not is_library(frame.f_globals.get("__name__")):
                with outside_trace():
                    search.enter_native(callee)
        elif event in ("call", "return") and frame.f_code.co_name == "<module>":
            # What an import reads is no concern of the function's.
            imports += 1 if event == "call" else -1
        elif event == "call" and frame.f_code not in seen and not imports:
            seen.add(frame.f_code)
            with outside_trace():
                search.enter(frame.f_code, frame.f_globals)
            if is_new and any(getter in _GRAD_MODES for getter, _ in search.settings):
                raise _AsksForGradMode

    outer, tape = (_current.search, _current.tape), Tape(search.tensors, device)
    _current.search, _current.tape = search, tape
    try:
        with mode, taping(tape), _profiling(on_event):
            result = run()
    finally:
        _current.search, _current.tape = outer
    if not seen:
        # At a debugger's prompt, Python reports no calls.
        search.assume_all_run()
    search.end()
    settings = [read_now(label, "{0}(*{1})", *asked) for asked, label in search.settings.items()]
    reads = search.reads + tape.end() + settings
    # It is in reference cycles, where what it has found would wait for the garbage collector.
    search.reads.clear()
    vars(search).clear()
    return result, reads


def outside_trace() -> Any:
    """No mode sees what is asked of a real tensor here, or what a property makes."""
    return torch._C.DisableTorchFunction() if torch else contextlib.nullcontext()


def _turns_gradients_on(frame: FrameType) -> bool:
    if torch is None or frame.f_code.co_name not in ("__enter__", "__init__"):
        return False
    if frame.f_code is torch.set_grad_enabled.__init__.__code__ and frame.f_back:
        # `no_grad` ends with the same call.
        return frame.f_locals["mode"] and not is_library(frame.f_back.f_globals.get("__name__"))
    # A distribution does so to fill its caches, from tensors that have no gradient if it is off.
    is_cache = (
        frame.f_back and frame.f_back.f_globals.get("__name__") == "torch.distributions.utils"
    )
    return frame.f_code is torch.enable_grad.__enter__.__code__ and not is_cache


@contextlib.contextmanager
def _profiling(on_event: Callable[[FrameType, str, Any], None]) -> Iterator[None]:
    """Debuggers and coverage use the other hook. A profiler's is put back."""
    previous: Any = sys.getprofile()

    def both(*event: Any) -> None:
        on_event(*event)
        previous(*event)

    sys.setprofile(both if callable(previous) else on_event)
    try:
        yield
    finally:
        sys.setprofile(previous if callable(previous) else None)
        if not callable(previous) and hasattr(previous, "enable"):
            previous.enable()
