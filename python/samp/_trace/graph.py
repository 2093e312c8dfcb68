"""What a trace records: ops of the dialect, on values of rank 1 and 2."""

import functools
import itertools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from samp._native import library
from samp._trace.errors import Line, current_line, wrong
from samp._trace.sizes import Size, common_rows

Number = bool | int | float

# The name of the elementwise node that `differentiated_as` makes.
STAND_FOR = "stand_for"

next_order = itertools.count().__next__


@dataclass(eq=False)
class Node:
    # "argument", "constant", "arange", "rows", "vector", "elementwise", "op", or a host's "number".
    kind: str
    name: str = ""
    operands: Sequence["Value"] = ()
    # For an op: the name of each operand, and its rows, or None for those of the results.
    labels: Sequence[str] = ()
    operand_rows: Sequence[Size | None] = ()
    attributes: dict[str, Any] = field(default_factory=dict)
    results: list["Value"] = field(default_factory=list)
    line: Line = field(default_factory=current_line)
    order: int = field(default_factory=next_order)
    # No gradient passes it.
    is_detached: bool = False
    # For a gather whose ids are a known pattern: the gradient of its source from its own.
    adjoint: Callable[[Any], Any] | None = None

    def result(self, dtype: str, rank: int, rows: Size | None, width: Size | int = 1) -> "Value":
        self.results.append(Value(self, dtype, rank, rows, width))
        return self.results[-1]


@dataclass(eq=False)
class Value:
    node: Node
    dtype: str
    rank: int
    # None if all rows are alike. The program then has a copy for each row count that uses it.
    rows: Size | None
    width: Size | int
    # For a result: the argument whose memory it may take.
    overwrites: "Value | None" = None

    @property
    def cols(self) -> int:
        """Asking makes the width static."""
        if isinstance(self.width, int):
            return self.width
        if self.node.name == "per_column" and self.width.root.columns_at is None:
            self.width.root.columns_at = self.node.line
        return self.width.value()

    @property
    def open_cols(self) -> Size | int:
        """The same, but it leaves the length of a list of ids dynamic for as long as it is."""
        width = self.width
        is_open = isinstance(width, Size) and width.may_stay_open and width.static() is None
        return width if is_open else self.cols

    @property
    def number(self) -> Number | None:
        """Set for a constant."""
        return self.node.attributes["value"] if self.node.kind == "constant" else None


def needed_by(
    roots: Iterable[Value], inputs: Callable[[Value], Sequence[Value]] = lambda v: v.node.operands
) -> list[Value]:
    """These and all that they need, in the order in which they were made."""
    found: dict[Value, None] = {}
    pending = list(roots)
    while pending:
        if (value := pending.pop()) not in found:
            found[value] = None
            pending += inputs(value)
    return sorted(found, key=lambda each: each.node.order)


def narrowest(x: Value) -> Value:
    """The i32 that an i64 was made from, or else x."""
    return x.node.operands[0] if x.node.name == "arith.extsi" else x


def constant(number: Number, dtype: str, like: Value | None = None) -> Value:
    node = Node("constant", attributes={"value": number})
    if like is None:
        return node.result(dtype, 1, None)
    return node.result(dtype, like.rank, like.rows, like.open_cols)


def arange(length: Size) -> Value:
    return Node("arange").result("i64", 1, length)


def elementwise(name: str, *operands: Value, dtype: str = "", predicate: str = "") -> Value:
    """The operands have one rank and width. `dtype` is that of the last unless given."""
    rows = common_rows([each.rows for each in operands])
    node = Node("elementwise", name, operands, attributes={"predicate": predicate})
    widths = [each.open_cols for each in operands]
    return node.result(dtype or operands[-1].dtype, operands[-1].rank, rows, widths[-1])


def redone(value: Value, operands: Sequence[Value]) -> Value:
    """The same elementwise op, on operands of another shape."""
    node = value.node
    predicate = node.attributes["predicate"]
    result = elementwise(node.name, *operands, dtype=value.dtype, predicate=predicate)
    result.node.attributes, result.node.is_detached = node.attributes, node.is_detached
    return result


def with_rows(x: Value, rows: Size) -> Value:
    """A value that all rows share, for so many of them."""
    if x.rows is not None:
        x.rows.tie(rows)
        return x
    if x.number is not None:
        return Node("constant", attributes=x.node.attributes).result(x.dtype, x.rank, rows, x.cols)
    return Node("rows", operands=[x]).result(x.dtype, x.rank, rows, x.cols)


def detached(x: Value) -> Value:
    return Node("rows", operands=[x], is_detached=True).result(x.dtype, x.rank, x.rows, x.width)


def differentiated_as(x: Value, formula: Value) -> Value:
    """x, with the gradient of `formula`. A program computes x alone."""
    if x.dtype not in ("f32", "f16", "bf16"):
        return x
    if x.node.name == "per_row" and x.cols == 1 and x.node.operands[0].rank == 1:
        return repeat(differentiated_as(x.node.operands[0], column(formula, 0)), 1)
    return elementwise(STAND_FOR, x, formula)


def repeat(x: Value, cols: Size | int) -> Value:
    """A matrix in which each value of a row fills an equal share of the columns."""
    if x.rank == 2 and isinstance(cols, int) and x.cols == cols:
        return x
    if x.number is not None:
        return Node("constant", attributes=x.node.attributes).result(x.dtype, 2, x.rows, cols)
    if x.node.name == "per_row":
        x = x.node.operands[0]
    return Node("op", "per_row", [x], ["values"], [None]).result(x.dtype, 2, x.rows, cols)


def as_row(vector: Value) -> Value:
    """A matrix whose every row is the vector."""
    if vector.rows is None:
        return repeat(vector, 1)
    node = Node("op", "per_column", [vector], ["values"], [vector.rows])
    return node.result(vector.dtype, 2, None, vector.rows)


def as_vector(row: Value) -> Value:
    """The reverse, for a row that all share. It can be used along the columns only."""
    return Node("vector", operands=[row]).result(row.dtype, 1, Size.fixed(row.cols))


def column(x: Value, index: int) -> Value:
    if x.node.name == "per_row" and x.node.operands[0].rank == 1:
        return x.node.operands[0]
    return apply("gather", x=x, ids=constant(index, "i32"))


@functools.cache
def inputs_of(op: str) -> dict[str, tuple[int, int]]:
    """The group of rows and the highest rank of each."""
    return {str(name): (group, rank) for name, group, rank in library.describe_inputs(op)}


def apply(op: str, **given: Any) -> Value:
    """For an op with one result. It takes operands and attributes alike."""
    operands = [(name, each) for name, each in given.items() if isinstance(each, Value)]
    attributes = {name: each for name, each in given.items() if not isinstance(each, Value)}
    return apply_all(op, operands, attributes)[0]


def apply_all(
    op: str,
    operands: Sequence[tuple[str, Value]],
    attributes: dict[str, Any],
    index_type: str | None = None,
) -> list[Value]:
    operands = [(name, narrowest(each) if name == "ids" else each) for name, each in operands]
    # These leave the width of a list of ids dynamic.
    open_ended = {"take_rows": "table", "occurrences": "ids"}.get(op)
    if op == "gather" and isinstance(dict(operands)["ids"].open_cols, Size):
        open_ended = "ids"
    types = [
        (name, (each.dtype, each.rank, None, 1 if name == open_ended else each.cols))
        for name, each in operands
    ]
    try:
        results = library.infer_results(op, types, list(attributes.items()), index_type)
    except ValueError as error:
        wrong(f"{op}: {error}")

    groups = [inputs_of(op)[name][0] for name, _ in operands]
    result_group = results[0][3]
    rows: dict[int, Size | None] = {}
    for group in [*groups, result_group]:
        members = [v.rows for (_, v), each in zip(operands, groups, strict=True) if each == group]
        rows[group] = common_rows(members)
        if rows[group] is None and (group != result_group or not members):
            rows[group] = Size(f"rows of {op}")
    node = Node(
        "op",
        op,
        [each for _, each in operands],
        [name for name, _ in operands],
        [None if group == result_group else rows[group] for group in groups],
        attributes,
    )
    for dtype, rank, cols, _ in results:
        width = dict(operands)[open_ended].width if open_ended and op != "occurrences" else cols
        node.result(str(dtype), rank, rows[result_group], width)
    return node.results
