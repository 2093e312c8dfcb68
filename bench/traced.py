"""The functions of programs.py under `samp.jit`, beside torch.compile."""

import functools
from collections.abc import Callable
from typing import Any
from unittest import mock

import inputs
import programs
import timer
import torch
from case import COMPILED, FLOOR, SAMP, Call, Case, Work
from ops.checks import assert_uniform
from torch import Tensor

import samp

CHECKED_ROWS = 256
# Every shape gets kernels of its own, which are faster than those for dynamic shapes.
MAX_SHAPES = 1024

# x, y and ids.
Batch = tuple[Tensor, Tensor, Tensor]


@functools.cache
def compiled(function: Callable[..., Any]) -> Any:
    result = torch.compile(function, dynamic=False, fullgraph=True)
    torch._dynamo.config.recompile_limit = MAX_SHAPES
    torch._dynamo.config.accumulated_recompile_limit = MAX_SHAPES
    return result


def step(function: Callable[..., Any], with_backward: bool, batch: Batch) -> list[Tensor]:
    """The results, and then the gradient of their sum for x."""
    x, y, ids = batch
    x = x.detach().requires_grad_(with_backward)
    results = function(x, y, ids)
    if with_backward:
        return [results, *torch.autograd.grad(results, x, torch.ones_like(results))]
    return [results] if isinstance(results, Tensor) else list(results)


def move_bytes(reads: int, with_backward: bool, batch: Batch) -> None:
    """A backward reads each input again, and writes as much as x."""
    import floor

    for each in batch[:reads] + (batch[1:reads] if with_backward else ()):
        floor.read(each)
    if with_backward:
        # In a graph, a plain copy is slower than this.
        batch[0].neg()


def check(program: Any, with_backward: bool, batch: Batch, call: Call) -> None:
    """Against eager PyTorch. Ids and ranks are left out, since ties and rounding move them."""
    x, y, ids = (each[:CHECKED_ROWS] for each in batch)
    with mock.patch.object(programs, "draw", side_effect=lambda logits, _: logits) as draw:
        expected = step(program, with_backward, (x, y, ids))
    results = [each[:CHECKED_ROWS] for each in call(batch)]
    if draw.called:
        mass, tokens = expected[0].double().softmax(-1), results[0][:, None]
        own = mass.gather(1, tokens)
        assert (own > 0).all(), "tokens: outside the filters"
        assert_uniform(mass.cumsum(-1).gather(1, tokens) - own, own)
        return
    for got, wanted in zip(results, expected, strict=True):
        if wanted.is_floating_point():
            torch.testing.assert_close(got, wanted, rtol=2**-6, atol=1e-4)


def work(program: Any, reads: int, rows: int, with_backward: bool, peer: str) -> Work:
    cols = inputs.VOCABULARY
    logits = inputs.real(inputs.copies(reads * rows * cols * 2) * reads, rows, cols)
    ids = inputs.integers(cols, rows).long()
    batches = [(logits[i], logits[i + reads - 1], ids) for i in range(0, len(logits), reads)]
    if peer == FLOOR:
        call = functools.partial(move_bytes, reads, with_backward)
        return Work(batches, {"": call}, [timer.device])
    function = samp.jit(program) if peer == SAMP else compiled(program)
    routes = {"": functools.partial(step, function, with_backward)}
    judge = functools.partial(check, program, with_backward, batches[0])
    return Work(batches, routes, [timer.device], judge)


CASES = [
    Case(
        f"{program.__name__} {rows}{' and backward' * with_backward}",
        functools.partial(work, program, reads, rows, with_backward),
        (FLOOR, COMPILED),
    )
    for program, reads, counts, has_backward in programs.PROGRAMS
    for rows in counts
    for with_backward in (False, True)[: 1 + has_backward]
]
