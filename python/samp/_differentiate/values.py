"""Walks a traced graph, and tells which of its values are the same."""

import hashlib
import weakref
from collections.abc import Sequence
from dataclasses import replace

from samp._trace import dtypes, graph
from samp._trace.graph import Value, needed_by, redone
from samp._trace.traced import Traced

_identities: weakref.WeakKeyDictionary[Value, bytes] = weakref.WeakKeyDictionary()


def identity(value: Value) -> bytes:
    """Equal for values that are computed alike, such as two of `x.float()`."""
    for each in needed_by([value], lambda v: () if v in _identities else v.node.operands):
        if each not in _identities:
            node = each.node
            rows = None if each.rows is None else id(each.rows.root)
            place = node.results.index(each), each.dtype, each.rank, rows
            width = each.width if isinstance(each.width, int) else each.width.static()
            operands = [_identities[operand] for operand in node.operands]
            recipe = node.kind, node.name, node.labels, node.attributes, operands, place, width
            _identities[each] = hashlib.sha256(repr(recipe).encode()).digest()
    return _identities[value]


def with_operands(value: Value, operands: Sequence[Value]) -> Value:
    """A new value of this type, from the same op."""
    node = replace(value.node, operands=operands, results=[], order=graph.next_order())
    for each in value.node.results:
        node.result(each.dtype, each.rank, each.rows, each.width)
    return node.results[value.node.results.index(value)]


def is_one_number_a_row(value: Value) -> bool:
    return value.rank == 1 or value.cols == 1


def _elementwise_operands(value: Value) -> Sequence[Value]:
    return value.node.operands if value.node.kind == "elementwise" else ()


def as_vector(value: Value) -> Value | None:
    """Each row's value, if it is known to be the same in all columns."""
    if is_one_number_a_row(value):
        return value if value.rank == 1 else graph.column(value, 0)
    vectors: dict[Value, Value] = {}
    for each in needed_by([value], _elementwise_operands):
        node = each.node
        if each.number is not None:
            vectors[each] = graph.constant(each.number, each.dtype)
        elif node.kind == "elementwise":
            vectors[each] = redone(each, [vectors[operand] for operand in node.operands])
        elif node.name == "per_row" and is_one_number_a_row(source := node.operands[0]):
            vectors[each] = source if source.rank == 1 else graph.column(source, 0)
        else:
            return None
    return vectors[value]


def widened(value: Value) -> Traced:
    return Traced(dtypes.cast(value, "f32"))


def softmax_parts(logits: Value) -> tuple[Value, Value]:
    """The best logit, and its log-probability.

    Their difference is the log-sum, but one f32 is too coarse for logits in the thousands.
    """
    while logits.node.name == "arith.extf":
        [logits] = logits.node.operands
    return graph.apply("max", x=logits), graph.apply("max", x=graph.apply("log_softmax", x=logits))
