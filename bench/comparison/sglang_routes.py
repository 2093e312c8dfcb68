"""The installed SGLang's indexers, router and argmax. Each builds with nvcc on first use."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from sglang.kernels.ops.attention import deep_select
from sglang.kernels.ops.attention.dsv4 import topk
from sglang.kernels.ops.moe.moe_fused_gate import moe_fused_gate
from sglang.kernels.ops.sampling import argmax_jit

from comparison.cases import ROUTER
from comparison.problem import Problem, Route
from comparison.records import SGLANG

# Unused without a page table, but checked.
PAGE_SIZE = 64
Calls = dict[str, Callable[[torch.Tensor], Any]]


def routes(problem: Problem) -> list[Route]:
    return [Route(SGLANG, name, call) for name, call in _calls(problem).items()]


def _calls(problem: Problem) -> Calls:
    case = problem.case
    if case.op == "indexer":
        return _indexers(problem)
    if case.op == "router":
        return {"moe_fused_gate": lambda x: _route(x, problem.bias)}
    if case.is_greedy:
        workspace = problem.per_row(0, torch.int64)
        return {"argmax": lambda x: argmax_jit.argmax(x, workspace=workspace)}
    return {}


def _route(x: torch.Tensor, bias: torch.Tensor) -> Any:
    return moe_fused_gate(
        x,
        bias,
        ROUTER.k,
        num_expert_group=ROUTER.groups,
        topk_group=ROUTER.kept,
        routed_scaling_factor=ROUTER.scale,
        apply_routed_scaling_factor_on_output=True,
    )


def _indexers(problem: Problem) -> Calls:
    case, lengths = problem.case, problem.lengths
    offsets = torch.zeros_like(lengths)
    # SGLang plans once a step for all layers, so only the first call here does.
    plan = functools.cache(lambda: topk.plan_topk_v2(lengths))

    def for_decoding(x: torch.Tensor) -> torch.Tensor:
        ids = lengths.new_empty(case.rows, case.k)
        topk.topk_transform_paged_v2(x, lengths, None, ids, PAGE_SIZE, plan())
        return ids

    def for_prompts(x: torch.Tensor) -> torch.Tensor:
        ids = lengths.new_empty(case.rows, case.k)
        topk.topk_transform_ragged_v2(x, lengths, out_offsets=offsets, out_indices=ids)
        return ids

    calls: Calls = {"topk_v2": for_decoding} if case.dtype == "f32" else {}
    calls["topk_v2 ragged"] = for_prompts
    calls["DeepSelect"] = lambda x: deep_select.topk(x, case.k, end=lengths, idx_oob_fill_value=-1)[
        1
    ]
    return calls
