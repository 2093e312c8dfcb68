"""The operands of a workload, and what a way to compute it looks like."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import graph_timing
import numpy as np
import sampc_bench
import torch

from comparison.cases import Case
from comparison.pool import COPY_ALIGNMENT, Pool

GPT2_LOGITS = sampc_bench.ROOT / "examples" / "gpt2" / "logits.npy"
MATCHING_DRAFTS = 0.8
PLAIN_VOCABULARY = 32000
UNSORTED = "unsorted"


@dataclass(frozen=True)
class Route:
    """`call` takes one of a problem's inputs, and returns what samp's op does.

    For `sample` that is all but `valid`. Any integer type will do for ids and counts.
    """

    peer: str
    name: str
    call: Callable[[torch.Tensor], Any]
    caveat: str = ""


class Problem:
    """`inputs` holds copies of the largest operand, in the order that timing visits them."""

    def __init__(
        self,
        case: Case,
        device: str,
        *,
        rotate: bool,
        pool: Pool | None = None,
        most_copies: int | None = None,
    ) -> None:
        self.case = case
        self.device = device
        self._random = torch.Generator(device).manual_seed(0)
        calls = math.ceil(graph_timing.ROTATION_BYTES / case.input_bytes) if rotate else 1
        calls = min(calls, most_copies or graph_timing.MAX_COPIES)
        copies = calls if case.cols and case.suite != "warm" else 1

        if pool:
            logits = pool.logits(case, copies)
        elif case.cols:
            own = self._logits(copies)
            logits = list(own)
        match case.op:
            case "count_ge":
                self.y = logits[0].gather(1, self._ids(case.cols, case.rows, 1).long())
            case "gather_logprobs":
                self.tokens = self._ids(case.cols, case.rows).long()
            case "sample":
                self.seed = self._ids(2**31 - 1, case.rows).long()
                self.position = torch.zeros_like(self.seed)
                self.draws = 0
            case "indexer":
                self.lengths = self.per_row(case.length, torch.int32)
            case "router":
                self.bias = torch.randn(case.cols, device=device, generator=self._random) / 10
            case "reject_greedy" if case.cols:
                self.draft = self._accepted_draft(own)
            case "reject_greedy":
                self.draft = self._ids(PLAIN_VOCABULARY, case.tokens)
        if case.max_draft:
            self.bonus = self._ids(PLAIN_VOCABULARY, case.rows)
            counts = torch.arange(1, case.rows + 1, dtype=torch.int32, device=device)
            self.offsets = counts * case.max_draft

        distinct = logits if case.cols else [self._small_input()]
        self.inputs: list[torch.Tensor] = distinct * (calls // copies)

    def next_draw(self) -> None:
        """Moves every sampler on to new random numbers."""
        self.draws += 1
        self.position += 1

    def per_row(self, value: float, dtype: torch.dtype = torch.float32) -> torch.Tensor:
        return torch.full((self.case.rows,), value, dtype=dtype, device=self.device)

    def _ids(self, end: int, *shape: int) -> torch.Tensor:
        return torch.randint(
            end, shape, dtype=torch.int32, device=self.device, generator=self._random
        )

    def _logits(self, copies: int) -> torch.Tensor:
        case = self.case
        elements = case.tokens * case.cols
        stride = math.ceil(elements / COPY_ALIGNMENT) * COPY_ALIGNMENT
        dtype = graph_timing.DTYPES[case.dtype]
        memory = torch.empty(copies, stride, dtype=dtype, device=self.device)
        logits = memory[:, :elements].view(copies, case.tokens, case.cols)
        if case.suite == "gpt2":
            real = torch.from_numpy(np.load(GPT2_LOGITS)).to(self.device, dtype)
            for i, row in enumerate(real):
                logits[:, i :: len(real)] = row
        elif "peaked" in case.variant:
            memory.normal_(generator=self._random)
            logits -= 2 * torch.arange(1, case.cols + 1, device=self.device).log()
        else:
            memory.normal_(std=3, generator=self._random)
        return logits

    def _accepted_draft(self, logits: torch.Tensor) -> torch.Tensor:
        """Makes one token the only best of its row in every copy, so no route can stop early."""
        draft = logits[0].argmax(-1)
        rows = torch.arange(len(draft), device=self.device)
        logits[:, rows, draft] = logits.amax(-1) + 1
        return draft.int()

    def _small_input(self) -> torch.Tensor:
        if self.case.op == "expand":
            return torch.rand(self.case.rows, device=self.device, generator=self._random)
        chance = torch.rand(self.case.tokens, device=self.device, generator=self._random)
        return self.draft + (chance >= MATCHING_DRAFTS)
