"""Losses that start at the model's head, beside TRL, Liger and torch.compile on whole logits.

The floor is the head's bare matrix products: three with a backward, and one without.
"""

import math
import sys
from collections.abc import Callable
from functools import cache, partial
from typing import Any, NamedTuple

import inputs
import timer
import torch
from case import COMPILED, FLOOR, LIGER, SAMP, TRL, Call, Case, Work
from torch import Tensor
from torch.nn import functional

import samp

# Tokens, and the hidden size.
SIZES = (8192, 4096), (8192, 1024), (32768, 2048)
# More than one chunk.
CHECKED_ROWS = 2304
BLOCK_ROWS = 256
# Of the weight's gradient, every so many rows are compared.
COLUMN_STEP = 37
TOP = 20


class Batch(NamedTuple):
    hidden: Tensor
    weight: Tensor
    tokens: Tensor
    old: Tensor
    advantages: Tensor
    # Only for distillation.
    teacher_hidden: Any = None
    teacher_weight: Any = None

    def rows(self, start: int, end: int) -> "Batch":
        cut = {
            k: v[start:end]
            for k, v in self._asdict().items()
            if "weight" not in k and v is not None
        }
        return self._replace(**cut)


def new_batch(tokens: int, depth: int, has_teacher: bool) -> Batch:
    """The logits have a deviation of 3."""

    def normal(rows: int, deviation: float) -> Tensor:
        empty = torch.empty(rows, depth, dtype=torch.bfloat16, device=inputs.DEVICE)
        return empty.normal_(std=deviation)

    def head() -> tuple[Tensor, Tensor]:
        return normal(tokens, 1), normal(inputs.VOCABULARY, 3 / math.sqrt(depth))

    ids = inputs.integers(inputs.VOCABULARY, tokens, dtype=torch.int64)
    old, advantages = torch.randn(2, tokens, device=inputs.DEVICE)
    typical = math.log(inputs.VOCABULARY) + 4.5
    return Batch(*head(), ids, old - typical, advantages, *(head() if has_teacher else ()))


# The programs, as a user writes them


def _scores(logits: Tensor, tokens: Tensor) -> tuple[Tensor, Tensor]:
    logprobs = logits.float().log_softmax(-1)
    return logprobs.gather(-1, tokens[:, None])[:, 0], -(logprobs.exp() * logprobs).sum(-1)


def _clipped(logprobs: Tensor, entropies: Tensor, old: Tensor, advantages: Tensor) -> Tensor:
    ratio = (logprobs - old).exp()
    gain = torch.minimum(ratio * advantages, ratio.clamp(0.8, 1.2) * advantages)
    return -gain.mean() - 0.01 * entropies.mean()


def grpo(logits: Tensor, batch: Batch) -> tuple[Tensor, ...]:
    return (_clipped(*_scores(logits, batch.tokens), batch.old, batch.advantages),)


def for_each_row(logits: Tensor, batch: Batch) -> tuple[Tensor, ...]:
    return _scores(logits, batch.tokens)


def cross_entropy(logits: Tensor, batch: Batch) -> tuple[Tensor, ...]:
    return (functional.cross_entropy(logits.float(), batch.tokens),)


def jensen_shannon(logits: Tensor, batch: Batch) -> tuple[Tensor, ...]:
    a = logits.float().log_softmax(-1)
    b = (batch.teacher_hidden @ batch.teacher_weight.T).float().log_softmax(-1)
    mixed = torch.logaddexp(a, b) - math.log(2)
    return (0.5 * (a.exp() * (a - mixed) + b.exp() * (b - mixed)).sum(-1).mean(),)


def prompt(logits: Tensor, batch: Batch) -> tuple[Tensor, ...]:
    logprobs = logits.float().log_softmax(-1)
    own = logprobs.gather(-1, batch.tokens[:, None])
    return own, *logprobs.topk(TOP), (logprobs >= own).sum(-1)


Program = Callable[[Tensor, Batch], tuple[Tensor, ...]]
# Takes the fields of a Batch.
Forward = Callable[..., tuple[Tensor, ...]]


def from_head(program: Program) -> Forward:
    def forward(hidden: Tensor, weight: Tensor, *rest: Any) -> tuple[Tensor, ...]:
        return program(hidden @ weight.T, Batch(hidden, weight, *rest))

    return forward


# The peers


def _find_peers() -> None:
    """scripts/setup-engines puts them there."""
    sys.path.append(str(inputs.ROOT / ".venv" / "engines" / "trl"))


def by_trl(program: Program) -> dict[str, Forward]:
    _find_peers()
    from trl.kernels import ChunkedLogProbFunction

    def forward(*given: Any) -> tuple[Tensor, ...]:
        batch, extras = Batch(*given), () if program is cross_entropy else ("entropy",)
        # With the chunk size that its trainers use.
        options = 1.0, 32768, None, 1.0, extras
        scores = ChunkedLogProbFunction.apply(*given[:2], None, batch.tokens, *options)[:2]
        if program is grpo:
            return (_clipped(scores[0], scores[1], batch.old, batch.advantages),)
        return (-scores[0].mean(),) if program is cross_entropy else tuple(scores)

    return {"": forward}


def by_liger(program: Program) -> dict[str, Forward]:
    _find_peers()
    from liger_kernel.ops import fused_linear_cross_entropy as op
    from liger_kernel.transformers import LigerFusedLinearJSD

    def distilled(*given: Any) -> tuple[Tensor, ...]:
        return (LigerFusedLinearJSD()(*given[:2], *given[-2:], None),)

    def summed(room: int, *given: Any) -> tuple[Tensor, ...]:
        defaults = None, None, -100, 0.0, 0.0, "mean", None, False, None, False, False, False
        function = op.LigerFusedLinearCrossEntropyFunction
        return (function.apply(*given[:3], *defaults, None, None, room)[0],)

    if program is jensen_shannon:
        return {"": distilled}
    return {"": partial(summed, 1), "larger chunks": partial(summed, 8)}


def bare_products(has_backward: bool, batch: Batch) -> tuple[Tensor, ...]:
    logits = batch.hidden @ batch.weight.T
    return (logits @ batch.weight, logits.T @ batch.hidden) if has_backward else (logits,)


# Running and checking


def _seeds(results: tuple[Tensor, ...], batch: Batch) -> Any:
    return None if results[0].ndim == 0 else (batch.advantages, batch.old / batch.old.mean())


def step(forward: Forward, has_backward: bool, batch: Batch) -> tuple[Tensor, ...]:
    """The results, and then the gradients of the hidden states and the weight."""
    if not has_backward:
        return forward(*batch)
    leaves = [each.detach().requires_grad_() for each in batch[:2]]
    results = forward(*leaves, *batch[2:])
    return *results, *torch.autograd.grad(results, leaves, _seeds(results, batch))


def expected_of(program: Program, batch: Batch) -> list[Tensor]:
    """As `step`, by eager PyTorch in f32 from the same logits, with fewer rows of the weight."""
    count, parts, of_weight = len(batch.hidden), [], 0
    for start in range(0, count, BLOCK_ROWS):
        block = batch.rows(start, start + BLOCK_ROWS)
        logits = (block.hidden @ block.weight.T).float().requires_grad_(program is not prompt)
        results = program(logits, block)
        if program is not prompt:
            if (seeds := _seeds(results, batch)) is None:
                results = (results[0] * len(logits) / count,)
            else:
                seeds = [each[start : start + BLOCK_ROWS] for each in seeds]
            [gradient] = torch.autograd.grad(results, logits, seeds)
            of_weight += gradient[:, ::COLUMN_STEP].T @ block.hidden.float()
            results = *results, gradient.bfloat16() @ batch.weight
        parts.append([each.detach() for each in results])
    joined = [torch.cat(v) if v[0].ndim else sum(v) for v in zip(*parts, strict=True)]
    return joined if program is prompt else [*joined, of_weight]


def errors_of(program: Program, call: Call, batch: Batch) -> list[float]:
    """Relative, in the norm of each floating-point result."""
    got = [each.detach() for each in call(batch)]
    if program is not prompt:
        got[-1] = got[-1][::COLUMN_STEP].clone()
    pairs = zip(got, expected_of(program, batch), strict=True)
    return [
        float((a - b).float().norm() / b.float().norm()) for a, b in pairs if b.is_floating_point()
    ]


def check(program: Program, batch: Batch, call: Call) -> None:
    """It leaves room for a peer that does not round the logits."""
    errors = errors_of(program, call, batch.rows(0, CHECKED_ROWS))
    assert all(each < 0.1 for each in errors), f"relative errors of {errors}"


def weight_error(program: Program, call: Call, batches: Any) -> dict[str, float]:
    return {"weight_error_per_mille": 1000 * errors_of(program, call, batches[0])[-1]}


def memory(has_backward: bool, call: Call, batches: Any) -> dict[str, float]:
    """The peak beyond the inputs and the gradients."""
    gradients = sum(each.nbytes for each in batches[0][:2]) * has_backward
    return {"MiB": (timer.memory(call, batches)["MB"] * 1e6 - gradients) / 2**20}


@cache
def _compiled(program: Program) -> dict[str, Forward]:
    """For any row count, so that the check compiles what is timed."""
    # All programs share the code of `from_head`.
    torch._dynamo.config.recompile_limit = len(CASES)
    compiled = torch.compile(from_head(program), fullgraph=True, dynamic=False)

    def forward(*given: Any) -> tuple[Tensor, ...]:
        for name, each in zip(Batch._fields, given, strict=True):
            if each is not None and "weight" not in name:
                torch._dynamo.mark_dynamic(each, 0)
        return compiled(*given)  # type: ignore[no-any-return]

    return {"": forward}


def work(program: Program, tokens: int, depth: int, is_timed: bool, peer: str) -> Work:
    batch, has_backward = new_batch(tokens, depth, program is jensen_shannon), program is not prompt
    if peer == FLOOR:
        return Work(
            [batch], {"": partial(bare_products, has_backward)}, [timer.in_stream], _no_check
        )
    makers: dict[str, Any] = {SAMP: _traced, COMPILED: _compiled, TRL: by_trl, LIGER: by_liger}
    routes = {k: partial(step, v, has_backward) for k, v in makers[peer](program).items()}
    meters = [timer.in_stream] * is_timed + [partial(memory, has_backward)]
    meters += [partial(weight_error, program)] * (program is cross_entropy)
    return Work([batch], routes, meters, partial(check, program, batch))


def _traced(program: Program) -> dict[str, Forward]:
    return {"": samp.jit(from_head(program))}


def _no_check(call: Call) -> None:
    """Without one, all workers would make whole logits at once while they compile."""


def _case(name: str, program: Program, size: tuple[int, int], *peers: str) -> Case:
    return Case(f"{name} {size[0]} x {size[1]}", partial(work, program, *size, bool(peers)), peers)


CASES = [
    *(_case("GRPO", grpo, each, FLOOR, TRL, COMPILED) for each in SIZES),
    *(_case("logprob and entropy", for_each_row, each, TRL, COMPILED) for each in SIZES),
    *(_case("cross-entropy", cross_entropy, each, TRL, LIGER, COMPILED) for each in SIZES),
    _case(f"prompt logprobs k={TOP}", prompt, SIZES[0], FLOOR, COMPILED),
    *(_case("Jensen-Shannon", jensen_shannon, each, LIGER, COMPILED) for each in SIZES),
    # For their memory alone.
    *(_case("GRPO", grpo, (10 * tokens, depth)) for tokens, depth in SIZES),
    *(_case("logprob and entropy", for_each_row, (10 * tokens, depth)) for tokens, depth in SIZES),
    _case(f"prompt logprobs k={TOP}", prompt, (10 * SIZES[0][0], SIZES[0][1])),
]
