"""Finds ignored tokens: rows whose outputs are all zero, whatever their logits are."""

import functools
import operator
from collections.abc import Sequence

from samp._staged import graphs
from samp._trace.graph import STAND_FOR, Value
from samp._trace.traced import Traced

# Zero where their first operand is. A product is not among them, since 0 * NaN is NaN.
_KEEPING_ZERO = ("arith.extf", "arith.truncf", "arith.negf", STAND_FOR)


def counted_rows(outputs: Sequence[Value], logits: Sequence[Value]) -> Value | None:
    """A bool for each row, which needs no logits. None unless every output has a mask."""
    of_logits = graphs.downstream(outputs, logits)
    # For a vector: where it may be other than zero.
    masks: dict[Value, Traced] = {}
    for value in graphs.upstream(outputs, lambda each: each.rank > 1):
        node, operands = value.node, value.node.operands
        if value.rank > 1 or value not in of_logits:
            continue
        if node.name == "arith.select" and operands[0] not in of_logits:
            if _is_zero(operands[2]):
                masks[value] = Traced(operands[0])
            elif _is_zero(operands[1]):
                masks[value] = ~Traced(operands[0])
        elif node.name in ("arith.addf", "arith.subf") and all(v in masks for v in operands):
            masks[value] = masks[operands[0]] | masks[operands[1]]
        elif (node.kind == "rows" or node.name in _KEEPING_ZERO) and operands[0] in masks:
            masks[value] = masks[operands[0]]
    if not all(each in masks and masks[each].value.rows is not None for each in outputs):
        return None
    return functools.reduce(operator.or_, [masks[each] for each in outputs]).value


def _is_zero(value: Value) -> bool:
    return graphs.before_casts(value).number == 0
