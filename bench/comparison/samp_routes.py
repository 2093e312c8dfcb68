"""Each workload as one call of the samp package, which allocates its results as the peers do."""

from collections.abc import Callable
from typing import Any

import engine_workloads
import torch

import samp
from comparison.cases import ROUTER
from comparison.problem import Problem, Route
from comparison.records import SAMP
from comparison.suites import ENGINE_SUITES


@samp.jit
def indexer(x: Any, lengths: Any, *, k: int) -> Any:
    """Sparse attention wants only the positions, in any order."""
    return samp.topk(x, k, lengths=lengths, sorted=False, index_type="i32").indices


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
        case "argmax":
            return samp.argmax
        case "log_softmax":
            return samp.log_softmax
        case "truncate":
            filters = _filters(problem)
            return lambda x: samp.truncate(x, **filters)
        case "indexer":
            return lambda x: indexer(x, problem.lengths, k=case.k)
        case "router":
            return lambda x: engine_workloads.route(x, problem.bias, **ROUTER._asdict())
    raise NotImplementedError(f"the comparison has no workload for {case.op}")


def _filters(problem: Problem) -> dict[str, Any]:
    """Per-row tensors, as an engine passes them. The peers get scalars."""
    case = problem.case
    every = {
        "top_k": problem.per_row(case.top_k, torch.int64),
        "top_p": problem.per_row(case.top_p),
        "min_p": problem.per_row(case.min_p),
    }
    if case.suite in ENGINE_SUITES:
        # An engine cannot know that no request of a batch uses a filter.
        return every | {"top_k": every["top_k"].int()}
    is_used = {"top_k": case.top_k > 0, "top_p": case.top_p < 1, "min_p": case.min_p > 0}
    return {name: each for name, each in every.items() if is_used[name]}


def _sampler(problem: Problem) -> Callable[[torch.Tensor], Any]:
    settings = _filters(problem) | {"temperature": problem.per_row(problem.case.temperature)}
    if not problem.case.logprobs:
        return lambda x: samp.sample(x, problem.seed, problem.position, **settings)[0]
    settings["logprobs"] = problem.case.logprobs

    def with_logprobs(x: torch.Tensor) -> tuple[torch.Tensor, ...]:
        tokens, _, *logprobs = samp.sample(x, problem.seed, problem.position, **settings)
        return tokens, *logprobs

    return with_logprobs
