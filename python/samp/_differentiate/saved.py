"""What the forward kernel saves, so that the backward need not reduce a row again."""

from collections.abc import Collection, Mapping, Sequence

from samp._differentiate.values import identity, softmax_parts, widened, with_operands
from samp._trace import dtypes, graph
from samp._trace.graph import Value, needed_by
from samp._trace.traced import Traced

# These are as wide as their rows, or cost no more than a load.
_RECOMPUTED = (
    *("per_row", "per_column", "slice", "concat", "take_rows"),
    *("add_at", "occurrences", "unpack_bits", "truncate", "log_softmax"),
    *("scatter", "max_at", "uniform"),
)
_WIDEST_SAVED = 4096


def _is_reduction(value: Value) -> bool:
    node = value.node
    is_op = node.kind == "op" and node.name not in _RECOMPUTED
    # The backward may round otherwise, and so could not find the same order again.
    is_worth_it = is_op and (value.cols <= _WIDEST_SAVED or node.name == "sort")
    return is_worth_it and value.rows is not None


def _is_log_softmax(value: Value) -> bool:
    return value.node.name == "log_softmax" and value.rows is not None


def to_save(roots: Sequence[Value], gradients: Collection[Value]) -> list[Value]:
    """The reductions that `roots` need, and that do not depend on `gradients`."""
    late = set(gradients)
    for value in needed_by(roots):
        if not late.isdisjoint(value.node.operands):
            late.add(value)
    saved: dict[bytes, Value] = {}

    def inputs(value: Value) -> Sequence[Value]:
        if _is_reduction(value) and value not in late:
            saved.setdefault(identity(value), value)
            return ()
        parts = softmax_parts(value.node.operands[0]) if _is_log_softmax(value) else ()
        return *value.node.operands, *parts

    needed_by(roots, inputs)
    return list(saved.values())


def in_place_of(value: Value, plain: Value) -> Traced:
    """A better way to compute `plain`. It has that one's gradient, and is saved for it."""
    result = graph.differentiated_as(value, dtypes.cast(plain, value.dtype))
    result.node.attributes["is_equal"] = True
    return Traced(result)


def as_computed(saved: Sequence[Value], results: Sequence[Value]) -> list[Value]:
    """What a forward returns for each, so as not to reduce a row in two ways."""
    better = {}
    for each in needed_by(results):
        if each.node.attributes.get("is_equal"):
            value, plain = each.node.operands
            plain = plain.node.operands[0] if plain.node.name == "arith.extf" else plain
            better[identity(plain)] = dtypes.cast(value, plain.dtype)
    return [better.get(identity(each), each) for each in saved]


def from_saved(roots: Sequence[Value], saved: Mapping[bytes, Value]) -> list[Value]:
    """The same values, computed from those that `saved` has by their identities."""
    new: dict[Value, Value] = {}
    for value in needed_by(roots, lambda v: () if identity(v) in saved else v.node.operands):
        if identity(value) in saved:
            new[value] = saved[identity(value)]
            continue
        operands = [new[each] for each in value.node.operands]
        if _is_log_softmax(value):
            parts = softmax_parts(value.node.operands[0])
            best, its_logprob = (widened(saved[identity(each)])[:, None] for each in parts)
            logprobs: Traced = widened(operands[0]) - best + its_logprob
            new[value] = logprobs.value
        else:
            new[value] = with_operands(value, operands) if operands else value
    return [new[each] for each in roots]
