"""Finds the agreed `Call` for some arguments, eagerly or under Dynamo."""

import operator
from collections.abc import Callable
from typing import Any

import samp
from samp import _slices, _torch
from samp._arguments import Values, check_output, is_tensor
from samp._shards import peers
from samp._shards.agreement import agree
from samp._shards.call import Call
from samp._shards.request import Request
from samp._shards.shard import Shard, kept_for_graph
from samp._torch import Tensor
from samp._tracer.errors import unsupported
from samp._tracer.sizes import Source, UnknownSize
from samp._tracer.traced import is_tracing

# The functions that stand for ops, by their keys.
op_functions: dict[str, Any] = {}

# The calls of the latest Shard with each set of values. A capture cannot compare notes, so there
# a new Shard with the same values takes these.
_latest: dict[Values, dict[Values, list[Call]]] = {}


def _plain_signature(key: str, arguments: Values, statics: dict[str, Any]) -> Values:
    types = [(v.dtype, v.ndim) if isinstance(v, Tensor) else type(v) for v in arguments]
    return key, *types, *statics.items(), *map(type, statics.values())


def find_plain(key: str, shard: Any, arguments: Values, statics: dict[str, Any]) -> Call | None:
    """For plain tensors and numbers. Each step here costs host time in an engine's loop."""
    try:
        calls: list[Call] = shard._calls[_plain_signature(key, arguments, statics)]
    except (AttributeError, KeyError, TypeError):
        return None
    for call in calls:
        for (i, axis), size in call.fixed:
            if arguments[i].shape[axis] != size:
                break
        else:
            return call
    return None


def find(key: str, shard: Shard, arguments: Values, statics: dict[str, Any]) -> Call:
    """For checked arguments. `key` is that of a traced function."""
    device, batch = _device_of(arguments), _slices.batch_among(arguments)
    if batch:
        arguments = tuple([_slices.flattened(each, batch) for each in arguments])
    kinds = tuple([samp._jit._kind_of(each) for each in arguments])
    if _torch.is_compiling():
        # Dynamo must hold constant exactly those sizes that the trace asks for.
        constants = tuple([(name, _torch.held_constant(each)) for name, each in statics.items()])
        sizes: Values = ()
        while isinstance(
            found := _find_outside_graph(key, shard._key, kinds, sizes, constants, device), tuple
        ):
            sizes += ((found, operator.index(arguments[found[0]].shape[found[1]])),)
        known: Call = getattr(_for_dynamo, found)
        return known

    shapes = [(i, each.shape) for i, each in enumerate(arguments) if is_tensor(each)]
    given = {(i, axis): n for i, shape in shapes for axis, n in enumerate(shape)}
    examples = {at: int(_torch.example(n)) for at, n in given.items()}
    call = _find(key, shard, kinds, examples, statics, device)
    for at, _ in call.fixed:
        # A tracer of PyTorch's must hold these constant.
        int(given[at])
    if not batch and _torch.are_plain(arguments):
        signature = _plain_signature(key, arguments, statics)
        if call not in shard._calls.setdefault(signature, []):
            shard._calls[signature].append(call)
    return call


def _device_of(arguments: Values) -> str:
    tensors = [each for each in _torch.tensors_among(arguments) if each.ndim > 0]
    return str(tensors[0].device) if tensors else "cpu"


def _find(
    key: str,
    shard: Shard,
    kinds: Values,
    sizes: dict[Source, int],
    statics: dict[str, Any],
    device: str,
) -> Call:
    # 1, 1.0 and True are equal, but trace differently.
    signature = key, kinds, frozenset((name, type(v), v) for name, v in statics.items())
    values = peers.Group(shard.group).handle, shard.first, shard.total, shard.max_top_k
    calls: list[Call] = shard._calls.get(signature, [])
    if not calls and peers.is_capturing():
        calls = _latest.get(values, {}).get(signature, [])
    for call in calls:
        if all(sizes.get(at, size) == size for at, size in call.fixed):
            for at, _ in call.fixed:
                if at not in sizes:
                    raise UnknownSize(at)
            return call
    function = samp._jit._functions[key]
    call = agree(Request(function, key in op_functions, kinds, sizes, statics, device), shard)
    shard._calls.setdefault(signature, []).append(call)
    _latest.setdefault(values, {})[signature] = shard._calls[signature]
    return call


_for_dynamo = _torch.Attributes()


@_torch.runs_outside_graph
def _find_outside_graph(
    key: str, shard: str, kinds: Values, sizes: Values, statics: Values, device: str
) -> str | Source:
    """The name of the call in `_for_dynamo`, or else the size that is needed next."""
    try:
        call = _find(key, kept_for_graph(shard), kinds, dict(sizes), dict(statics), device)
    except UnknownSize as unknown:
        return unknown.source
    setattr(_for_dynamo, f"call{id(call)}", call)
    return f"call{id(call)}"


def checked_together(owner: str, shard: Any, given: Values, check: Callable[[], Any]) -> Any:
    """What `check` returns. If it raises, so do the ranks that wait to compare this call."""
    if not isinstance(shard, Shard):
        raise TypeError(f"{owner}: shard: expected a samp.Shard, got {type(shard).__name__}")
    if _torch.torch is None:
        raise TypeError(f"{owner}: shard= needs PyTorch 2.4 or later")
    if _torch.is_compiling():
        return check()
    if is_tracing():
        unsupported(f"{owner}: shard= cannot be traced; give it to the call of the whole function")
    with peers.Meeting(peers.Group(shard.group), owner, _device_of(given)).sharing_errors():
        return check()


def check_tensors(owner: str, names: list[str], arguments: Values, out: Values | None) -> None:
    """`torch.distributed` takes no other library's."""
    for name, each in (*zip(names, arguments, strict=True), *[("out", v) for v in out or ()]):
        if (is_tensor(each) or name == "out") and not isinstance(each, Tensor):
            raise TypeError(
                f"{owner}: {name}: shard= needs PyTorch's tensors, got {type(each).__name__}"
            )
    for each in out or ():
        check_output(owner, "out", each)
    if not _torch.tensors_among(arguments):
        raise TypeError(f"{owner}: shard= needs logits, but no argument is a tensor")
