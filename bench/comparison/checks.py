"""Checks a route's result on a problem's first input, against a reference that no route shares."""

import math
from collections.abc import Callable, Sequence

import engine_workloads
import torch

from comparison.cases import Case
from comparison.problem import UNSORTED, Problem, Route

# Keeps the float64 temporaries of a reference small.
CHUNK_ELEMENTS = 1 << 26
LOGPROB_TOLERANCE = 1e-3
# Peers add probabilities in f32, which moves the top-p cut a little.
TOP_P_SLACK = 1e-3
DRAWS = 512
SAMPLED_ROWS = 128
# The sweep has hundreds of cells, and its checks look at fewer rows and draws of each.
SWEEP_ROWS = 16
# A correct sampler exceeds this bound on the Kolmogorov-Smirnov statistic once in a million runs.
KS_BOUND = 2.7

Check = Callable[[Route], None]


class WrongResultError(Exception):
    pass


def check_for(problem: Problem) -> Check:
    """Computes the reference once. The check raises WrongResultError."""
    return _CHECKS[problem.case.op](problem, problem.inputs[0])


def _require(holds: object, complaint: str) -> None:
    if not holds:
        raise WrongResultError(complaint)


def _require_shape(name: str, result: torch.Tensor, *shape: int) -> None:
    _require(result.shape == shape, f"{name}: expected shape {shape}, got {tuple(result.shape)}")


def _require_equal(name: str, result: torch.Tensor, expected: torch.Tensor) -> None:
    _require_shape(name, result, *expected.shape)
    differing = int((result != expected).sum())
    _require(differing == 0, f"{name}: {differing} of {expected.numel()} differ")


def _require_columns(name: str, ids: torch.Tensor, x: torch.Tensor) -> None:
    _require(((ids >= 0) & (ids < x.shape[1])).all(), f"{name}: out of range")


def _by_chunks(function: Callable[..., torch.Tensor], *operands: torch.Tensor) -> torch.Tensor:
    rows = max(1, CHUNK_ELEMENTS // operands[0].shape[1])
    chunks = zip(*(each.split(rows) for each in operands), strict=True)
    return torch.cat([function(*chunk) for chunk in chunks])


def _best_values(x: torch.Tensor, k: int) -> torch.Tensor:
    return _by_chunks(lambda rows: rows.sort(descending=True).values[:, :k].clone(), x)


def _count_ge(x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
    return _by_chunks(lambda rows, bar: x.shape[1] - (rows < bar).sum(-1), x, y)


def _require_top(x: torch.Tensor, ids: torch.Tensor, best: torch.Tensor, *, in_order: bool) -> None:
    """Equal values may come in any order, since most peers promise none."""
    _require_shape("indices", ids, *best.shape)
    _require_columns("indices", ids, x)
    _require((ids.sort().values.diff() != 0).all(), "indices: repeated")
    chosen = x.gather(1, ids.long())
    _require_equal("chosen values", chosen if in_order else chosen.sort(descending=True)[0], best)


def _topk(problem: Problem, x: torch.Tensor) -> Check:
    best = _best_values(x, problem.case.k)

    def check(route: Route) -> None:
        values, ids = route.call(x)
        _require_top(x, ids, best, in_order=problem.case.is_sorted and route.caveat != UNSORTED)
        _require_equal("values", values, x.gather(1, ids.long()))

    return check


def _exactly(name: str, x: torch.Tensor, expected: torch.Tensor) -> Check:
    return lambda route: _require_equal(name, route.call(x), expected)


def _counts(problem: Problem, x: torch.Tensor) -> Check:
    return _exactly("counts", x, _count_ge(x, problem.y))


def _expand(problem: Problem, x: torch.Tensor) -> Check:
    return _exactly("y", x, x[:, None].expand(-1, problem.case.max_draft).flatten())


def _reject_greedy(problem: Problem, x: torch.Tensor) -> Check:
    length = problem.case.max_draft
    target = x.argmax(-1) if problem.case.cols else x
    drafts, targets = (each.view(-1, length).tolist() for each in (problem.draft, target))
    rows = []
    for draft, wanted, bonus in zip(drafts, targets, problem.bonus.tolist(), strict=True):
        accepted = next((i for i in range(length) if draft[i] != wanted[i]), length)
        rows.append([*wanted, bonus][: accepted + 1] + [-1] * (length - accepted))
    return _exactly("tokens", x, torch.tensor(rows, device=x.device))


def _log_sums(x: torch.Tensor) -> torch.Tensor:
    return _by_chunks(lambda rows: rows.double().logsumexp(-1, keepdim=True), x)


def _require_near(name: str, result: torch.Tensor, expected: torch.Tensor) -> None:
    _require_shape(name, result, *expected.shape)
    error = float((result - expected).abs().max())
    _require(error <= LOGPROB_TOLERANCE, f"{name}: off by {error:.2g}")


def _logprobs_check(x: torch.Tensor, k: int) -> Callable[..., None]:
    best, log_sums = _best_values(x, k), _log_sums(x)

    def check(tokens: torch.Tensor, results: Sequence[torch.Tensor], route: Route) -> None:
        ids, logprobs, ranks = results
        _require_equal("given tokens", ids[:, 0], tokens)
        _require_top(x, ids[:, 1:], best, in_order=route.caveat != UNSORTED)
        _require_near("logprobs", logprobs, x.gather(1, ids.long()) - log_sums)
        _require_equal("ranks", ranks, _count_ge(x, x.gather(1, tokens[:, None].long())))

    return check


def _gather_logprobs(problem: Problem, x: torch.Tensor) -> Check:
    check = _logprobs_check(x, problem.case.k)
    return lambda route: check(problem.tokens, route.call(x), route)


def _some_rows(case: Case, x: torch.Tensor) -> torch.Tensor:
    most = SWEEP_ROWS if case.suite == "cliffs" else SAMPLED_ROWS
    count = min(case.rows, most, max(1, CHUNK_ELEMENTS // case.cols))
    return torch.linspace(case.rows - 1, 0, count, device=x.device).long()


def _argmax(problem: Problem, x: torch.Tensor) -> Check:
    best = x.amax(-1, keepdim=True)
    return lambda route: _require_top(x, route.call(x)[:, None], best, in_order=True)


def _log_softmax(problem: Problem, x: torch.Tensor) -> Check:
    rows = _some_rows(problem.case, x)
    expected = x[rows] - _log_sums(x[rows])
    return lambda route: _require_near("logprobs", route.call(x)[rows], expected)


def _indexer(problem: Problem, x: torch.Tensor) -> Check:
    """A row shorter than k is filled up with -1, in any places."""
    case = problem.case
    inside = x[:, : case.length]
    best = inside.topk(min(case.k, case.length)).values

    def check(route: Route) -> None:
        ids = route.call(x)
        _require_shape("indices", ids, case.rows, case.k)
        ids = ids.sort(descending=True).values
        _require((ids[:, case.length :] == -1).all(), "indices: not filled up with -1")
        _require_top(inside, ids[:, : case.length], best, in_order=False)

    return check


def _router(problem: Problem, x: torch.Tensor) -> Check:
    def check(route: Route) -> None:
        weights, experts = route.call(x)
        _require_columns("experts", experts, x)
        order = (
            (x.float().sigmoid() + problem.bias).gather(1, experts.long()).argsort(descending=True)
        )
        try:
            in_order = weights.gather(1, order), experts.gather(1, order)
            engine_workloads.check_routes(x, problem.bias, *in_order)
        except AssertionError as error:
            raise WrongResultError(error) from None

    return check


class _Filtered:
    """The float64 distribution of some rows after min-p, top-k and top-p, best token first."""

    def __init__(self, case: Case, x: torch.Tensor) -> None:
        self.rows = _some_rows(case, x)
        self.values, self.order = x[self.rows].sort(descending=True, stable=True)
        mass = (self.values[:, : case.top_k or None].double() / case.temperature).softmax(-1)
        relative = mass / mass[:, :1]
        mass = mass * (relative >= case.min_p)
        self.mass = mass / mass.sum(-1, keepdim=True)
        self.before = self.mass.cumsum(-1) - self.mass
        self._case, self._relative = case, relative

    def kept(self, slack: float) -> torch.Tensor:
        likely = self._relative >= self._case.min_p * (1 - slack)
        return likely & (self.before < self._case.top_p + slack)

    def count(self, slack: float) -> torch.Tensor:
        return self.kept(slack).sum(-1, keepdim=True)


def _truncate(problem: Problem, x: torch.Tensor) -> Check:
    filtered = _Filtered(problem.case, x)
    fewest, most = filtered.count(-TOP_P_SLACK), filtered.count(TOP_P_SLACK)

    def check(route: Route) -> None:
        y = route.call(x)[filtered.rows].gather(1, filtered.order)
        count = (y > -math.inf).sum(-1, keepdim=True)
        _require(((fewest <= count) & (count <= most)).all(), "y: keeps too many or too few")
        is_dropped = torch.arange(x.shape[1], device=x.device) >= count
        _require_equal("y", y, filtered.values.masked_fill(is_dropped, -math.inf))

    return check


def _sample(problem: Problem, x: torch.Tensor) -> Check:
    """Tokens must pass the filters, and their places in the cumulative mass must be uniform."""
    case = problem.case
    if case.is_greedy:
        return _argmax(problem, x)
    filtered = _Filtered(case, x)
    rows, values, mass, before = filtered.rows, filtered.values, filtered.mass, filtered.before
    columns = torch.arange(case.cols, device=x.device).expand_as(values)
    place_of_token = torch.empty_like(filtered.order).scatter_(1, filtered.order, columns)
    last_allowed = filtered.count(TOP_P_SLACK) - 1
    lowest_allowed = values.gather(1, last_allowed)
    kept_mass = (mass * filtered.kept(0)).sum(-1, keepdim=True)
    draws = math.ceil((SWEEP_ROWS if case.suite == "cliffs" else DRAWS) / len(rows))
    check_logprobs = _logprobs_check(x, case.logprobs) if case.logprobs else None

    def draw(route: Route) -> torch.Tensor:
        problem.next_draw()
        tokens = route.call(x)[0] if check_logprobs else route.call(x)
        _require_shape("tokens", tokens, case.rows)
        return tokens.clone()

    def check(route: Route) -> None:
        tokens = torch.stack([draw(route) for _ in range(draws)], 1).long()
        _require_columns("tokens", tokens, x)
        places = place_of_token.gather(1, tokens[rows])
        _require((values.gather(1, places) >= lowest_allowed).all(), "tokens: outside the filters")
        places = places.minimum(last_allowed)
        within = torch.rand(places.shape, device=x.device) * mass.gather(1, places)
        uniform = ((before.gather(1, places) + within) / kept_mass).flatten().sort().values
        ideal = (torch.arange(len(uniform), device=x.device) + 0.5) / len(uniform)
        statistic = float((uniform - ideal).abs().max()) * math.sqrt(len(uniform))
        _require(statistic <= KS_BOUND, f"tokens: wrong distribution, KS statistic {statistic:.1f}")
        if check_logprobs:
            drawn, *logprobs = route.call(x)
            check_logprobs(drawn, logprobs, route)

    return check


_CHECKS: dict[str, Callable[[Problem, torch.Tensor], Check]] = {
    "topk": _topk,
    "count_ge": _counts,
    "expand": _expand,
    "reject_greedy": _reject_greedy,
    "gather_logprobs": _gather_logprobs,
    "sample": _sample,
    "argmax": _argmax,
    "log_softmax": _log_softmax,
    "truncate": _truncate,
    "indexer": _indexer,
    "router": _router,
}
