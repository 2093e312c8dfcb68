"""Reverse-mode differentiation of a traced graph."""

import heapq
from collections.abc import Collection, Sequence
from typing import NamedTuple

from samp._differentiate.cotangent import Cotangent
from samp._differentiate.rules import is_flat_in, rule_for
from samp._differentiate.values import widened
from samp._trace import dtypes, graph
from samp._trace.graph import Node, Value, needed_by, redone


class Share(NamedTuple):
    """A part of an argument's gradient. A kernel handles each row alone, so others add rows up."""

    argument: Value
    values: Value
    # Set if all rows use the whole argument.
    is_shared: bool = False
    # Set if each uses this row of it.
    slots: Value | None = None


def _is_cast_of_argument(value: Value) -> bool:
    return value.node.kind == "argument" or (
        value.node.name in ("arith.extf", "arith.truncf")
        and _is_cast_of_argument(value.node.operands[0])
    )


def _along_columns(vector: Value, cols: int) -> Value:
    if vector.number is not None:
        return graph.repeat(graph.constant(vector.number, vector.dtype), cols)
    return graph.repeat(graph.as_row(vector), cols)


class Reversal:
    """Of the graph of `results`, with respect to the arguments `wanted`."""

    def __init__(self, results: Sequence[Value], wanted: Collection[Value]) -> None:
        self._wanted, self._varies = set(wanted), set(wanted)
        # For a value that has no gradient, an op without a rule on the way to it.
        self.obstacles: dict[Value, Node] = {}
        for value in needed_by(results):
            if places := self._varying_places(value):
                self._varies.add(value)
                self._note_obstacle(value, places)

    def has_gradient(self, result: Value) -> bool:
        return result in self._varies and result not in self.obstacles

    def why_not(self, owner: str, result: Value) -> str | None:
        """Set if it depends on an argument in a way that has no gradient."""
        if (node := self.obstacles.get(result)) is None:
            return None
        return (
            f"{node.line}: {owner}: no gradient can pass through this {node.name}; detach its "
            "operand, or the result"
        )

    def shares(self, seeds: Sequence[tuple[Value, Value]]) -> list[Share]:
        """Takes results with their gradients."""
        self._pending: dict[Value, Cotangent] = {}
        self._latest_first: list[tuple[int, int, Value]] = []
        for result, gradient in seeds:
            self._add(result, Cotangent.of(widened(gradient)))
        shares = []
        while self._latest_first:
            value = heapq.heappop(self._latest_first)[-1]
            if share := self._pass_on(value, self._pending.pop(value)):
                shares.append(share)
        return shares

    def _varying_places(self, value: Value) -> list[int]:
        if value.dtype not in dtypes.FLOATS or value.node.is_detached:
            return []
        return [
            place
            for place, operand in enumerate(value.node.operands)
            if operand in self._varies and not is_flat_in(value, place)
        ]

    def _note_obstacle(self, value: Value, places: list[int]) -> None:
        for place in places:
            if earlier := self.obstacles.get(value.node.operands[place]):
                self.obstacles[value] = earlier
            elif not self._can_pass(value, place):
                self.obstacles[value] = value.node

    def _can_pass(self, value: Value, place: int) -> bool:
        operand = value.node.operands[place]
        if value.node.name == "take_rows":
            return _is_cast_of_argument(operand)
        if value.node.name == "per_column":
            steps = [each.node for each in needed_by([operand]) if each in self._varies]
            return all(each.kind in ("argument", "elementwise") for each in steps)
        return rule_for(value, place) is not None

    def _add(self, value: Value, cotangent: Cotangent) -> None:
        cotangent = cotangent._replace(like=value)
        if value in self._pending:
            self._pending[value] = self._pending[value].plus(cotangent)
        else:
            self._pending[value] = cotangent
            rank = -value.node.order, value.node.results.index(value)
            heapq.heappush(self._latest_first, (*rank, value))

    def _pass_on(self, value: Value, cotangent: Cotangent) -> Share | None:
        node = value.node
        if node.kind == "argument" or value in self._wanted:
            if value.rows is None:
                return Share(value, cotangent.dense().value, is_shared=True)
            dense = graph.with_rows(cotangent.dense().value, value.rows)
            return Share(value, dtypes.cast(dense, value.dtype))
        if node.name == "take_rows":
            table, slots = node.operands
            return Share(needed_by([table])[0], cotangent.dense().value, slots=slots)
        if node.name == "per_column" and node.operands[0].node.kind == "argument":
            return Share(node.operands[0], cotangent.dense().value, is_shared=True)
        if node.name == "per_column":
            self._add(self._broadcast_first(node.operands[0], value.cols), cotangent)
            return None
        for place in self._varying_places(value):
            rule = rule_for(value, place)
            assert rule is not None
            self._add(node.operands[place], rule(cotangent, value, place))
        return None

    def _broadcast_first(self, vector: Value, cols: int) -> Value:
        """The vector's last op, done in every row, which leaves the sum over rows to the end."""
        operands = [_along_columns(each, cols) for each in vector.node.operands]
        pairs = zip(vector.node.operands, operands, strict=True)
        for old, new in pairs:
            if old in self._varies:
                self._varies.add(new)
        return redone(vector, operands)
