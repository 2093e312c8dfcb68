"""What a suite is made of."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

SAMP = "samp"
FLOOR = "floor"
EAGER = "PyTorch"
COMPILED = "torch.compile"
TRITON = "Triton"
FLASHINFER = "FlashInfer"
SGLANG = "SGLang"
VLLM = "vLLM"
TRL = "TRL"
LIGER = "Liger"
PEERS = (EAGER, COMPILED, TRITON, FLASHINFER, SGLANG, VLLM, TRL, LIGER)

# Takes one of the inputs.
Call = Callable[[Any], Any]
# Gives figures by their names, such as "us".
Meter = Callable[[Call, Sequence[Any]], Mapping[str, float]]


class UnsupportedError(Exception):
    """A known gap, which is reported and does not fail the run."""


class Work(NamedTuple):
    """A case as samp or one peer does it."""

    inputs: Sequence[Any]
    # The ways to do it, by name. A peer is credited with its fastest.
    routes: Mapping[str, Call]
    meters: Sequence[Meter]
    # Makes the call, and raises AssertionError if its results are wrong.
    check: Callable[[Call], None] | None = None


class Case(NamedTuple):
    name: str
    # Takes SAMP or one of `peers`. Only a worker process calls it.
    make: Callable[[str], Work]
    peers: Sequence[str] = ()
    # It gets a new process and empty caches, and no call before it is measured.
    is_cold: bool = False
    # One process does samp's part of a group, whose cases share a long warm-up.
    group: str = ""
    # It is made and measured in `torch.inference_mode`.
    is_inference: bool = False


class Figure(NamedTuple):
    """One without a name has only a note, which says why."""

    route: str
    figure: str
    value: float | None
    note: str = ""


def figures_of(work: Work) -> Iterable[Figure]:
    """Checks and measures each route. An error while measuring escapes: it may end a capture."""
    for route, call in work.routes.items():
        try:
            if work.check:
                work.check(call)
        except AssertionError as error:
            note = f"wrong: {describe(error)}"
        except Exception as error:
            yield failure(error, route)
            continue
        else:
            note = ""
        for meter in work.meters:
            for name, value in meter(call, work.inputs).items():
                yield Figure(route, name, value, note)


def failure(error: Exception, route: str = "") -> Figure:
    is_known = isinstance(error, UnsupportedError | ModuleNotFoundError)
    return Figure(route, "", None, f"{'skipped' if is_known else 'failed'}: {describe(error)}")


def describe(error: Exception) -> str:
    words = " ".join(str(error).split())[:300]
    is_plain = isinstance(error, AssertionError | UnsupportedError)
    return words if is_plain else f"{type(error).__name__}: {words}"
