"""Each workload in plain PyTorch, run eagerly and through torch.compile."""

import functools
import warnings
from collections.abc import Callable
from typing import Any

import torch

from comparison.cases import TEMPERATURE
from comparison.problem import UNSORTED, Problem, Route
from comparison.records import COMPILED, EAGER

# Every shape gets kernels of its own, which are faster than those for dynamic shapes.
MAX_SHAPES = 1024

# Inductor's scan over a few long rows fails to compile after a softmax, so this hides it.
_opaque_cumsum = torch.library.custom_op(
    "comparison::cumsum", lambda x: x.cumsum(-1), mutates_args=(), schema="(Tensor x) -> Tensor"
)
_opaque_cumsum.register_fake(lambda x: torch.empty_like(x))
warnings.filterwarnings("ignore", r"\s*Online softmax is disabled")


def topk(x: torch.Tensor, k: int, in_order: bool) -> Any:
    return x.topk(k, sorted=in_order)


def best(x: torch.Tensor) -> Any:
    return x.max(-1, keepdim=True)


def count_ge(x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
    return (x >= y).sum(-1, dtype=torch.int32)


def gather_logprobs(x: torch.Tensor, tokens: torch.Tensor, k: int) -> Any:
    ids = torch.cat([tokens[:, None], x.topk(k).indices], 1)
    logprobs = x.log_softmax(-1, dtype=torch.float32).gather(1, ids)
    return ids, logprobs, count_ge(x, x.gather(1, tokens[:, None]))


def expand(x: torch.Tensor, offsets: torch.Tensor, tokens: int) -> torch.Tensor:
    positions = torch.arange(tokens, dtype=offsets.dtype, device=x.device)
    return x[torch.bucketize(positions, offsets, right=True)]


def reject_greedy(
    x: torch.Tensor, draft: torch.Tensor, bonus: torch.Tensor, offsets: torch.Tensor, length: int
) -> torch.Tensor:
    target = x.argmax(-1) if x.dim() == 2 else x
    starts = torch.nn.functional.pad(offsets[:-1], (1, 0))
    tokens = starts[:, None] + torch.arange(length + 1, device=x.device)
    drafted = tokens < offsets[:, None]
    tokens = tokens.clamp(max=len(draft) - 1)
    wanted = target[tokens]
    stops = (~drafted | (draft[tokens] != wanted)).int()
    return torch.where(stops.cumsum(-1) == stops, torch.where(drafted, wanted, bonus[:, None]), -1)


def sample(x: torch.Tensor, top_k: int, top_p: float) -> torch.Tensor:
    """Draws by a race of exponentials which torch.multinomial does too, after validating."""
    ids = None
    if top_k:
        x, ids = x.topk(top_k)
    elif top_p < 1:
        x, ids = x.sort(descending=True)
    mass = (x / TEMPERATURE).softmax(-1)
    if top_p < 1:
        running = mass.cumsum(-1) if top_k else _opaque_cumsum(mass)
        mass = mass.masked_fill(running - mass >= top_p, 0)
    winner = (mass / torch.empty_like(mass).exponential_()).argmax(-1)
    return winner if ids is None else ids.gather(1, winner[:, None])[:, 0]


@functools.cache
def _compiled(function: Callable[..., Any]) -> Any:
    result = torch.compile(function, dynamic=False, fullgraph=True)
    torch._dynamo.config.recompile_limit = MAX_SHAPES
    torch._dynamo.config.accumulated_recompile_limit = MAX_SHAPES
    return result


def _both(name: str, function: Callable[..., Any], *operands: Any) -> list[Route]:
    return [
        Route(EAGER, name, lambda x: function(x, *operands)),
        Route(COMPILED, name, lambda x: _compiled(function)(x, *operands)),
    ]


def routes(problem: Problem) -> list[Route]:
    case = problem.case
    match case.op:
        case "topk" if case.k == 1:
            return _both("max", best) + _both("topk", topk, 1, False)
        case "topk":
            found = _both("topk", topk, case.k, case.is_sorted)
            if case.is_sorted:
                found.append(Route(EAGER, "topk", lambda x: topk(x, case.k, False), UNSORTED))
            return found
        case "count_ge":
            return _both("", count_ge, problem.y)
        case "gather_logprobs":
            return _both("", gather_logprobs, problem.tokens, case.k)
        case "expand":
            return _both("", expand, problem.offsets, case.tokens)
        case "reject_greedy":
            operands = problem.draft, problem.bonus, problem.offsets, case.max_draft
            return _both("", reject_greedy, *operands)
        case "sample":
            return _both("", sample, case.top_k, case.top_p)
    return []
