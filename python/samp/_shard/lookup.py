"""What `shard=` adds to a call: checks that the ranks hear of, and finding the agreed `Call`."""

import contextlib
from collections.abc import Callable
from typing import Any

from samp import _torch
from samp._arguments import Values, check_output, is_tensor
from samp._call import batches, op_functions
from samp._call.direct import Route, sizes_of
from samp._call.families import Family
from samp._call.specialization import holds_for
from samp._shard import peers
from samp._shard.agreement import agree
from samp._shard.call import Call
from samp._shard.request import Request
from samp._shard.shard import Shard
from samp._torch import Tensor
from samp._trace.errors import unsupported
from samp._trace.head import Vocabulary
from samp._trace.sizes import Source
from samp._trace.traced import is_tracing

# The calls of the latest Shard with each set of values. A capture cannot compare notes, so there
# a new Shard with the same values takes these.
_latest: dict[Values, dict[Values, list[Call]]] = {}


class Found:
    """Stands for a `Specialization`: an agreed call, with this rank's present trace of it."""

    weights: Values = ()

    def __init__(self, call: Call, trace: Any) -> None:
        self.call, self.fixed, self.spread = call, call.fixed, call.spread_arguments
        self.compared, self.forward, self.backward = trace.compared, trace.forward, trace.backward
        self.held = trace.held
        self.route = None if trace.held else trace.route and Route(sizes_of(call.fixed), call)

    def run(self, arguments: Values, out: Values | None) -> Any:
        return self.call(arguments, out, is_plain=False)

    def explain(self) -> str:
        return self.call.exchange.explain()


def find(
    function: Any, family: Family, shard: Shard, kinds: Values, sizes: dict[Source, int]
) -> Any:
    """Raises UnknownSize if it needs more than `sizes`."""
    refusal = None
    if not (function._is_own or function._is_derived or kinds in family.without_heads):
        # Only a trace tells whether the shards are weights. If not, it needed whole rows.
        vocabulary = Vocabulary(shard.total)
        with sharing_errors(function._name, shard):
            try:
                if found := function._find(family, kinds, sizes, vocabulary=vocabulary):
                    return found
            except Exception as error:
                if vocabulary.is_met:
                    raise
                refusal = error if isinstance(error, TypeError) else None
    try:
        found = _for_logits(function, family, shard, kinds, sizes)
    except ValueError:
        # Hidden states are no shards, which is not what the user has to hear.
        if refusal is None:
            raise
        raise refusal from None
    family.without_heads.add(kinds)
    return found


def _found(call: Any, trace: Any) -> Any:
    if trace.program is None:
        return trace.on_shards(call.spread_arguments, call.fixed)
    return Found(call, trace)


def _for_logits(
    function: Any, family: Family, shard: Shard, kinds: Values, sizes: dict[Source, int]
) -> Any:
    # 1, 1.0 and True are equal, but trace differently.
    statics = family.statics
    signature = function._key, kinds, frozenset((n, type(v), v) for n, v in statics.items())
    values = peers.Group(shard.group).handle, shard.first, shard.total, shard.max_top_k
    calls: list[Call] = shard._calls.get(signature, [])
    if not calls and peers.is_capturing():
        calls = _latest.get(values, {}).get(signature, [])
    for call in calls:
        if holds_for(call.fixed, sizes):
            with sharing_errors(function._name, shard):
                trace = function._find(family, kinds, sizes | call.whole_sizes)
            # Only a new program takes new notes: this rank alone may have traced again.
            if call.is_of(trace):
                return _found(call, trace)
    request = Request(function, family, op_functions.is_of_op(function), kinds, sizes)
    call, trace = agree(request, shard)
    shard._calls.setdefault(signature, []).append(call)
    _latest.setdefault(values, {})[signature] = shard._calls[signature]
    return _found(call, trace)


def sharing_errors(owner: str, shard: Shard | None) -> contextlib.AbstractContextManager[None]:
    """If this rank raises inside, so do the ranks that wait to compare this call."""
    if shard is None or _torch.is_compiling():
        return contextlib.nullcontext()
    return peers.Meeting(peers.Group(shard.group), owner).sharing_errors()


def checked_arguments(
    function: Any, shard: Shard, arguments: Values, statics: dict[str, Any], out: Values | None
) -> Values:
    """For a traced function."""

    def check() -> Values:
        checked: Values = function._checked(arguments, statics)
        check_tensors(function._name, function._name_of, checked, out)
        batches.batch_of(function._name, function._name_of, checked)
        return checked

    return tuple(checked_together(function._name, shard, check))


def checked_together(owner: str, shard: Any, check: Callable[[], Any]) -> Any:
    """What `check` returns. Its errors are shared."""
    if not isinstance(shard, Shard):
        raise TypeError(f"{owner}: shard: expected a samp.Shard, got {type(shard).__name__}")
    if _torch.torch is None:
        raise TypeError(f"{owner}: shard= needs PyTorch 2.4 or later")
    if not _torch.is_compiling() and is_tracing():
        unsupported(f"{owner}: shard= cannot be traced; give it to the call of the whole function")
    with sharing_errors(owner, shard):
        return check()


def check_tensors(
    owner: str, name_of: Callable[[int], str], arguments: Values, out: Values | None
) -> None:
    """`torch.distributed` takes no other library's."""
    named = [(name_of(i), each) for i, each in enumerate(arguments)]
    for name, each in (*named, *[("out", v) for v in out or ()]):
        if (is_tensor(each) or name == "out") and not isinstance(each, Tensor):
            raise TypeError(
                f"{owner}: {name}: shard= needs PyTorch's tensors, got {type(each).__name__}"
            )
    for each in out or ():
        check_output(owner, "out", each)
    if not _torch.tensors_among(arguments):
        raise TypeError(f"{owner}: shard= needs logits, but no argument is a tensor")
