"""A backward that walks over blocks of columns, so that the weight's gradient needs no sum.

With what the forward has saved, a logit's gradient mostly needs no other logit. The sum in f32 is
then that of the hidden states' gradient, so it is for when those are small.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from samp._arguments import Values
from samp._differentiate.values import is_one_number_a_row
from samp._staged import chunks, products, sums
from samp._staged.products import ALIGNMENT
from samp._torch import torch
from samp._trace import graph, shapes
from samp._trace.graph import Node, Value, needed_by
from samp._trace.traced import Traced

if TYPE_CHECKING:
    from samp._staged.walk import Walk

MOST_COLUMNS = 16384


class _NeedsWholeRowsError(Exception):
    pass


def on_some_columns(backward: Callable[..., Any], total: int) -> Callable[..., Any]:
    """From the body of a backward, one that takes a block of the logits, and last its start."""

    def on_block(block: Traced, *rest: Any, **statics: Any) -> Traced:
        *given, start = rest
        node = Node("argument", "logits", attributes={"position": -1})
        logits = node.result(block.value.dtype, 2, block.value.rows, total)
        [gradient] = backward(Traced(logits), *given, _asked=(0,), **statics)
        narrowed = _narrowed(gradient.own.value, logits, block.value, start)
        narrowed.overwrites = block.value
        return Traced(narrowed)

    on_block.__name__ = backward.__name__
    return on_block


def _narrowed(gradient: Value, logits: Value, block: Value, start: Any) -> Value:
    def needs(value: Value) -> Any:
        return value.node.operands[: 1 if value.node.name == graph.STAND_FOR else None]

    new = {logits: block}
    for value in needed_by([gradient], needs):
        node, operands = value.node, [new.get(each, each) for each in needs(value)]
        if value.rank < 2 or value.cols != logits.cols:
            if not new.keys().isdisjoint(needs(value)):
                raise _NeedsWholeRowsError
        elif node.name == graph.STAND_FOR:
            new[value] = operands[0]
        elif node.name == "per_column" and operands[0].node.kind == "arange":
            new[value] = (shapes.columns(block.cols) + start.int()).long().value
        elif value is not logits:
            if node.name == "add_at" and new.keys().isdisjoint(node.operands[1:]):
                operands[1] = (Traced(operands[1]) - start).value
            elif node.kind not in ("elementwise", "constant", "rows") and not (
                node.name == "per_row" and is_one_number_a_row(operands[0])
            ):
                raise _NeedsWholeRowsError
            copy = replace(node, operands=operands, results=[], order=graph.next_order())
            new[value] = copy.result(value.dtype, 2, value.rows, block.cols)
    return new[gradient]


def gradients(
    walk: "Walk",
    operands: Values,
    wanted: tuple[int, ...],
    asked: tuple[int, ...],
    saved: Values,
    seeds: dict[int, Any],
) -> list[Any] | None:
    """As from `Chunks.backward`. None if the program needs whole rows, or has nothing to gain."""
    head, inputs = walk.heads[0], walk.inputs_behind(wanted)
    hidden, weight = operands[head.hidden], operands[head.weight]
    is_alone = len(walk.heads) == 1 and walk.inputs_behind(asked) == (0,)
    case = inputs, tuple(seeds)
    # It takes no more than a walk over rows, also at the end, when the sum is converted.
    space, of_sum = chunks.BUFFER_BYTES + sums.SCRATCH_BYTES, 4 * hidden.numel()
    is_small = 2 * len(hidden) <= len(weight) and of_sum <= space
    if not is_alone or not is_small or case in walk.needs_whole_rows:
        return None
    width = _width_for(
        len(weight), len(hidden) * chunks.logit_bytes(head, weight, True), space - of_sum // 2
    )
    block = hidden.new_empty(len(hidden), width, dtype=head.dtype)
    seeds_by_place = [seeds.get(each) for each in walk.differentiable(inputs)]
    rest = *[operands[at] for at, _ in walk.others], *saved, *seeds_by_place
    statics = {"_count": 1 + len(walk.others), "_wanted": inputs}
    try:
        walk.backward_on_columns._specialize((block, *rest, 0), statics)
    except _NeedsWholeRowsError:
        walk.needs_whole_rows.add(case)
        return None

    found = {at: operands[at].new_empty(operands[at].shape) for at in asked if at != head.hidden}
    if head.hidden in asked:
        found[head.hidden] = hidden.new_empty(hidden.shape, dtype=torch.float32)
    for start in range(0, len(weight), width):
        columns = slice(start, start + width)
        bias = None if head.bias is None else operands[head.bias][columns]
        # The kernel of the last block also works on columns that nothing reads.
        real = block[:, : len(weight[columns])]
        products.logits_into(real, hidden, weight[columns], bias, head.adds_later)
        walk.backward_on_columns(block, *rest, start, out=block, **statics)
        if head.bias in asked:
            found[head.bias][columns] = real.sum(0, dtype=torch.float32)
        real = real.to(weight.dtype)
        products.multiply(real.T, hidden, found[head.weight][columns])
        if (total := found.get(head.hidden)) is not None:
            products.multiply(real, weight[columns], total, total if start else None)
    # The last conversion takes their place.
    del block, real
    return [found[at].to(operands[at].dtype) for at in asked]


def _width_for(columns: int, column_bytes: int, space: int) -> int:
    """It takes few values, since each has a kernel of its own."""
    most = MOST_COLUMNS
    while most > ALIGNMENT and most * column_bytes > space:
        most //= 2
    blocks = -(-columns // most)
    return -(-columns // (blocks * ALIGNMENT)) * ALIGNMENT
