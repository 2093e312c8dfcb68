"""Functions of traced values that need no PyTorch. Everything else is a method."""

from collections.abc import Sequence
from typing import Any

from samp._tracer.stand_ins import call


def where(condition: Any, x: Any, y: Any) -> Any:
    """x where the condition holds, and y elsewhere."""
    return call("where", condition, x, y)


def maximum(x: Any, y: Any) -> Any:
    return call("maximum", x, y)


def minimum(x: Any, y: Any) -> Any:
    return call("minimum", x, y)


def exp(x: Any) -> Any:
    return call("exp", x)


def log(x: Any) -> Any:
    return call("log", x)


def sqrt(x: Any) -> Any:
    return call("sqrt", x)


def tanh(x: Any) -> Any:
    return call("tanh", x)


def sigmoid(x: Any) -> Any:
    return call("sigmoid", x)


def cat(tensors: Sequence[Any], dim: int) -> Any:
    """The tensors side by side. `dim` cannot be the rows."""
    return call("cat", tensors, dim)


def arange(count: int) -> Any:
    """The numbers of so many columns."""
    return call("arange", count)
