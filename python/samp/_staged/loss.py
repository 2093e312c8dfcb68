"""Finds the loss whose gradient a walk can take at once, up to a factor.

A loss that is linear in its totals, over rows or over time, has the gradient of one sum over rows,
whose terms are called the *handle* here. So has any function of a single total. The walk gives a
scalar zero in the handle's place, which is added to the loss, and through which that factor comes
back.
"""

from collections.abc import Sequence
from typing import Any

from samp._differentiate.reverse import Reversal
from samp._staged import graphs
from samp._trace import graph, sequences
from samp._trace.graph import Node, Value
from samp._trace.sizes import Size, count_of
from samp._trace.traced import Traced, from_host


def with_handle(
    results: Sequence[Value], heads: Sequence[Value]
) -> tuple[list[Value], Value | None]:
    """Results with the same values and gradients. The loss is the first that has a gradient."""
    loss = next((v for v in results if not graphs.with_gradient([v]).isdisjoint(heads)), None)
    if loss is None or loss.rows is not None:
        return list(results), None
    totals = _totals_of(loss, heads)
    if (terms := _linear_terms(loss, heads)) is not None:
        handle = _distinct(terms)
        new = _carrying(_cut_off(loss, heads), handle)
    elif len(totals) == 1 and (terms := _terms_of(totals[0], heads)) is not None:
        handle = _distinct(terms)
        total = _carrying(_cut_off(totals[0], heads), handle)
        [new] = graphs.substituted([loss], {totals[0]: total})
    else:
        return list(results), None
    return [new if each is loss else each for each in results], handle


def _totals_of(value: Value, heads: Sequence[Value]) -> list[Value]:
    """The nearest ones through which its gradient reaches the heads."""
    varying = graphs.with_gradient([value])
    return [
        each
        for each in graphs.upstream([value], graphs.is_done_by_torch)
        if each.node.kind == "across"
        and each in varying
        and not graphs.with_gradient([each]).isdisjoint(heads)
    ]


def _cut_off(value: Value, heads: Sequence[Value]) -> Value:
    """With its totals over tokens detached, since the handle has their gradients."""
    totals = _totals_of(value, heads)
    for each in totals:
        if graphs.rows_of(each.node.operands[0]) != graphs.rows_of(heads[0]):
            totals += _totals_of(each.node.operands[0], heads)
    of_tokens = [
        v for v in totals if graphs.rows_of(v.node.operands[0]) == graphs.rows_of(heads[0])
    ]
    return graphs.substituted([value], {each: graph.detached(each) for each in of_tokens})[0]


def _linear_terms(value: Value, heads: Sequence[Value]) -> Any:
    """For a scalar or a value for each sequence: terms for each token, with the same gradient.

    None unless it is linear in its totals, and these are sums.
    """
    totals = _totals_of(value, heads)
    between = graphs.downstream([value], totals) & graphs.with_gradient([value])
    if not totals or any(v.cols > 1 or graphs.rows_of(v) != graphs.rows_of(value) for v in between):
        return None
    terms = {each: _terms_of(each, heads) for each in totals}
    if any(each is None for each in terms.values()):
        return None
    after_heads, parts = graphs.downstream([value], heads), []
    for share in Reversal([value], totals).shares([(value, graph.constant(1.0, "f32"))]):
        slope, own = share.values, terms[share.argument]
        if not after_heads.isdisjoint(graph.needed_by([slope])):
            return None
        parts.append(own * Traced(_for_tokens(slope, own.value.rows)))
    return sum(parts[1:], parts[0]) if parts else None


def _for_tokens(slope: Value, tokens: Size) -> Value:
    if slope.number is not None:
        return graph.constant(slope.number, slope.dtype)
    slope = graph.detached(slope.node.operands[0] if slope.node.kind == "rows" else slope)
    return slope if slope.rows is None else sequences.spread(slope, tokens)


def _terms_of(total: Value, heads: Sequence[Value]) -> Any:
    """As `_linear_terms`, for a total itself."""
    node = total.node
    vector = node.operands[0]
    if node.name not in ("sum", "mean") or vector.rows is None:
        return None
    if graphs.rows_of(vector) != graphs.rows_of(heads[0]):
        terms = _linear_terms(vector, heads)
    elif any(each.node.kind == "across" for each in graphs.downstream([vector], heads)):
        return None
    else:
        terms = Traced(vector)
    if terms is None or node.name == "sum":
        return terms
    count = count_of(vector.rows, None if total.rows is None else [1])
    return None if count is None else terms / from_host(count)


def _distinct(x: Traced) -> Value:
    return Node("rows", operands=[x.value]).result(x.value.dtype, 1, x.value.rows)


def _carrying(scalar: Value, handle: Value) -> Value:
    return Node("across", "carrying", [scalar, handle]).result(scalar.dtype, 1, None)
