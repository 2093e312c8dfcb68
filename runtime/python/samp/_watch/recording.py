"""Notes what a function reads while it is traced."""

import contextlib
import sys
from collections.abc import Callable, Iterator, Mapping
from types import CodeType, FrameType
from typing import Any, TypeVar

from samp._torch import Tensor, torch
from samp._watch.reads import Read, read_now
from samp._watch.search import Search

Result = TypeVar("Result")

# These tell nothing of a tensor's contents. Properties are `__get__`.
_DESCRIPTIONS = ("__get__", "__len__", "size", "dim", "numel", "stride", "is_floating_point")
_GRAD_MODES = (torch.is_grad_enabled, torch.is_inference_mode_enabled) if torch else ()


class _AsksForGradMode(BaseException):
    """The user's `except` clauses let it pass."""


def with_gradients() -> Any:
    """So that one trace serves calls with and without them."""
    return contextlib.nullcontext() if torch is None else torch.inference_mode(False)


def recorded(
    run: Callable[[], Result], function: Any, statics: Mapping[str, Any]
) -> tuple[Result, list[Read]]:
    """`run` traces the function. It has gradients on, unless the function asks whether they are."""
    are_off = torch and (not torch.is_grad_enabled() or torch.is_inference_mode_enabled())
    try:
        return _recorded(run, function, statics, with_gradients(), bool(are_off))
    except _AsksForGradMode:
        return _recorded(run, function, statics, contextlib.nullcontext(), False)


def _recorded(
    run: Callable[[], Result], function: Any, statics: Mapping[str, Any], mode: Any, is_new: bool
) -> tuple[Result, list[Read]]:
    search, seen = Search(), set[CodeType]()
    imports = 0
    search.start(function, statics)

    def on_event(frame: FrameType, event: str, _: Any) -> None:
        nonlocal imports
        if event in ("call", "return") and frame.f_code.co_name == "<module>":
            # What an import reads is no concern of the function's.
            imports += 1 if event == "call" else -1
        elif event == "call" and frame.f_code not in seen and not imports:
            seen.add(frame.f_code)
            # A property must make here what it makes outside a trace.
            with torch._C.DisableTorchFunction() if torch else contextlib.nullcontext():
                search.enter(frame.f_code, frame.f_globals)
            if is_new and any(getter in _GRAD_MODES for getter, _ in search.settings):
                raise _AsksForGradMode

    with mode, _noting_tensors(search.reads), _profiling(on_event):
        result = run()
    if not seen:
        # At a debugger's prompt, Python reports no calls.
        search.assume_all_run()
    settings = [read_now(label, "{0}(*{1})", *asked) for asked, label in search.settings.items()]
    reads = search.reads + settings
    # It is in reference cycles, where what it has found would wait for the garbage collector.
    search.reads.clear()
    vars(search).clear()
    return result, reads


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


def _noting_tensors(reads: list[Read]) -> Any:
    """Adds the tensors whose contents are read, as by `beta.item()`."""
    if torch is None:
        return contextlib.nullcontext()
    # Also those that are made meanwhile, which nothing can change later.
    known: dict[int, Any] = {}

    class Noting(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
        def __torch_function__(
            self, function: Any, types: Any, arguments: Any = (), keywords: Any = None
        ) -> Any:
            if getattr(function, "__name__", "") in _DESCRIPTIONS:
                return function(*arguments, **keywords or {})
            for each in _tensors_in((*arguments, *(keywords or {}).values())):
                if id(each) not in known:
                    known[id(each)] = each
                    label = f"a tensor of the shape {list(each.shape)}"
                    reads.append(read_now(label, "contents({0})", each))
            result = function(*arguments, **keywords or {})
            known.update({id(each): each for each in _tensors_in((result,))})
            return result

    return Noting()


def _tensors_in(values: Any) -> list[Any]:
    nested = [_tensors_in(each) for each in values if type(each) in (tuple, list)]
    found = [each for each in values if type(each) in (Tensor, torch.nn.Parameter)]
    return found + [each for part in nested for each in part]
