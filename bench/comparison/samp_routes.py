"""Each workload as one call of the samp package, which allocates its results as the peers do."""

from collections.abc import Callable
from typing import Any

import torch

import samp
from comparison.cases import TEMPERATURE
from comparison.problem import Problem, Route
from comparison.records import SAMP


def routes(problem: Problem) -> list[Route]:
    return [Route(SAMP, "", _call(problem))]


def _call(problem: Problem) -> Callable[[torch.Tensor], Any]:
    case = problem.case
    match case.op:
        case "topk":
            return lambda x: samp.topk(x, case.k, sorted=case.is_sorted)
        case "count_ge":
            return lambda x: samp.count_ge(x, problem.y)
        case "gather_logprobs":
            return lambda x: samp.gather_logprobs(x, problem.tokens, case.k)
        case "expand":
            # Without `out` the call would also clear its result, for tokens that no request owns.
            return lambda x: samp.expand(x, problem.offsets, out=x.new_empty(case.tokens))
        case "reject_greedy":
            operand = "logits" if case.cols else "target"
            return lambda x: samp.reject_greedy(
                problem.draft,
                bonus=problem.bonus,
                offsets=problem.offsets,
                max_draft=case.max_draft,
                **{operand: x},
            )
        case "sample":
            return _sampler(problem)
    raise NotImplementedError(f"the comparison has no workload for {case.op}")


def _sampler(problem: Problem) -> Callable[[torch.Tensor], Any]:
    """Parameters are per-row tensors, as an engine passes them. The peers get scalars."""
    case = problem.case
    values: dict[str, float] = {"temperature": TEMPERATURE}
    if case.top_k:
        values["top_k"] = case.top_k
    if case.top_p < 1:
        values["top_p"] = case.top_p
    parameters = {
        name: torch.full((case.rows,), value, device=problem.device)
        for name, value in values.items()
    }
    return lambda x: samp.sample(x, problem.seed, problem.position, **parameters)[0]
