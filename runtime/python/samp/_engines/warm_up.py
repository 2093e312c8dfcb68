"""Loads a plugin's kernels before the engine serves."""

import functools
import os
import time
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from samp import _serving
from samp._engines.fallback import logger
from samp._jit import Function

# Few schedules change beyond this many rows, so one job takes the rest.
_LAST_SPLIT = 256
_ALL_ROWS = 2**31 - 1


def warm_up(calls: Iterable[functools.partial[Any]], most_rows: int = _ALL_ROWS) -> None:
    """Loads the kernels of each call for 1 to `most_rows` rows, on all cores.

    Each call is made several times, from other threads, so it should have two or three rows and
    write to nothing that matters. Its tensors need the types and strides of the real ones.
    """
    start, before = time.perf_counter(), _serving.statistics()
    calls = list(calls)
    # Neighbouring ranges often share a kernel, so they are queued far apart.
    jobs = [(call, rows) for rows in _row_ranges(most_rows) for call in calls]
    was_strict = _serving.is_strict()
    _serving.set_strict(False)
    try:
        # A thread that waits for another's kernel leaves its core idle.
        with ThreadPoolExecutor(2 * len(os.sched_getaffinity(0))) as pool:
            list(pool.map(_trace, calls))
            list(pool.map(lambda job: _load(*job), jobs))
    finally:
        _serving.set_strict(was_strict)
    after = _serving.statistics()
    logger.info(
        "samp compiled %d kernels and read %d from its disk cache in %.2f s",
        after.misses - before.misses,
        after.disk_hits - before.disk_hits,
        time.perf_counter() - start,
    )


def _row_ranges(most_rows: int) -> list[tuple[int, int]]:
    ranges, first, last = [], 1, 4
    while last < most_rows and last <= _LAST_SPLIT:
        ranges.append((first, last))
        first, last = last + 1, 2 * last
    ranges.append((first, max(first, most_rows)))
    return ranges[::2] + ranges[1::2]


def _trace(call: functools.partial[Any]) -> None:
    """Or else every thread that came at once would trace it."""
    if isinstance(call.func, Function):
        keywords = {name: each for name, each in call.keywords.items() if name != "out"}
        call.func.mlir(*call.args, **keywords)


def _load(call: functools.partial[Any], rows: tuple[int, int]) -> None:
    with _serving.warm_up(*rows):
        call()
