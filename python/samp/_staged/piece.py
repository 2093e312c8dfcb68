"""A part of a trace that is one program, with its forward and its backward."""

import hashlib
from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any

from samp import _differentiate
from samp._arguments import Values, is_tensor, wanted_among
from samp._call import batches
from samp._differentiate.programs import MARKS
from samp._nested import leaves
from samp._staged import graphs
from samp._torch import torch
from samp._trace.graph import Value, needed_by
from samp._trace.record import Record
from samp._trace.sizes import Size
from samp._trace.traced import Traced
from samp._types import TYPE_NAMES

# Makes a traced function of a body that takes plain values, with these names for its arguments.
Derive = Callable[[Callable[..., Any], Sequence[str]], Any]


class Piece:
    """Computes `outputs` from `inputs`. Its first input that is no scalar gives the device."""

    def __init__(
        self, owner: str, inputs: Sequence[Value], outputs: Sequence[Value], derive: Derive
    ) -> None:
        self.inputs = [graphs.argument_like(each, i) for i, each in enumerate(inputs)]
        self.outputs = graphs.substituted(outputs, dict(zip(inputs, self.inputs, strict=True)))
        record = Record(self.inputs, tuple(map(Traced, self.outputs)))
        names = _distinct([_name_of(each) for each in inputs])
        self.forward = derive(_differentiate.forward_of(record, owner), names)
        self.backward = derive(_differentiate.backward_of(record, owner), names)

    def __call__(self, given: Values, shard: Any = None, spread: tuple[int, ...] = ()) -> Values:
        """With gradients. `spread` has the places of the inputs that are shards."""
        given, shard = tuple([with_dense_columns(v) for v in given]), shard if spread else None
        if wanted := wanted_among(given):
            call = _differentiate.Call(self.forward, self.backward, wanted, shard, spread)
            return tuple(_differentiate.differentiable(call, given, False))
        return self.run(given, (), shard, spread)[0]

    def run(
        self,
        given: Values,
        wanted: tuple[int, ...],
        shard: Any,
        spread: tuple[int, ...],
        out: Values | None = None,
    ) -> tuple[Values, Values]:
        """The outputs, and what the backward needs for the inputs `wanted`."""
        marked, saved = self.forward(*given, out=out, shard=shard, _wanted=wanted, _spread=spread)
        return tuple([v.result if isinstance(v, MARKS) else v for v in marked]), leaves(saved)

    def prepare(
        self, given: Values, wanted: tuple[int, ...], shard: Any, spread: tuple[int, ...]
    ) -> None:
        """Traces and plans what `run` would."""
        self.forward._specialize(given, {"_wanted": wanted, "_spread": spread}, shard)

    def explain(self) -> str:
        """For whole rows."""
        examples = tuple(map(_example_of, self.inputs))
        return str(self.forward._specialize(examples, {"_wanted": (), "_spread": ()}).explain())

    def digest(self) -> str:
        """The same in every process that has this program."""
        values = list(dict.fromkeys([*self.inputs, *needed_by(self.outputs)]))
        places = {each: i for i, each in enumerate(values)}
        rows = list(dict.fromkeys(map(graphs.rows_of, values)))
        recipe = [
            (
                *(v.node.kind, v.node.name, v.node.labels, v.node.attributes, v.node.is_detached),
                [places[each] for each in v.node.operands],
                *(v.node.results.index(v), v.dtype, v.rank, rows.index(graphs.rows_of(v))),
                v.width.static() if isinstance(v.width, Size) else v.width,
            )
            for v in values
        ]
        return hashlib.sha256(
            repr((recipe, [places[v] for v in self.outputs])).encode()
        ).hexdigest()


class OnRows:
    """A step whose outputs have rows."""

    def __init__(self, piece: Piece) -> None:
        self.piece = piece

    def __call__(self, given: Values, shard: Any, spread: tuple[int, ...]) -> Values:
        batch, results = batches.batch_among(given), self.piece(given, shard, spread)
        return tuple([batches.folded(each, batch) for each in results]) if batch else results

    def explain(self) -> str:
        return self.piece.explain()


class OnScalars(OnRows):
    """A step on totals. A program needs rows, so its last input is a vector with one."""

    def __call__(self, given: Values, shard: Any, spread: tuple[int, ...]) -> Values:
        row = given[-1].new_empty(1, dtype=torch.float32)
        return tuple([each.view(()) for each in self.piece((*given[:-1], row))])


def with_dense_columns(x: Any) -> Any:
    return x.contiguous() if is_tensor(x) and x.ndim > 1 and x.stride(-1) != 1 else x


def _name_of(value: Value) -> str:
    if value.node.kind in ("argument", "number", "across"):
        return value.node.name
    return "logits" if value.node.kind == "product" else "earlier"


def _distinct(names: list[str]) -> tuple[str, ...]:
    return tuple(f"{v}_{i}" if v in names[:i] else v for i, v in enumerate(names))


def _example_of(value: Value) -> Any:
    sizes = [value.rows, value.width][: 0 if value.rows is None else value.rank]
    shape = [each.root.example or 0 if isinstance(each, Size) else each for each in sizes]
    return SimpleNamespace(dtype=TYPE_NAMES[value.dtype], shape=tuple(shape))
