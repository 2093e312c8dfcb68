"""Times the host's share of a call from Python, beside Triton's and PyTorch's launches."""

import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

import sampc_bench
import torch
import triton
import triton.language as tl

import samp

# Few enough that the driver's queue never fills, so the host never waits for the GPU.
CALLS = 200
ROUNDS = 100


def touch(x: tl.tensor, values: tl.tensor, indices: tl.tensor) -> None:
    """A Triton kernel with as many tensors as topk, and next to no work."""
    tl.store(values, tl.load(x))
    tl.store(indices, 0)


@samp.jit
def step(logits: Any, slot: Any, position: Any, history: Any, *tables: Any, joint: bool) -> Any:
    """With its two results, a call has 12 tensors."""
    length, penalty, seed, temperature, top_k, top_p = (each[slot] for each in tables)
    seen = samp.occurrences(history[slot], logits.shape[-1], lengths=length) > 0
    x = logits.float() - seen * penalty[:, None]
    return samp.sample(
        x, seed, position, temperature=temperature, top_k=top_k, top_p=top_p, joint=joint
    )


def host_microseconds(call: Callable[[], object]) -> float:
    """The median over rounds, so the first round's compiling does not count."""
    rounds = []
    for _ in range(ROUNDS):
        torch.cuda.synchronize()
        start = time.perf_counter()
        for _ in range(CALLS):
            call()
        rounds.append((time.perf_counter() - start) * 1e6 / CALLS)
    return statistics.median(rounds)


def main() -> None:
    if not torch.cuda.is_available():
        sys.exit("this benchmark needs a CUDA device")
    x = torch.randn(1, 128256, device="cuda").bfloat16()
    top = tuple(samp.topk(x, 8))
    tokens = samp.argmax(x)
    logprobs = tuple(samp.gather_logprobs(x, tokens, 20))
    offsets = torch.ones_like(tokens)
    verified = samp.reject_greedy(tokens, tokens, tokens, offsets, max_draft=1)
    drawn = tuple(samp.sample(x, tokens, tokens, temperature=0.8))
    zero, one, history = torch.zeros_like(tokens), torch.ones(1, device="cuda"), top[1]
    state = x, zero, offsets, history, offsets, one, tokens, one, offsets, one
    program = samp.compile(step.mlir(*state, joint=False))
    kernel = triton.jit(touch)

    calls: dict[str, Callable[[], object]] = {
        "samp.argmax, out=": lambda: samp.argmax(x, out=tokens),
        "samp.topk, out=": lambda: samp.topk(x, 8, out=top),
        "samp.gather_logprobs, out=": lambda: samp.gather_logprobs(x, tokens, 20, out=logprobs),
        "samp.reject_greedy, out=": lambda: samp.reject_greedy(
            tokens, tokens, tokens, offsets, max_draft=1, out=verified
        ),
        "samp.sample, out=": lambda: samp.sample(x, tokens, offsets, temperature=0.8, out=drawn),
        "samp.jit, 12 tensors, out=": lambda: step(*state, joint=False, out=drawn),
        "samp.Program, 12 tensors, out=": lambda: program(*state, out=drawn),
        "samp.jit, 12 tensors": lambda: step(*state, joint=False),
        "samp.topk": lambda: samp.topk(x, 8),
        "a Triton launch": lambda: kernel[(1,)](x, *top),
        "torch.neg, out=": lambda: torch.neg(offsets, out=tokens),
    }
    table = sampc_bench.Table(["call", "host_us"], tsv=False)
    for name, call in calls.items():
        table.add(name, host_microseconds(call))
    print(f"measured on: {torch.cuda.get_device_name()}", file=sys.stderr)


if __name__ == "__main__":
    main()
