"""Logits that many workloads share, so that none waits for its own to be made."""

import functools
import math
from pathlib import Path

import graph_timing
import real_logits
import torch

from comparison.cases import Case

# Each copy starts where PyTorch would allocate it; torch.compile clones a misaligned input.
COPY_ALIGNMENT = 512


class Pool:
    """`real` is a file from real_logits.py. Without one, that script's model is run."""

    def __init__(self, device: str, real: Path | None) -> None:
        self._device = device
        self._real = real
        self._memory: dict[tuple[str, int, int], torch.Tensor] = {}

    def logits(self, case: Case, copies: int) -> list[torch.Tensor]:
        """No two copies share an element that the case reads."""
        elements = case.rows * case.cols
        step = elements if case.is_real else _aligned(elements)
        # The short rows of several copies lie side by side in the width of one buffer.
        shift = _aligned(case.length)
        abreast = max(1, case.cols // shift)
        starts = [i // abreast * step + i % abreast * shift for i in range(copies)]
        memory = self._at_least(case, starts[-1] + elements)
        return [memory.as_strided((case.rows, case.cols), (case.cols, 1), at) for at in starts]

    def _at_least(self, case: Case, elements: int) -> torch.Tensor:
        key = case.dtype, case.cols if case.is_real else 0, case.smoothing
        if key not in self._memory or len(self._memory[key]) < elements:
            dtype = graph_timing.DTYPES[case.dtype]
            # With room to spare, since most workloads need about as much.
            elements += graph_timing.ROTATION_BYTES // dtype.itemsize
            if case.is_real:
                rows = _real_rows(self._real, case.cols, self._device)
                count = math.ceil(elements / case.cols)
                drawn = torch.randint(
                    len(rows), (count,), generator=torch.Generator().manual_seed(0)
                )
                self._memory[key] = rows[drawn.to(self._device)].to(dtype).flatten()
            else:
                memory = torch.empty(elements, dtype=dtype, device=self._device)
                random = torch.Generator(self._device).manual_seed(0)
                self._memory[key] = _smoothed(memory.normal_(std=3, generator=random), case)
        return self._memory[key]


@functools.cache
def _real_rows(path: Path | None, cols: int, device: str) -> torch.Tensor:
    return real_logits.load(path, cols).to(device)


def _smoothed(noise: torch.Tensor, case: Case) -> torch.Tensor:
    """A moving sum, with the deviation of its terms."""
    if case.smoothing == 1:
        return noise
    total = torch.zeros_like(noise, dtype=torch.float32)
    for distance in range(case.smoothing):
        total += noise.roll(distance)
    return (total / math.sqrt(case.smoothing)).to(noise.dtype)


def _aligned(elements: int) -> int:
    return math.ceil(elements / COPY_ALIGNMENT) * COPY_ALIGNMENT
