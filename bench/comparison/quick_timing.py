"""Graph replay for many workloads in one process: nothing is freed, so nothing is waited for."""

import statistics
from collections.abc import Callable, Sequence

import graph_timing
import torch


class Timer:
    def __init__(self) -> None:
        self._stream = torch.cuda.Stream()
        self._memory = torch.cuda.graph_pool_handle()
        self._filler = torch.zeros(graph_timing.ROTATION_BYTES // 4, device="cuda")
        # A memory pool lives only as long as a graph that uses it.
        self._last: torch.cuda.CUDAGraph | None = None

    def microseconds(
        self, call: Callable[[torch.Tensor], object], inputs: Sequence[torch.Tensor], brief: bool
    ) -> float:
        """If `brief`, the inputs are too few to push each other out of L2, so a long read does."""
        calls = max(len(inputs), graph_timing.MIN_CALLS)
        call(inputs[0])
        torch.cuda.synchronize()
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.stream(self._stream):
            graph.capture_begin(pool=self._memory)
            try:
                for i in range(calls):
                    call(inputs[i % len(inputs)])
            finally:
                graph.capture_end()
        self._last = graph

        def replay_milliseconds() -> float:
            if brief:
                self._filler.sum()
                # Brings the kernel's code and the small operands back.
                call(inputs[-1])
            before, after = (torch.cuda.Event(enable_timing=True) for _ in range(2))
            before.record()
            graph.replay()
            after.record()
            after.synchronize()
            return float(before.elapsed_time(after))

        if not brief:
            replay_milliseconds()
        replays = 3 if brief else graph_timing.REPLAYS
        return statistics.median(replay_milliseconds() for _ in range(replays)) * 1000 / calls
