"""Each workload from the Triton kernels beside this file."""

from collections.abc import Callable
from typing import Any

import torch

from comparison import triton_drafts, triton_rows, triton_topk
from comparison.cases import TEMPERATURE
from comparison.problem import Problem, Route
from comparison.records import TRITON


def routes(problem: Problem) -> list[Route]:
    return [Route(TRITON, name, call) for name, call in _calls(problem).items()]


def _calls(problem: Problem) -> dict[str, Callable[[torch.Tensor], Any]]:
    case = problem.case
    if max(case.k, case.top_k) > triton_topk.MAX_K:
        return {}

    def reject(target: torch.Tensor) -> torch.Tensor:
        return triton_drafts.reject_greedy(
            problem.draft, target, problem.bonus, problem.offsets, case.max_draft
        )

    def logprobs(x: torch.Tensor) -> Any:
        return triton_rows.logprobs(x, problem.tokens, triton_topk.topk(x, case.k)[1])

    def draw_from_top(x: torch.Tensor) -> torch.Tensor:
        top = triton_topk.topk(x, case.top_k)
        return triton_rows.draw_from_top(
            top, problem.seed, problem.position, TEMPERATURE, case.top_p
        )

    match case.op:
        case "topk":
            return {"": lambda x: triton_topk.topk(x, case.k)}
        case "count_ge":
            return {
                "block a row": lambda x: triton_rows.count_ge_by_row(x, problem.y),
                "split rows": lambda x: triton_rows.count_ge_split(x, problem.y),
            }
        case "gather_logprobs":
            return {"": logprobs}
        case "expand":
            return {
                "": lambda x: triton_drafts.expand(x, problem.offsets, case.tokens, case.max_draft)
            }
        case "reject_greedy" if case.cols:
            return {"": lambda x: reject(triton_topk.topk(x, 1)[1])}
        case "reject_greedy":
            return {"": reject}
        case "sample" if case.top_k:
            return {"": draw_from_top}
        case "sample" if case.top_p == 1:
            return {"": lambda x: triton_rows.draw(x, problem.seed, problem.position, TEMPERATURE)}
    return {}
