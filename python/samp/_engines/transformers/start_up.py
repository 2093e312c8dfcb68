"""Whether samp can take over from this Transformers. Each function gives the cause if not."""

import functools
import importlib
from typing import Any

import transformers

from samp import _engines
from samp._check.rows import FEW
from samp._check.trial import Trial
from samp._engines import fingerprints
from samp._engines.transformers import calls, known, watched
from samp._engines.transformers.steps import Step

_SERIES = "5"
# The emulator compiles only what a call needs.
_CHECKED_DEVICES = ("cuda",)
# For each program, chain, width and device that is warmed up.
_faults: dict[tuple[Any, ...], str | None] = {}


def why_not_transformers() -> str | None:
    if transformers.__version__.split(".")[0] != _SERIES:
        return f"it needs Transformers {_SERIES}.x, and this is {transformers.__version__}"
    try:
        importlib.import_module("samp._engines.transformers.loop")
    except (AttributeError, ImportError) as error:
        return f"it needs what this Transformers lacks ({error})"
    return _change_of_loop()


@functools.cache
def _change_of_loop() -> str | None:
    folder = fingerprints.source_folder("transformers")
    return fingerprints.changes(folder, watched.PARTS, known).get("sampling")


def why_not_kernels(program: Any, chain: list[Step], scores: Any) -> str | None:
    key = program, tuple([each.form for each in chain]), scores.shape[1], scores.device
    if key not in _faults:
        name = " + ".join([*(each.form.kind.__name__ for each in chain), program.__name__])
        _faults[key] = _fault(name, calls.on_hard_rows(program, chain, scores, FEW))
    return _faults[key]


def _fault(name: str, call: functools.partial[Any]) -> str | None:
    if call.args[0].device.type in _CHECKED_DEVICES:
        return _engines.warm_up({name: call}).get(name)
    try:
        Trial.of(call)
    except Exception as error:
        return f"{name} does not compile: {error}"
    return None
