"""For each op, the cotangent of an operand from that of the result."""

import math
from collections.abc import Callable
from typing import Any

from samp._differentiate.cotangent import Cotangent, Factor
from samp._differentiate.values import is_one_number_a_row, softmax_parts, widened
from samp._torch import FMAX_SHARE_AT_TIE
from samp._trace import graph
from samp._trace.elementwise import where
from samp._trace.graph import Value
from samp._trace.shapes import cat, columns
from samp._trace.traced import Traced

# Takes the result's cotangent, the result, and the place of the operand.
Rule = Callable[[Cotangent, Value, int], Cotangent]

# The limit of `add_at`.
_MOST_IDS = 4096
# Its exponential is 0 in f32.
_LOWEST_LOGPROB = -200.0

_STEPS = ("math.floor", "math.ceil", "math.trunc", "math.roundeven")

# For each operand, the derivative as a function of the result and the operands.
_SLOPES: dict[str, tuple[Callable[..., Any], ...]] = {
    "arith.mulf": (lambda _, a, b: b, lambda _, a, b: a),
    "arith.divf": (lambda _, a, b: 1 / b, lambda y, a, b: -y / b),
    "math.fma": (lambda _, a, b, c: b, lambda _, a, b, c: a, lambda y, *_: y.new_ones(y.shape)),
    "math.exp": (lambda y, x: y,),
    "math.exp2": (lambda y, x: y * math.log(2),),
    "math.expm1": (lambda y, x: x.exp(),),
    "math.log": (lambda y, x: 1 / x,),
    "math.log2": (lambda y, x: 1 / (x * math.log(2)),),
    "math.log10": (lambda y, x: 1 / (x * math.log(10)),),
    "math.log1p": (lambda y, x: 1 / (x + 1),),
    "math.sqrt": (lambda y, x: 0.5 / y,),
    "math.rsqrt": (lambda y, x: y * y * y * -0.5,),
    "math.tanh": (lambda y, x: 1 - y * y,),
    "math.erf": (lambda y, x: (-x * x).exp() * (2 / math.sqrt(math.pi)),),
    "math.absf": (lambda y, x: x.sign(),),
    "math.copysign": (lambda y, a, b: a.sign() * y.sign(),),
    "math.powf": (
        lambda y, a, b: where(b == 0, 0.0, b * a ** (b - 1)),
        lambda y, a, b: where((a == 0) & (b >= 0), 0.0, y * a.log()),
    ),
}


def _by_slope(cotangent: Cotangent, result: Value, place: int) -> Cotangent:
    node = result.node
    slope = _SLOPES[node.name][place](*[widened(each) for each in (result, *node.operands)])
    made = slope.value.node
    if made.name == "math.exp" and (source := made.operands[0].node).name == "log_softmax":
        # So that all paths through one softmax share its exponential.
        return _times_softmax(cotangent, source.operands[0])
    return cotangent.times(slope)


def _unchanged(cotangent: Cotangent, result: Value, place: int) -> Cotangent:
    return cotangent


def _select(cotangent: Cotangent, result: Value, place: int) -> Cotangent:
    condition = Traced(result.node.operands[0])
    return cotangent.times(condition if place == 1 else ~condition)


def _extreme(cotangent: Cotangent, result: Value, place: int) -> Cotangent:
    node = result.node
    own, other = Traced(node.operands[place]), Traced(node.operands[1 - place])
    loses = own < other if node.name.startswith("arith.max") else own > other
    share = 0.5
    if node.name.endswith("numf"):
        is_skipped = own.isnan() if place else own.isnan() & ~other.isnan()
        loses, share = loses | is_skipped, FMAX_SHARE_AT_TIE
    at_tie = 1 - share if place else share
    return cotangent.times(~loses).times(where(own == other, at_tie, 1.0))


def _logprobs(logits: Value) -> Traced:
    """Finite, so that a masked column gets 0 * finite and not 0 * inf."""
    return Traced(graph.apply("log_softmax", x=logits)).fmax(_LOWEST_LOGPROB)  # type: ignore[no-any-return]


def _times_softmax(cotangent: Cotangent, logits: Value) -> Cotangent:
    # The clamp has also dropped the NaN of a row without a softmax. This restores it.
    best = Traced(softmax_parts(logits)[1])
    softmax = Factor(_logprobs(logits).exp().value, is_finite=True, logits=logits)
    return cotangent.times_rows(best - best + 1).times(softmax)


def _sum(cotangent: Cotangent, result: Value, place: int) -> Cotangent:
    return Cotangent.of_rows(result.node.operands[0], cotangent.row_sum())


def _logsumexp(cotangent: Cotangent, result: Value, place: int) -> Cotangent:
    return _times_softmax(_sum(cotangent, result, place), result.node.operands[0])


def _log_softmax(cotangent: Cotangent, result: Value, place: int) -> Cotangent:
    return cotangent.plus(_logsumexp(cotangent, result, place).negated())


def _entropy(cotangent: Cotangent, result: Value, place: int) -> Cotangent:
    [logits] = result.node.operands
    each = _sum(cotangent, result, place).negated()
    by_logprob = each.times(Factor(_logprobs(logits).value, is_finite=True))
    return _times_softmax(by_logprob.plus(each.times_rows(Traced(result))), logits)


def _max(cotangent: Cotangent, result: Value, place: int) -> Cotangent:
    [x] = result.node.operands
    return Cotangent.at(x, graph.apply("argmax", x=x), cotangent)


def _gather(cotangent: Cotangent, result: Value, place: int) -> Cotangent:
    x, ids = result.node.operands
    if result.cols > _MOST_IDS and result.node.adjoint:
        return Cotangent.of(result.node.adjoint(cotangent.dense()))
    return _unsorted(cotangent, ids) if _is_order(x, ids) else Cotangent.at(x, ids, cotangent)


def _is_order(x: Value, ids: Value) -> bool:
    return ids.node.name == "sort" and ids.cols == x.cols


def _scattered(cotangent: Cotangent, ids: Value, like: Value) -> Cotangent:
    """For any number of ids, if they are distinct."""
    picked = cotangent.dense()
    zeros = picked.new_zeros(picked.shape[0], like.cols).value
    return Cotangent.of(Traced(graph.apply("scatter", x=zeros, ids=ids, values=picked.value)))


def _unsorted(cotangent: Cotangent, order: Value) -> Cotangent:
    return _scattered(cotangent, order, order)


def _within_groups(result: Value, x: Traced) -> Traced:
    return Traced(x.value, 3, groups) if (groups := result.node.attributes.get("groups")) else x


def _sums_from_here(x: Traced) -> Any:
    return x.flip(-1).cumsum(-1).flip(-1)


def _cumsum(cotangent: Cotangent, result: Value, place: int) -> Cotangent:
    return Cotangent.of(Traced(_sums_from_here(_within_groups(result, cotangent.dense())).value))


def _cumprod(cotangent: Cotangent, result: Value, place: int) -> Cotangent:
    """Nothing after the first zero matters. Its own slopes are the products without it."""
    x = _within_groups(result, widened(result.node.operands[0]))
    gradient = _within_groups(result, cotangent.dense())
    zeros = (x == 0).cumsum(-1)
    is_first_zero = (x == 0) & (zeros == 1)
    products = where(is_first_zero, 1.0, x).cumprod(-1)
    terms = where(gradient == 0, 0.0, gradient * products)
    before = _sums_from_here(where(zeros == 0, terms, 0.0)) / x
    own = where(is_first_zero, _sums_from_here(terms), 0.0)
    return Cotangent.of(Traced(where(zeros == 0, before, own).value))


def _gathered(cotangent: Cotangent, ids: Traced) -> Traced:
    return where((ids >= 0) & (ids < cotangent.like.cols), cotangent.dense().gather(1, ids), 0.0)


def _scatter(cotangent: Cotangent, result: Value, place: int) -> Cotangent:
    """As in PyTorch, each of several equal ids gets the gradient."""
    x, ids, _ = result.node.operands
    if place > 0:
        return Cotangent.of(_gathered(cotangent, Traced(ids)))
    if _is_order(x, ids):
        return Cotangent(x)
    return cotangent.times(Traced(graph.apply("occurrences", ids=ids, cols=x.cols)) == 0)


def _max_at(cotangent: Cotangent, result: Value, place: int) -> Cotangent:
    """Equal values share the gradient."""
    x, ids, values = map(Traced, result.node.operands)
    stays, wins = x == Traced(result), values == Traced(result).gather(1, ids)
    winners = graph.apply("occurrences", ids=where(wins, ids, -1).value, cols=result.cols)
    share = cotangent.times(1 / (Traced(winners) + stays).clamp(min=1).float())
    return share.times(stays) if place == 0 else Cotangent.of(_gathered(share, ids)).times(wins)


def _topk(cotangent: Cotangent, result: Value, place: int) -> Cotangent:
    return Cotangent.at(result.node.operands[0], result.node.results[1], cotangent)


def _group_topk(cotangent: Cotangent, result: Value, place: int) -> Cotangent:
    [x], groups = result.node.operands, result.node.attributes["groups"]
    starts = columns(result.cols) // result.node.attributes["k"] * (x.cols // groups)
    ids = (Traced(result.node.results[1]) + starts).value
    return (
        _scattered(cotangent, ids, x) if ids.cols > _MOST_IDS else Cotangent.at(x, ids, cotangent)
    )


def _gather_logprobs(cotangent: Cotangent, result: Value, place: int) -> Cotangent:
    picked = Cotangent.at(result.node.operands[0], result.node.results[0], cotangent)
    normalizes = result.node.attributes.get("normalize", True)
    return _log_softmax(picked, result, place) if normalizes else picked


def _sample(cotangent: Cotangent, result: Value, place: int) -> Cotangent:
    """Of its log-probabilities, which are those of the logits as given."""
    picked = Cotangent.at(result.node.operands[0], result.node.results[2], cotangent)
    return _log_softmax(picked, result, place)


def _truncate(cotangent: Cotangent, result: Value, place: int) -> Cotangent:
    """The kept set is held still, as a mask is."""
    return cotangent.times(Traced(result) != -math.inf)


def _add_at(cotangent: Cotangent, result: Value, place: int) -> Cotangent:
    if place == 0:
        return cotangent
    _, ids, _, *lengths = map(Traced, result.node.operands)
    is_added = (ids >= 0) & (ids < result.cols)
    for each in lengths:
        is_added = is_added & (columns(ids.value.cols) < each[:, None])
    return Cotangent.of(where(is_added, cotangent.dense().gather(1, ids), 0.0))


def _per_row(cotangent: Cotangent, result: Value, place: int) -> Cotangent:
    [x] = result.node.operands
    if is_one_number_a_row(x):
        return Cotangent.of_rows(x, cotangent.row_sum())
    return Cotangent.of(Traced(graph.apply("group_sum", x=cotangent.dense().value, groups=x.cols)))


def _group_sum(cotangent: Cotangent, result: Value, place: int) -> Cotangent:
    return Cotangent.of(Traced(graph.repeat(cotangent.dense().value, result.node.operands[0].cols)))


def _slice(cotangent: Cotangent, result: Value, place: int) -> Cotangent:
    inside, before = cotangent.dense(), result.node.attributes["start"]
    after = result.node.operands[0].cols - before - result.cols
    left, right = ([inside.new_zeros(inside.shape[0], n)] if n else [] for n in (before, after))
    return Cotangent.of(cat([*left, inside, *right], 1))


def _concat(cotangent: Cotangent, result: Value, place: int) -> Cotangent:
    widths = [each.cols for each in result.node.operands]
    start = sum(widths[:place])
    return Cotangent.of(cotangent.dense()[:, start : start + widths[place]])


_RULES: dict[str, Rule] = {
    **dict.fromkeys(_SLOPES, _by_slope),
    **dict.fromkeys(["arith.addf", "arith.extf", "arith.truncf", graph.STAND_FOR], _unchanged),
    **{f"arith.{each}f": _extreme for each in ("maximum", "minimum", "maxnum", "minnum")},
    "arith.subf": lambda cotangent, _, place: cotangent.negated() if place else cotangent,
    "arith.negf": lambda cotangent, *_: cotangent.negated(),
    "arith.select": _select,
    "sum": _sum,
    "logsumexp": _logsumexp,
    "log_softmax": _log_softmax,
    "entropy": _entropy,
    "max": _max,
    "gather": _gather,
    "topk": _topk,
    "group_topk": _group_topk,
    "gather_logprobs": _gather_logprobs,
    "sample": _sample,
    "truncate": _truncate,
    "sort": lambda cotangent, result, _: _unsorted(cotangent, result.node.results[1]),
    **dict.fromkeys(["cumsum", "group_cumsum"], _cumsum),
    **dict.fromkeys(["cumprod", "group_cumprod"], _cumprod),
    "add_at": _add_at,
    "max_at": _max_at,
    "scatter": _scatter,
    "per_row": _per_row,
    "group_sum": _group_sum,
    "slice": _slice,
    "concat": _concat,
}


def is_flat_in(result: Value, place: int) -> bool:
    """Whether the derivative is zero everywhere."""
    name = result.node.name
    if name == graph.STAND_FOR:
        return place == 0
    return name in _STEPS or (name in ("math.copysign", "sample", "truncate") and place > 0)


def rule_for(result: Value, place: int) -> Rule | None:
    node = result.node
    if node.kind == "rows":
        return _unchanged
    if node.name in ("topk", "gather_logprobs") and place > 0:
        return None
    if node.name == "gather" and (node.adjoint or _is_order(*node.operands)):
        return _gather
    picks = node.name in ("gather", "gather_logprobs", "sample")
    if picks and result.cols > _MOST_IDS:
        return None
    return _RULES.get(node.name)
