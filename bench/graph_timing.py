"""Times PyTorch calls as `sampc bench` times kernels: graph replay over rotating inputs."""

import math
import statistics
from collections.abc import Callable, Sequence

import torch

ROTATION_BYTES = 200 << 20
MAX_COPIES = 800
MIN_CALLS = 4
REPLAYS = 5
DTYPES = {"f32": torch.float32, "f16": torch.float16, "bf16": torch.bfloat16}


def rotating_logits(rows: int, cols: int, dtype: str) -> Sequence[torch.Tensor]:
    """So many copies that each has left the L2 cache before it is read again."""
    element = DTYPES[dtype]
    copies = min(MAX_COPIES, math.ceil(ROTATION_BYTES / (rows * cols * element.itemsize)))
    return list(torch.empty(copies, rows, cols, dtype=element, device="cuda").normal_(std=3))


def microseconds(call: Callable[[torch.Tensor], object], inputs: Sequence[torch.Tensor]) -> float:
    """The median device time of one call, with the gap between launches and no host time."""
    call(inputs[0])
    torch.cuda.synchronize()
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
