"""Times each step and its sampling inside a worker, where the front end's delays do not show."""

import itertools
import time
from typing import Any, NamedTuple
from unittest import mock

import torch


class _Call(NamedTuple):
    rows: int
    start: Any
    end: Any
    host_seconds: float


class Clock:
    def __init__(self, runner: Any) -> None:
        self._on_gpu, self._calls = runner.device.type == "cuda", list[_Call]()
        sample = type(runner.sampler).__call__

        def timed(sampler: Any, logits: Any, batch: Any) -> Any:
            start, began = self._mark(), time.perf_counter()
            output = sample(sampler, logits, batch)
            seconds = time.perf_counter() - began
            self._calls.append(_Call(len(logits), start, self._mark(), seconds))
            return output

        self._patch = mock.patch.object(type(runner.sampler), "__call__", timed)
        self._patch.start()

    def stop(self, rows: int) -> list[tuple[float, float, float]]:
        """For each step of so many rows, in us: all of it, and sampling on the device and host."""
        self._patch.stop()
        if self._on_gpu:
            torch.cuda.synchronize()
        return [
            (self._us(last.end, call.end), self._us(call.start, call.end), 1e6 * call.host_seconds)
            for last, call in itertools.pairwise(self._calls)
            if last.rows == call.rows == rows
        ]

    def _mark(self) -> Any:
        if not self._on_gpu:
            return time.perf_counter()
        event = torch.cuda.Event(enable_timing=True)
        event.record()
        return event

    def _us(self, start: Any, end: Any) -> float:
        return float(1e3 * start.elapsed_time(end) if self._on_gpu else 1e6 * (end - start))
