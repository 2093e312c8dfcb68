"""GPU kernels for LLM sampling, compiled on first use. docs/python.md is the manual."""

from samp import _ops
from samp._native import NotCompiledError, ProgramError, __version__
from samp._ops import *  # noqa: F403  The build generates it from the ops' definitions.
from samp._program import Program, compile
from samp._serving import Statistics, is_strict, set_strict, statistics, warm_up

__all__ = [
    "NotCompiledError",
    "Program",
    "ProgramError",
    "Statistics",
    "__version__",
    "compile",
    "is_strict",
    "set_strict",
    "statistics",
    "warm_up",
]
__all__ += _ops.__all__
