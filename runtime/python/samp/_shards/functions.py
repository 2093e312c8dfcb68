"""`shard=` on a call of a traced function."""

from typing import Any

import samp
from samp._arguments import Values
from samp._shards.lookup import check_tensors, checked_together, find, find_plain
from samp._shards.shard import Shard
from samp._torch import are_plain


def call_function(
    function: Any, shard: Shard, arguments: Values, statics: dict[str, Any], out: Values | None
) -> Any:
    """`out` is flat."""
    is_plain = are_plain(arguments + (out or ()))
    call = find_plain(function._key, shard, arguments, statics) if is_plain else None
    if call is None:
        arguments = _checked(function, shard, arguments, statics, out)
        call = find(function._key, shard, arguments, statics)
    return samp._jit._nested(call.layout, call(arguments, out, is_plain))


def explain_function(
    function: Any, shard: Shard, arguments: Values, statics: dict[str, Any]
) -> str:
    arguments = _checked(function, shard, arguments, statics, None)
    return find(function._key, shard, arguments, statics).exchange.explain()


def _checked(
    function: Any, shard: Shard, arguments: Values, statics: dict[str, Any], out: Values | None
) -> Values:
    def check() -> Values:
        checked: Values = function._checked(arguments)
        names = [function._name_of(i) for i in range(len(checked))]
        check_tensors(function._name, names, checked, out)
        for name, value in statics.items():
            function._check_static(name, value)
        return checked

    return tuple(checked_together(function._name, shard, arguments, check))
