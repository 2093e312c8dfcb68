"""Calls on logits whose columns are spread over the ranks of a process group."""

from typing import Any


class Shard:
    pass


def call_op(op: Any, shard: Shard, index_type: str | None, out: Any, *operands: Any) -> Any:
    raise NotImplementedError


def call_function(
    function: Any, shard: Shard, arguments: Any, statics: dict[str, Any], out: Any
) -> Any:
    raise NotImplementedError


def explain_function(function: Any, shard: Shard, arguments: Any, statics: dict[str, Any]) -> str:
    raise NotImplementedError
