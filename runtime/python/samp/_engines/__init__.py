"""What the plugins for vLLM, SGLang and Transformers share. docs/engines.md is their manual.

A plugin replaces parts of an engine, such as its sampling and its verification. At start-up it asks
`why_not_device`, `fingerprints.changes` and `warm_up` about them, and gives any cause to `leave`.
"""

import re

from samp._engines import fingerprints
from samp._engines.fallback import (
    StrictError,
    is_on,
    leave,
    log_fallback,
    log_through,
    logger,
    why_not_device,
)
from samp._engines.warm_up import warm_up
from samp._native import __version__

__all__ = [
    "MOST_LOGPROBS",
    "StrictError",
    "check_version",
    "fingerprints",
    "is_on",
    "leave",
    "log_fallback",
    "log_through",
    "logger",
    "warm_up",
    "why_not_device",
]

# The most log-probabilities that one selection gives.
MOST_LOGPROBS = 4096


def check_version(engine: str, found: str, series: str) -> None:
    """Plugins rely on engines' internals. The series "1.0" admits 1.0.1 and 1.0rc1."""
    if not re.match(rf"{re.escape(series)}(?!\d)", found):
        raise RuntimeError(
            f"samp {__version__} works with {engine} {series}.x, but this is {engine} {found}; "
            "install versions that fit, or run without samp"
        )
