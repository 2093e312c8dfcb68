"""Times `token_logprobs` with entropies, forward and backward, beside eager PyTorch."""

import argparse
import functools
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

import graph_timing
import sampc_bench
import torch
from torch import Tensor

import samp

DEVICE = "cuda"
ROWS, COLS, SEQUENCES = 4096, 151936, 8
FORWARD_US, BOTH_US = 420.0, 1290.0
CHECKED_ROWS = 8

Forward = Callable[[Tensor, Tensor], tuple[Tensor, Tensor]]


class Batch(NamedTuple):
    logits: Tensor
    tokens: Tensor
    # The gradients of the log-probabilities and of the entropies.
    weights: tuple[Tensor, Tensor]


def new_batch(is_slice: bool) -> Batch:
    """A slice has as many rows as a matrix, but no one stride steps through them."""
    torch.manual_seed(0)
    shape = (SEQUENCES, ROWS // SEQUENCES + 1) if is_slice else (ROWS,)
    logits = torch.empty(*shape, COLS, dtype=torch.bfloat16, device=DEVICE).normal_(std=3)
    tokens = torch.randint(COLS, shape, device=DEVICE)
    if is_slice:
        logits, tokens = logits[:, :-1], tokens[:, 1:]
    first, second = (torch.randn(tokens.shape, device=DEVICE) for _ in range(2))
    return Batch(logits, tokens, (first, second))


def eager(logits: Tensor, tokens: Tensor, dtype: Any = torch.float32) -> tuple[Tensor, Tensor]:
    logprobs = logits.log_softmax(-1, dtype=dtype)
    return logprobs.gather(-1, tokens[..., None])[..., 0], -(logprobs.exp() * logprobs).sum(-1)


def step(forward: Forward, with_backward: bool, batch: Batch) -> tuple[Tensor, ...]:
    """The results, and then the gradient. The forward always saves what a backward needs."""
    logits = batch.logits.detach().requires_grad_()
    results = forward(logits, batch.tokens)
    gradient = torch.autograd.grad(results, logits, batch.weights) if with_backward else ()
    return *results, *gradient


def check(forward: Forward, batch: Batch) -> None:
    """It may overwrite the logits."""
    few = (*[-1] * (batch.tokens.ndim - 1), slice(-CHECKED_ROWS, None))
    first, second = (each[few].double() for each in batch.weights)
    exact = Batch(batch.logits[few].double(), batch.tokens[few], (first, second))
    expected = step(functools.partial(eager, dtype=torch.float64), True, exact)
    for got, wanted in zip(step(forward, True, batch), expected, strict=True):
        torch.testing.assert_close(got[few].double(), wanted, rtol=2**-8, atol=1e-5)


def extra_megabytes(call: Callable[[Batch], tuple[Tensor, ...]], batch: Batch) -> float:
    """The peak beyond the inputs, the log-probabilities and the entropies."""
    before = torch.cuda.memory_allocated()
    torch.cuda.reset_peak_memory_stats()
    results = call(batch)[:2]
    used = torch.cuda.max_memory_allocated() - before - sum(each.nbytes for each in results)
    return float(used) / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tsv", action="store_true", help="print tab-separated values")
    arguments = parser.parse_args()
    if not torch.cuda.is_available():
        sys.exit("this benchmark needs a CUDA device")

    ours = functools.partial(samp.token_logprobs, entropy=True)
    in_place = functools.partial(ours, in_place_backward=True)
    # The name, the function, whether there is a backward, and whether the logits are a slice.
    lines = [
        ("forward", ours, False, False),
        ("forward and backward", ours, True, False),
        ("forward and backward, in place", in_place, True, False),
        ("forward and backward, in place, [:, :-1]", in_place, True, True),
    ]
    sampc_bench.Table.NAME_WIDTH = 66
    columns = ["workload", "time_us", "required_us", "extra_MB", "eager_us", "eager_MB", "verdict"]
    table = sampc_bench.Table(columns, tsv=arguments.tsv)
    for name, forward, with_backward, is_slice in lines:
        check(forward, new_batch(is_slice))
        # One batch is far larger than the L2 cache. In place, each call reads the last gradient.
        batch = new_batch(is_slice)
        theirs, call = (functools.partial(step, each, with_backward) for each in (eager, forward))
        peer = graph_timing.microseconds(theirs, [batch]), extra_megabytes(theirs, batch)
        time, memory = graph_timing.microseconds(call, [batch]), extra_megabytes(call, batch)
        required = BOTH_US if with_backward else FORWARD_US
        verdict = "-" if is_slice else "met" if time <= required else "missed"
        name = f"logprob and entropy {ROWS}, {name}"
        table.add(name, time, "-" if is_slice else required, memory, *peer, verdict)
    print(f"measured on: {torch.cuda.get_device_name()}", file=sys.stderr)


if __name__ == "__main__":
    main()
