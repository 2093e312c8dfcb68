"""The library's ops on traced values. Their definitions say all that is needed."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

from samp._arguments import Attribute, Input, checked_attribute, checked_input
from samp._trace import dtypes, graph, group_ops, unsigned
from samp._trace.errors import unsupported, wrong
from samp._trace.graph import Value
from samp._trace.sizes import Dynamic, Size
from samp._trace.traced import Traced, lift

# An unsigned tensor stands here for the signed values with its bits. A large id is outside anyway.
_TAKE_BITS = ("seed", "position", "bitmask", "words", "ids", "slot", "tokens", "x", "table")


def trace_op(
    is_unsigned: Callable[[Any], bool],
    op: str,
    inputs: Sequence[tuple[Input, Any]],
    attributes: Sequence[tuple[Attribute, Any]],
    index_type: str | None,
) -> tuple[list[Traced], bool]:
    """For `stand_ins.call_op`. Gives the results, and whether they are unsigned."""
    if index_type not in (None, "i32", "i64"):
        wrong(f"{op}: index_type: expected 'i32' or 'i64', got {index_type!r}")
    if any(isinstance(each, Traced) and each.ndim == 3 for _, each in inputs):
        return _on_groups(is_unsigned, op, inputs, attributes, index_type)
    operands: list[tuple[str, Value]] = []
    for slot, given in inputs:
        if is_unsigned(given) and slot.name not in _TAKE_BITS:
            given = unsigned.widened(given)
        if given is not None:
            first = operands[0][1].dtype if operands else "f32"
            operands.append((slot.name, _operand(op, slot, given, first)))
    numbers, rows = {}, None
    for attribute, given in attributes:
        if isinstance(given, Traced):
            unsupported(
                f"{op}: {attribute.name} shapes the kernel, so it cannot be a run-time value; make "
                "it a keyword-only parameter of the traced function"
            )
        if given is None:
            continue
        if attribute.kind == "rows":
            rows = given if isinstance(given, Size) else Size.fixed(operator.index(given))
        else:
            given = int(given) if isinstance(given, Dynamic) else given
            numbers[attribute.name] = checked_attribute(op, attribute, given)
    results = graph.apply_all(op, operands, numbers, index_type)
    moves_unsigned = any(is_unsigned(v) for slot, v in inputs if slot.name in ("x", "table"))
    return [
        Traced(v if rows is None else graph.with_rows(v, rows)) for v in results
    ], moves_unsigned


def _on_groups(
    is_unsigned: Callable[[Any], bool],
    op: str,
    inputs: Sequence[tuple[Input, Any]],
    attributes: Sequence[tuple[Attribute, Any]],
    index_type: str | None,
) -> tuple[list[Traced], bool]:
    def on_rows(given: dict[str, Any]) -> list[Traced]:
        plain = [(slot, given.get(slot.name)) for slot, _ in inputs]
        return trace_op(is_unsigned, op, plain, attributes, index_type)[0]

    if any(is_unsigned(each) for slot, each in inputs if slot.name not in ("seed", "position")):
        unsigned.refuse(f"{op} of groups")
    given = {slot.name: each for slot, each in inputs if each is not None}
    chosen = {slot.name: each for slot, each in attributes if each is not None}
    return group_ops.apply(op, given, chosen, on_rows), False


def _operand(op: str, slot: Input, given: Any, first_type: str) -> Value:
    if isinstance(given, int) and slot.number_type is not None:
        given = checked_input(op, slot, given)
    x = lift(given)
    value = x.value
    if x.is_number and slot.number_type is not None:
        dtype = {"first": first_type, "top_k": "i32"}.get(slot.number_type, slot.number_type)
        if dtype in dtypes.FLOATS:
            return dtypes.cast(value, dtype)
        if slot.number_type == "top_k" and value.dtype == "i64":
            if value.number is not None:
                return graph.constant(max(0, min(value.number, 2**31 - 1)), dtype)
            return dtypes.cast(x.clamp(0, 2**31 - 1).value, dtype)
    if x.ndim == 2 and graph.inputs_of(op)[slot.name][1] == 1 and value.cols == 1:
        return graph.column(value, 0)
    return value
