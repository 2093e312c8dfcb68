"""Times PyTorch calls as `sampc bench` times kernels: graph replay over rotating inputs."""

import math
import statistics
import time
from collections.abc import Callable, Sequence
from typing import TypeVar

import torch

Input = TypeVar("Input")

ROTATION_BYTES = 200 << 20
MAX_COPIES = 800
MIN_CALLS = 4
REPLAYS = 5
# An H100 was busy for 2.4 ms after each GiB.
SECONDS_PER_FREED_GIB = 0.004
DTYPES = {"f32": torch.float32, "f16": torch.float16, "bf16": torch.bfloat16}


def rotating_logits(rows: int, cols: int, dtype: str) -> Sequence[torch.Tensor]:
    """So many copies that each has left the L2 cache before it is read again."""
    element = DTYPES[dtype]
    copies = min(MAX_COPIES, math.ceil(ROTATION_BYTES / (rows * cols * element.itemsize)))
    return list(torch.empty(copies, rows, cols, dtype=element, device="cuda").normal_(std=3))


def release_memory() -> None:
    """Empties PyTorch's cache. Memory is about 18% slower for a while afterwards, so it waits."""
    torch.cuda.synchronize()
    before = torch.cuda.memory_reserved()
    torch.cuda.empty_cache()
    time.sleep((before - torch.cuda.memory_reserved()) / 2**30 * SECONDS_PER_FREED_GIB)


def microseconds(call: Callable[[Input], object], inputs: Sequence[Input]) -> float:
    """The median device time of one call, with the gap between launches and no host time."""
    call(inputs[0])
    # The capture would empty the cache itself, just before the replays.
    release_memory()
    calls = max(len(inputs), MIN_CALLS)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        for i in range(calls):
            call(inputs[i % len(inputs)])

    def replay_milliseconds() -> float:
        before, after = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        before.record()
        graph.replay()
        after.record()
        after.synchronize()
        return float(before.elapsed_time(after))

    replay_milliseconds()
    return statistics.median(replay_milliseconds() for _ in range(REPLAYS)) * 1000 / calls
