"""Checks a route's result on a problem's first input, against a reference that no route shares."""

import math
from collections.abc import Callable

import torch

from comparison.cases import TEMPERATURE
from comparison.problem import UNSORTED, Problem, Route

# Keeps the float64 temporaries of a reference small.
CHUNK_ELEMENTS = 1 << 26
LOGPROB_TOLERANCE = 1e-3
# Peers add probabilities in f32, which moves the top-p cut a little.
TOP_P_SLACK = 1e-3
DRAWS = 512
SAMPLED_ROWS = 128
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


def _gather_logprobs(problem: Problem, x: torch.Tensor) -> Check:
    best = _best_values(x, problem.case.k)
    log_sum = _by_chunks(lambda rows: rows.double().logsumexp(-1, keepdim=True), x)
    expected_ranks = _count_ge(x, x.gather(1, problem.tokens[:, None]))

    def check(route: Route) -> None:
        ids, logprobs, ranks = route.call(x)
        _require_equal("given tokens", ids[:, 0], problem.tokens)
        _require_top(x, ids[:, 1:], best, in_order=route.caveat != UNSORTED)
        _require_shape("logprobs", logprobs, *ids.shape)
        error = float((logprobs - (x.gather(1, ids.long()) - log_sum)).abs().max())
        _require(error <= LOGPROB_TOLERANCE, f"logprobs: off by {error:.2g}")
        _require_equal("ranks", ranks, expected_ranks)

    return check


def _sample(problem: Problem, x: torch.Tensor) -> Check:
    """Tokens must pass the filters, and their places in the cumulative mass must be uniform."""
    case = problem.case
    count = min(case.rows, SAMPLED_ROWS, max(1, CHUNK_ELEMENTS // case.cols))
    rows = torch.linspace(case.rows - 1, 0, count, device=x.device).long()
    values, order = x[rows].sort(descending=True, stable=True)
    place_of_token = order.argsort()
    mass = (values[:, : case.top_k or None].double() / TEMPERATURE).softmax(-1)
    before = mass.cumsum(-1) - mass
    last_allowed = (before < case.top_p + TOP_P_SLACK).sum(-1, keepdim=True) - 1
    lowest_allowed = values.gather(1, last_allowed)
    kept_mass = (mass * (before < case.top_p)).sum(-1, keepdim=True)

    def draw(route: Route) -> torch.Tensor:
        problem.next_draw()
        tokens = route.call(x)
        _require_shape("tokens", tokens, case.rows)
        return tokens.clone()

    def check(route: Route) -> None:
        tokens = torch.stack([draw(route) for _ in range(math.ceil(DRAWS / count))], 1).long()
        _require_columns("tokens", tokens, x)
        places = place_of_token.gather(1, tokens[rows])
        _require((values.gather(1, places) >= lowest_allowed).all(), "tokens: outside the filters")
        places = places.minimum(last_allowed)
        within = torch.rand(places.shape, device=x.device) * mass.gather(1, places)
        uniform = ((before.gather(1, places) + within) / kept_mass).flatten().sort().values
        ideal = (torch.arange(len(uniform), device=x.device) + 0.5) / len(uniform)
        statistic = float((uniform - ideal).abs().max()) * math.sqrt(len(uniform))
        _require(statistic <= KS_BOUND, f"tokens: wrong distribution, KS statistic {statistic:.1f}")

    return check


_CHECKS: dict[str, Callable[[Problem, torch.Tensor], Check]] = {
    "topk": _topk,
    "count_ge": _counts,
    "expand": _expand,
    "reject_greedy": _reject_greedy,
    "gather_logprobs": _gather_logprobs,
    "sample": _sample,
}
