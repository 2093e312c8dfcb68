"""The installed vLLM's indexers and router, and its sampler's kernels without its bookkeeping."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from vllm import _custom_ops
from vllm.v1.sample.ops.topk_topp_sampler import apply_top_k_top_p
from vllm.v1.worker.gpu.sample import greedy_argmax, gumbel, logprob, min_p

from comparison.cases import ROUTER
from comparison.problem import Problem, Route
from comparison.records import VLLM

WORKSPACE_BYTES = 1 << 20
MOST_COOPERATIVE_ROWS = 64
SIGMOID = 1
Calls = dict[str, Callable[[torch.Tensor], Any]]


def routes(problem: Problem) -> list[Route]:
    return [Route(VLLM, name, call) for name, call in _calls(problem).items()]


def _calls(problem: Problem) -> Calls:
    if problem.case.is_greedy:
        return {"greedy_argmax": greedy_argmax.greedy_argmax}
    match problem.case.op:
        case "indexer":
            return _indexers(problem)
        case "router":
            settings = ROUTER.groups, ROUTER.kept, ROUTER.k, True, ROUTER.scale, problem.bias
            return {"grouped_topk": lambda x: _custom_ops.grouped_topk(x, *settings, SIGMOID)}
        case "sample":
            return {"Triton": _sampler(problem)}
    return {}


def _indexers(problem: Problem) -> Calls:
    case, lengths = problem.case, problem.lengths
    workspace = lengths.new_zeros(WORKSPACE_BYTES, dtype=torch.uint8)

    def with_workspace(name: str, x: torch.Tensor) -> torch.Tensor:
        ids = lengths.new_empty(case.rows, case.k)
        getattr(torch.ops._C, name)(x, lengths, ids, workspace, case.k, case.length)
        return ids

    def by_row(x: torch.Tensor) -> torch.Tensor:
        ids = lengths.new_empty(case.rows, case.k)
        _custom_ops.top_k_per_row_decode(x, 1, lengths, ids, case.rows, *x.stride(), case.k)
        return ids

    names = ["cooperative_topk"] if case.rows <= MOST_COOPERATIVE_ROWS else []
    calls: Calls = {}
    # On Hopper, vLLM gives these two only f32.
    if case.dtype == "f32":
        names.append("persistent_topk")
        calls["top_k_per_row_decode"] = by_row
    return {name: functools.partial(with_workspace, name) for name in names} | calls


def _sampler(problem: Problem) -> Callable[[torch.Tensor], Any]:
    """As in vLLM, a kernel runs only if a request needs it."""
    case = problem.case
    slots = torch.arange(case.rows, device=problem.device)
    temperatures, min_ps = problem.per_row(case.temperature), problem.per_row(case.min_p)
    top_ks = problem.per_row(case.top_k, torch.int32) if case.top_k else None
    top_ps = problem.per_row(case.top_p) if case.top_p < 1 else None
    is_edited = case.temperature != 1 or case.min_p or case.top_k or case.top_p < 1

    def sample(logits: torch.Tensor) -> Any:
        x = logits.to(torch.float32, copy=True) if is_edited else logits
        if case.temperature != 1:
            gumbel.apply_temperature(x, slots, temperatures)
        if case.min_p:
            min_p.apply_min_p(x, slots, min_ps)
        x = apply_top_k_top_p(x, top_ks, top_ps, has_topp_only_rows=top_ks is None)
        operands = slots, temperatures, problem.seed, problem.position
        tokens = gumbel.gumbel_sample(x, *operands, apply_temperature=False, is_drafting=False)
        if not case.logprobs:
            return tokens
        return tokens, *logprob.compute_topk_scores(logits, case.logprobs, tokens)[:3]

    return sample
