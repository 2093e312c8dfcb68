"""Finds the loss whose gradient a walk can take at once, up to a factor.

A loss that is linear in its totals has the gradient of one sum over rows, whose terms are called
the *handle* here. So has any function of a single total. The walk gives a scalar zero in the
handle's place, which is added to the loss, and through which that factor comes back.
"""

from collections.abc import Sequence
from typing import Any

from samp._differentiate.reverse import Reversal
from samp._staged import graphs
from samp._trace import graph
from samp._trace.across_rows import count_of
from samp._trace.graph import Node, Value
from samp._trace.traced import Traced, from_host


def with_handle(
    results: Sequence[Value], heads: Sequence[Value]
) -> tuple[list[Value], Value | None]:
    """Results with the same values and gradients. The loss is the first that has a gradient."""
    loss = next((v for v in results if not graphs.with_gradient([v]).isdisjoint(heads)), None)
    if loss is None or loss.rows is not None:
        return list(results), None
    after_heads = graphs.downstream([loss], heads)
    nearest = graphs.upstream([loss], graphs.is_done_by_torch)
    varying = graphs.with_gradient([loss])
    totals = [
        each
        for each in nearest
        if each.node.kind == "across"
        and each in varying
        and not graphs.with_gradient([each]).isdisjoint(heads)
    ]
    if not totals or not all(_sums_one_walk(each, heads) for each in totals):
        return list(results), None

    slopes = _slopes(loss, totals)
    is_linear = slopes is not None and after_heads.isdisjoint(graph.needed_by(slopes.values()))
    cut = {each: graph.detached(each) for each in totals}
    if slopes and is_linear:
        terms = [_terms_of(v) * Traced(graph.detached(slope), 0) for v, slope in slopes.items()]
        handle = _distinct(sum(terms[1:], terms[0]))
        new = _carrying(graphs.substituted([loss], cut)[0], handle)
    elif len(totals) == 1:
        handle = _distinct(_terms_of(totals[0]))
        [new] = graphs.substituted([loss], {totals[0]: _carrying(cut[totals[0]], handle)})
    else:
        return list(results), None
    return [new if each is loss else each for each in results], handle


def _sums_one_walk(total: Value, heads: Sequence[Value]) -> bool:
    """Whether it adds up a value for each of the heads' rows, which needs no earlier total."""
    [terms] = total.node.operands
    if total.node.name not in ("sum", "mean") or graphs.rows_of(terms) != graphs.rows_of(heads[0]):
        return False
    if terms.rows is None or count_of(terms.rows) is None:
        return False
    return all(each.node.kind != "across" for each in graphs.downstream([terms], heads))


def _slopes(loss: Value, totals: Sequence[Value]) -> dict[Value, Value] | None:
    """The derivative by each total. None if it is no formula of scalars."""
    between = graphs.downstream([loss], totals) & graphs.with_gradient([loss])
    if any(each.rows is not None or each.rank > 1 for each in between):
        return None
    shares = Reversal([loss], totals).shares([(loss, graph.constant(1.0, "f32"))])
    return {each.argument: each.values for each in shares}


def _terms_of(total: Value) -> Any:
    terms = Traced(total.node.operands[0])
    if total.node.name == "sum":
        return terms
    return terms / from_host(count_of(terms.value.rows))  # type: ignore[arg-type]


def _distinct(x: Traced) -> Value:
    return Node("rows", operands=[x.value]).result(x.value.dtype, 1, x.value.rows)


def _carrying(scalar: Value, handle: Value) -> Value:
    return Node("across", "carrying", [scalar, handle]).result(scalar.dtype, 1, None)
