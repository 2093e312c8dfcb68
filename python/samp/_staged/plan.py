"""Cuts a trace into steps, at its products and its totals."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from samp._arguments import Values
from samp._staged import graphs, products
from samp._staged.loss import with_handle
from samp._staged.piece import Derive, OnRows, OnScalars, Piece
from samp._staged.walk import Walk
from samp._trace import graph, sequences
from samp._trace.errors import wrong
from samp._trace.graph import Node, Value, needed_by
from samp._trace.sizes import Size
from samp._trace.traced import public_type
from samp._types import TYPE_NAMES


class Step(NamedTuple):
    """Its outputs take the next free slots, after the arguments and the numbers."""

    # Takes the inputs, the shard, and the places of the inputs that are shards.
    run: Any
    inputs: tuple[int, ...]


class InTorch:
    """A step with one output, which autograd sees as it is."""

    def __init__(self, description: str, function: Callable[..., Any]) -> None:
        self._description, self._function = description, function

    def __call__(self, given: Values, shard: Any, spread: tuple[int, ...]) -> Values:
        return (self._function(*given),)

    def explain(self) -> str:
        return self._description and f"PyTorch: {self._description}"


class Plan:
    def __init__(
        self,
        owner: str,
        arguments: Sequence[Value | None],
        results: Sequence[Value],
        derive: Derive,
    ) -> None:
        self._owner, self._derive = owner, derive
        self._arguments = [each for each in arguments if each is not None]
        self.heads = _heads(results)
        groups = list(dict.fromkeys(map(graphs.rows_of, self.heads)))
        self._handle = None
        if len(groups) == 1:
            results, self._handle = with_handle(results, self.heads)
        self._results = results

        numbers = [each for each in needed_by(results) if each.node.kind == "number"]
        self.formulas = tuple(each.node.attributes["position"] for each in numbers)
        self._slots = {v: i for i, v in enumerate([*arguments, *numbers]) if v is not None}
        self._count = len(arguments) + len(numbers)
        # Matrices that a later piece reads. It computes any other again, to spare the memory.
        self._read_again = set(self._arguments)
        self.steps: list[Step] = []

        for rows in groups:
            self._walk([each for each in self.heads if graphs.rows_of(each) == rows])
        # Results that wait for no total share their program with the terms of the totals.
        terms = [v for each in self._awaited(results) for v in each.node.operands]
        self._provide([*terms, *[each for each in results if not self._awaited([each])]])
        self._provide(results)
        self.results = tuple(self._slots[each] for each in results)
        self.are_copied = _are_shared(results)

    def _is_input(self, value: Value) -> bool:
        return value in self._slots and (value.rank == 1 or value in self._read_again)

    def _ends_piece(self, value: Value) -> bool:
        return self._is_input(value) or graphs.is_done_by_torch(value)

    def _awaited(self, values: Sequence[Value]) -> list[Value]:
        """The nearest totals and products that they need, and that no step has given yet."""
        needed = graphs.upstream(values, self._ends_piece)
        return [v for v in needed if graphs.is_done_by_torch(v) and v not in self._slots]

    def _add(self, run: Any, inputs: Sequence[Value], outputs: Sequence[Value]) -> None:
        self.steps.append(Step(run, tuple(self._slots[each] for each in inputs)))
        self._slots |= {each: self._count + i for i, each in enumerate(outputs)}
        self._count += len(outputs)

    def _provide(self, values: Sequence[Value]) -> None:
        if awaited := self._awaited([each for each in values if each not in self._slots]):
            self._provide([v for each in awaited for v in each.node.operands])
        for each in awaited:
            if each not in self._slots:
                self._add(_in_torch(each), each.node.operands, [each])
                self._read_again.add(each)
        by_rows: dict[int | None, list[Value]] = {}
        for each in dict.fromkeys(values):
            if graphs.before_casts(each) in self._slots:
                self._cast(each)
            elif each not in self._slots:
                by_rows.setdefault(graphs.rows_of(each), []).append(each)
        for outputs in by_rows.values():
            self._piece(outputs)

    def _cast(self, value: Value) -> None:
        if value not in self._slots:
            self._cast(value.node.operands[0])
            self._add(_in_torch(value), value.node.operands, [value])

    def _inputs_of(self, outputs: Sequence[Value]) -> list[Value]:
        return [v for v in graphs.upstream(outputs, self._ends_piece) if self._is_input(v)]

    def _as_returned(self, outputs: Sequence[Value]) -> list[Value]:
        """A compiled backward would work on zeros for an output that the results only detach."""
        # What the handle is made of gets its gradient inside the piece.
        varying = graphs.with_gradient(self._results, [v for v in outputs if v is self._handle])
        return [each if each in varying else graph.detached(each) for each in outputs]

    def _piece(self, outputs: Sequence[Value]) -> None:
        inputs, returned = self._inputs_of(outputs), self._as_returned(outputs)
        if (rows := graphs.rows_of(outputs[0])) is None:
            row = Node("argument", "row").result("f32", 1, Size("one row", 1))
            returned = [graph.with_rows(each, row.rows) for each in returned]  # type: ignore[arg-type]
            piece = Piece(self._owner, [*inputs, row], returned, self._derive)
            like = next(each for each in self._arguments if each.rows is not None)
            self._add(OnScalars(piece), [*inputs, like], outputs)
            return
        if rows not in map(graphs.rows_of, inputs):
            alike = [v for v in self._slots if self._is_input(v) and graphs.rows_of(v) == rows]
            if not alike:
                wrong("no tensor has the rows of this value; make it outside", outputs[0].node.line)
            inputs.append(alike[0])
        self._add(OnRows(Piece(self._owner, inputs, returned, self._derive)), inputs, outputs)

    def _walk(self, heads: list[Value]) -> None:
        """It computes all that needs these logits and no total of them."""
        inside, later = set(heads), set(self.heads) - set(heads)
        needed = graphs.upstream(self._results, self._is_input)
        for value in needed:
            operands = () if self._is_input(value) else value.node.operands
            is_reached = not inside.isdisjoint(operands)
            if not later.isdisjoint(operands) or (is_reached and graphs.is_done_by_torch(value)):
                later.add(value)
            elif is_reached:
                inside.add(value)
        used = {*self._results, *[v for each in later for v in each.node.operands]}
        outputs = [each for each in needed if each in inside and each in used]
        operands = [v for each in heads for v in each.node.operands]
        self._provide([*operands, *[v for v in self._awaited(outputs) if v not in heads]])
        others = self._inputs_of(outputs)
        piece = Piece(self._owner, [*heads, *others], self._as_returned(outputs), self._derive)
        handle = outputs.index(self._handle) if self._handle in outputs else None
        walk = Walk(self._owner, piece, [each.node for each in heads], handle, self._derive)
        self._add(walk, [*operands, *others], outputs)
        self._read_again.update(outputs)


def _heads(results: Sequence[Value]) -> list[Value]:
    """The products that no other one needs. PyTorch computes the rest whole."""
    found = [each for each in needed_by(results) if each.node.kind == "product"]
    inner = set(needed_by(v for each in found for v in each.node.operands))
    return [each for each in found if each not in inner]


def _in_torch(value: Value) -> InTorch:
    node, dtype = value.node, public_type(TYPE_NAMES[value.dtype])
    if node.kind == "product":
        axis, adds_later = node.attributes["axis"], node.attributes["adds_later"]
        whole = functools.partial(products.whole, axis, adds_later, dtype)
        return InTorch(f"a whole product (line {node.line.number})", whole)
    if node.name == "carrying":
        return InTorch("", lambda scalar, zero: scalar + zero.to(dtype))
    if node.kind == "across":
        name, options, is_over_time = node.name, node.attributes, value.rows is not None
        description = f"{name} over {'time' if is_over_time else 'rows'} (line {node.line.number})"
        if name == sequences.SPREAD:
            return InTorch(description, lambda x, *shape: x[:, None].expand(shape).flatten())
        if is_over_time:
            return InTorch(description, lambda x, *shape: getattr(x.reshape(shape), name)(1))
        return InTorch(description, lambda x: getattr(x, name)(**options))
    return InTorch("", (lambda x: x.detach()) if node.is_detached else lambda x: x.to(dtype))


def _are_shared(results: Sequence[Value]) -> tuple[bool, ...]:
    """Whether each may have the memory of an argument, or of an earlier result."""
    sources = [graphs.before_casts(each) for each in results]
    return tuple(v.node.kind == "argument" or v in sources[:i] for i, v in enumerate(sources))
