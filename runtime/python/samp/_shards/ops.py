"""`shard=` on an op, which becomes a traced function of that one op."""

import collections
import inspect
import threading
from typing import Any

import samp
from samp import _torch
from samp._arguments import Values
from samp._op import Op
from samp._shards.agreement import LOGITS
from samp._shards.exchanges import TOKEN_OPERANDS, folded
from samp._shards.lookup import check_tensors, checked_together, find, find_plain, op_functions
from samp._shards.shard import Shard
from samp._torch import Tensor, are_plain

_INDEX_TYPES = {"torch.int32": "i32", "torch.int64": "i64"}

# The key of each op's function.
_keys: dict[str, str] = {}
_making = threading.Lock()


def call_op(op: Op, shard: Shard, index_type: str | None, out: Any, *operands: Any) -> Values:
    count = len(op.inputs)
    if (out is None or isinstance(out, tuple)) and are_plain(operands + (out or ())):
        inputs, statics = operands[:count], _statics(op, operands[count:], index_type, out)
        if call := find_plain(_keys.get(op.name, ""), shard, inputs, statics):
            return call(inputs, out, is_plain=True)

    def check() -> Values:
        checked, outputs = op._checked(operands, out)
        check_tensors(op.name, [each.name for each in op.inputs], checked[:count], outputs)
        batch = _batch(op, checked)
        return _as_traced(op, checked[:count], batch), checked[count:], outputs, batch

    inputs, attributes, outputs, batch = checked_together(op.name, shard, operands, check)
    statics = _statics(op, attributes, index_type, outputs)
    call = find(_key_outside_graph(op.name), shard, inputs, statics)
    if batch or _has_requests(op):
        return call(inputs, outputs, is_plain=False)
    # The logits are a single row.
    rows = None if outputs is None else tuple([each[None] for each in outputs])
    results = call(inputs, rows, is_plain=False)
    return tuple([each[0] for each in results] if outputs is None else outputs)


def _statics(op: Op, attributes: Values, index_type: str | None, out: Values | None) -> Any:
    statics = {slot.name: each for slot, each in zip(op.attributes, attributes, strict=True)}
    statics["index_type"] = index_type
    if out is not None:
        # Its types choose, each for itself.
        types = [_INDEX_TYPES.get(str(getattr(each, "dtype", None))) for each in out]
        chosen = [each for each in types if each is not None]
        statics["index_type"] = chosen[0] if chosen else index_type
        if len(set(chosen)) > 1:
            statics["index_types"] = tuple(types)
    return statics


def _has_requests(op: Op) -> bool:
    return "offsets" in [each.name for each in op.inputs]


def _batch(op: Op, operands: Values) -> Values:
    """The leading dimensions of the logits."""
    for slot, each in zip(op.inputs, operands, strict=False):
        if slot.name in LOGITS and isinstance(each, Tensor) and each.ndim > 0:
            return tuple(each.shape[:-1])
    raise TypeError(f"{op.name}: shard= needs logits: a tensor with columns")


def _as_traced(op: Op, inputs: Values, batch: Values) -> Values:
    """A traced function takes no vector for logits, and no batch beside requests."""
    if len(batch) == 1 or (batch and not _has_requests(op)):
        return inputs
    return tuple(
        [
            folded(each, batch)
            if isinstance(each, Tensor)
            and each.ndim > 0
            and (slot.name in TOKEN_OPERANDS or not _has_requests(op))
            else each
            for slot, each in zip(op.inputs, inputs, strict=True)
        ]
    )


@_torch.runs_outside_graph
def _key_outside_graph(name: str) -> str:
    with _making:
        if name not in _keys:
            function = _as_function(getattr(samp._ops, f"_{name}_op"))
            op_functions[function._key] = function
            _keys[name] = function._key
    return _keys[name]


def _as_function(op: Op) -> Any:
    def body(*inputs: Any, index_type: str | None, index_types: Values = (), **given: Any) -> Any:
        attributes = [given[each.name] for each in op.attributes]
        results = op.record((*inputs, *attributes), index_type, None)
        casts = {i: {"i32": "int", "i64": "long"}[v] for i, v in enumerate(index_types) if v}
        typed = [getattr(v, casts[i])() if i in casts else v for i, v in enumerate(results)]
        # Messages then call the results what the op does.
        named: Any = collections.namedtuple("named", op.output_names[: len(typed)])  # type: ignore[misc]
        return named(*typed)

    body.__name__ = op.name
    parameters = [inspect.Parameter(v.name, inspect.Parameter.POSITIONAL_ONLY) for v in op.inputs]
    body.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    return samp.jit(body)
