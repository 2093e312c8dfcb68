"""Every way that the suites measure a call."""

import gc
import itertools
import math
import statistics
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from case import Call

import samp

MIN_CALLS = 4
REPLAYS = 5
# An H100 was busy for 2.4 ms after each GiB.
SECONDS_PER_FREED_GIB = 0.004
# Few enough that the driver's queue never fills, so the host never waits for the GPU.
QUEUED_CALLS = 50
HOST_ROUNDS = 200
BUSY_SECONDS = 0.25


def release_memory() -> None:
    """Empties PyTorch's cache. Memory is about 18% slower for a while afterwards, so it waits."""
    torch.cuda.synchronize()
    before = torch.cuda.memory_reserved()
    torch.cuda.empty_cache()
    time.sleep((before - torch.cuda.memory_reserved()) / 2**30 * SECONDS_PER_FREED_GIB)


def leave_gpu() -> None:
    """Makes room for other processes. Raises if a kernel has broken the context."""
    if torch.cuda.is_initialized():
        if torch.cuda.memory_allocated() > 2**30:
            gc.collect()
        release_memory()


def device(call: Call, inputs: Sequence[Any], *, back_to_back: bool = False) -> dict[str, float]:
    """The median over replays of a graph, with the gaps between launches and no host time.

    Replays `back_to_back` leave out the start of the graph too, as `sampc bench` does.
    """
    call(inputs[0])
    # The capture would empty the cache itself, just before the replays.
    release_memory()
    calls = max(len(inputs), MIN_CALLS)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        for each in itertools.islice(itertools.cycle(inputs), calls):
            call(each)

    ends = [torch.cuda.Event(enable_timing=True) for _ in range(1 + REPLAYS)]
    starts = [torch.cuda.Event(enable_timing=True) for _ in ends]
    for start, end in zip(starts, ends, strict=True):
        if not back_to_back:
            torch.cuda.synchronize()
            start.record()
        graph.replay()
        end.record()
    torch.cuda.synchronize()
    spans = zip(ends[:-1] if back_to_back else starts[1:], ends[1:], strict=True)
    return {"us": statistics.median(a.elapsed_time(b) for a, b in spans) * 1000 / calls}


def in_stream(call: Call, inputs: Sequence[Any]) -> dict[str, float]:
    """For calls of milliseconds, which may wait for the GPU and so fit no graph.

    They run back to back, after enough of them to bring the GPU to its power limit.
    """
    call(inputs[0])
    rounds = math.ceil(BUSY_SECONDS / _seconds(call, inputs[0]))
    ends = [torch.cuda.Event(enable_timing=True) for _ in range(rounds + max(rounds, MIN_CALLS))]
    for end in ends:
        call(inputs[0])
        end.record()
    torch.cuda.synchronize()
    spans = itertools.pairwise(ends[rounds - 1 :])
    return {"us": statistics.median(a.elapsed_time(b) for a, b in spans) * 1000}


def host(calls: Mapping[str, Callable[[], object]]) -> dict[str, float]:
    """Until each call returns. They take turns and keep their best round, since hosts are noisy."""
    least = dict.fromkeys(calls, math.inf)
    for _, (name, call) in itertools.product(range(HOST_ROUNDS), calls.items()):
        torch.cuda.synchronize()
        start = time.perf_counter()
        for _ in range(QUEUED_CALLS):
            call()
        least[name] = min(least[name], time.perf_counter() - start)
    return {name: seconds * 1e6 / QUEUED_CALLS for name, seconds in least.items()}


def with_host(call: Call, inputs: Sequence[Any]) -> dict[str, float]:
    """From a call on an idle GPU until its results are there."""
    rounds = itertools.islice(itertools.cycle(inputs), HOST_ROUNDS)
    times = [_seconds(call, each) * 1e6 for each in rounds]
    return {"with_host_us": statistics.median(times), "least_with_host_us": min(times)}


def first_call(call: Call, inputs: Sequence[Any]) -> dict[str, float]:
    before, start = samp.statistics(), time.process_time()
    return {
        "seconds": _seconds(call, inputs[0]),
        "cpu_seconds": time.process_time() - start,
        "compile_seconds": samp.statistics().compile_seconds - before.compile_seconds,
        "kernels": samp.statistics().misses - before.misses,
    }


def memory(call: Call, inputs: Sequence[Any]) -> dict[str, float]:
    """The peak beyond the inputs."""
    before = torch.cuda.memory_allocated()
    torch.cuda.reset_peak_memory_stats()
    call(inputs[0])
    return {"MB": (torch.cuda.max_memory_allocated() - before) / 1e6}


def _seconds(call: Call, given: Any) -> float:
    torch.cuda.synchronize()
    start = time.perf_counter()
    call(given)
    torch.cuda.synchronize()
    return time.perf_counter() - start
