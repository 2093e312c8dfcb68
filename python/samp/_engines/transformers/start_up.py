"""Whether samp can take over from this Transformers. Each function gives the cause if not."""

import functools
import importlib
import itertools
from collections.abc import Sequence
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
    """At its first use, a chain is warmed up in every form that a later step may give it."""
    key = _key(program, chain, scores)
    if key not in _faults:
        name = " + ".join([*(each.form.kind.__name__ for each in chain), program.__name__])
        forms = itertools.product(*[[each, *each.others()] for each in chain])
        chains = {_key(program, each, scores): list(each) for each in forms}
        names = {each: f"{name} (form {place})" for place, each in enumerate(chains, 1)}
        faults = _faults_of(
            {
                names[k]: calls.on_hard_rows(program, each, scores, FEW)
                for k, each in chains.items()
            },
            scores.device,
        )
        _faults.update({each: faults.get(names[each]) for each in chains})
    return _faults[key]


def _key(program: Any, chain: Sequence[Step], scores: Any) -> tuple[Any, ...]:
    return program, tuple([each.form for each in chain]), scores.shape[1], scores.device


def _faults_of(by_name: dict[str, functools.partial[Any]], device: Any) -> dict[str, str]:
    if device.type in _CHECKED_DEVICES:
        return _engines.warm_up(by_name)
    faults = {}
    for name, call in by_name.items():
        try:
            Trial.of(call)
        except Exception as error:
            faults[name] = f"{name} does not compile: {error}"
    return faults
