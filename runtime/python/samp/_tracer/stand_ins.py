"""The border between the user's function and the trace."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from samp._tracer.traced import Traced


def run_on_stand_ins(
    function: Callable[..., Any], arguments: Sequence[Traced | None], statics: Mapping[str, Any]
) -> Any:
    """The only way to run the user's function, which sees tensors and numbers, with their batch.

    Only plain `Traced` values, whose rows are one dimension, go in and come out.
    """
    return function(*arguments, **statics)
