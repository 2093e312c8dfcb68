"""Where in the user's source the trace is, and errors that say so."""

import contextlib
import re
import sys
import threading
import traceback
from collections.abc import Iterator
from types import FrameType
from typing import NamedTuple, NoReturn

_LIBRARIES = ("samp", "torch", "numpy", "contextlib")
# About as many as the text of a program can hold.
_MOST_STEPS = 20_000


class Line(NamedTuple):
    file: str
    number: int

    def __str__(self) -> str:
        return f"{self.file}:{self.number}"


class _Modules(dict[str | None, bool]):
    """Whether each is the user's. Every node of a trace asks, for each frame above it."""

    def __missing__(self, name: str | None) -> bool:
        return self.setdefault(name, (name or "").partition(".")[0] not in _LIBRARIES)


IS_USERS = _Modules()


def users_frame() -> FrameType:
    frame: FrameType = sys._getframe(1)
    while frame.f_back and not IS_USERS[frame.f_globals.get("__name__")]:
        frame = frame.f_back
    return frame


def current_line() -> Line:
    frame = users_frame()
    return Line(frame.f_code.co_filename, frame.f_lineno)


def wrong(problem: str, line: Line | None = None) -> NoReturn:
    """For shapes and types that do not fit."""
    raise ValueError(f"{line or current_line()}: {problem}") from None


def unsupported(problem: str) -> NoReturn:
    error = TypeError(f"{current_line()}: {problem}")
    if _run.refusals is not None:
        _run.refusals.append(error)
    raise error from None


class _Run(threading.local):
    refusals: list[TypeError] | None = None
    steps = 0


_run = _Run()


@contextlib.contextmanager
def running_users_code() -> Iterator[None]:
    """Raises again a refusal that the user's `except` took: PyTorch would not have gone there."""
    before = _run.refusals, _run.steps
    refusals: list[TypeError] = []
    _run.refusals, _run.steps = refusals, 0
    try:
        yield
    except (ValueError, IndexError, RuntimeError) as error:
        _explain_vmap(error)
        raise
    finally:
        _run.refusals, _run.steps = before
    for each in refusals:
        # A traceback starts at the frame that caught it.
        if each.__traceback__ and IS_USERS[each.__traceback__.tb_frame.f_globals.get("__name__")]:
            raise each


def _explain_vmap(error: Exception) -> None:
    """It unwraps a traced value natively, and fails on the empty tensor that it finds."""
    line = None
    for frame, number in traceback.walk_tb(error.__traceback__):
        if IS_USERS[frame.f_globals.get("__name__")]:
            line = Line(frame.f_code.co_filename, number)
        elif frame.f_code.co_name == "_create_batched_inputs":
            raise TypeError(f"{line}: vmap cannot be traced; broadcast in its place") from error


def count_step() -> None:
    _run.steps += 1
    if _run.refusals is not None and _run.steps > _MOST_STEPS:
        unsupported(
            f"a trace has at most {_MOST_STEPS:,} steps, and unrolls every loop; move the loop "
            "outside the function"
        )


@contextlib.contextmanager
def located(name: str) -> Iterator[None]:
    """Gives the user's line to the errors that Python raises for an argument of the wrong kind."""
    try:
        yield
    except (TypeError, ValueError, AttributeError, IndexError, ArithmeticError) as error:
        if re.match(r".+:\d+: ", str(error)):
            raise
        kind = TypeError if isinstance(error, (TypeError, AttributeError)) else ValueError
        raise kind(f"{current_line()}: {name}: {error}") from error


_RANDOM = "use samp.sample or samp.uniform, whose draws depend on a seed and a position alone"
_DATA = "a traced value holds no data yet; choose with samp.where(condition, a, b), or return it"
_DYNAMIC = "its shape would depend on data; keep the shape, with x.masked_fill(mask, value)"
_ROWS = "a kernel handles each row alone; do this outside the function"
_COUNTS = "use samp.occurrences(ids, cols), which counts each column among a row's ids"
_ADVICE = {
    **dict.fromkeys(["multinomial", "rand_like", "exponential_", "uniform_", "rand"], _RANDOM),
    **dict.fromkeys(["randn_like", "randn", "randint", "bernoulli", "gumbel_softmax"], _RANDOM),
    **dict.fromkeys(["item", "tolist", "numpy", "cpu", "equal", "allclose"], _DATA),
    **dict.fromkeys(["nonzero", "masked_select", "unique"], _DYNAMIC),
    **dict.fromkeys(["bmm", "einsum"], "for a head write hidden @ weight.T; " + _ROWS),
    **dict.fromkeys(["bincount", "histc"], _COUNTS),
    **dict.fromkeys(["index_put", "index_put_"], "use samp.add_at"),
    "double": "kernels have no float64; use .float()",
}


def advice_on(name: str) -> str:
    advice = _ADVICE.get(name, "docs/fusion.md lists what can be; compute the rest outside")
    return f"{name} cannot be traced: {advice}"
