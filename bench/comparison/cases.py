"""What a workload is, and those of the suites for single ops."""

import dataclasses
import itertools
import random
import re
from dataclasses import dataclass
from typing import NamedTuple

import targets

ELEMENT_BYTES = {"f32": 4, "f16": 2, "bf16": 2, "i32": 4}
TEMPERATURE = 0.8
GPT2_COLS = 50257
# Of the Qwen models.
VOCABULARY = 151936
# Shorter rows hold a router's scores, not a vocabulary's logits.
SMALLEST_VOCABULARY = 32000
# What stays in an H100's 50 MB of L2.
WARM_BYTES = 40_000_000

GRID_COLS = (32000, 50257, 100278, 201088, 262144)
GRID_ROWS = (1, 12, 100, 2000)
GRID_K = (1, 5, 20, 64, 256, 1024)
GRID_DTYPES = ("f32", "f16", "bf16")
GRID_CELLS = 120
GRID_SEED = 0

SCALING_OPS = (
    ("topk", "bf16", "k=8"),
    ("topk", "f32", "k=1024"),
    ("count_ge", "f32", ""),
    ("gather_logprobs", "bf16", "k=20"),
    ("sample", "f32", "top_k=50 top_p=0.9"),
    ("sample", "f32", "top_p=0.9"),
    ("sample", "f32", "no filter"),
)
SCALING_SHAPES = (
    *((rows, 32000) for rows in (10, 100, 1000, 10000)),
    *((100, cols) for cols in (3200, 320000, 3200000)),
)


class Router(NamedTuple):
    groups: int
    kept: int
    k: int
    scale: float


# DeepSeek-V3's.
ROUTER = Router(groups=8, kept=4, k=8, scale=2.5)


@dataclass(frozen=True)
class Case:
    """`rows` counts requests if the op takes drafts, and `cols` is 0 if it reads no logits."""

    suite: str
    op: str
    rows: int
    cols: int
    dtype: str
    variant: str

    @property
    def name(self) -> str:
        words = self.op, self.rows, self.cols, self.dtype, self.variant
        return " ".join(str(word) for word in words if word)

    def setting(self, name: str, default: float = 0) -> float:
        found = re.search(rf"\b{name}=([\d.]+)", self.variant)
        return float(found[1]) if found else default

    @property
    def k(self) -> int:
        return int(self.setting("k"))

    @property
    def top_k(self) -> int:
        return int(self.setting("top_k"))

    @property
    def temperature(self) -> float:
        return 0 if "greedy" in self.variant else self.setting("t", TEMPERATURE)

    @property
    def is_greedy(self) -> bool:
        return self.op == "argmax" or self.temperature == 0

    @property
    def min_p(self) -> float:
        return self.setting("min_p")

    @property
    def logprobs(self) -> int:
        return int(self.setting("logprobs"))

    @property
    def length(self) -> int:
        """The columns that count."""
        return int(self.setting("length", self.cols))

    @property
    def smoothing(self) -> int:
        """Each score is a sum of so many random terms, which it shares with its neighbours."""
        return int(self.setting("smoothing", 1))

    @property
    def is_real(self) -> bool:
        return "real" in self.variant

    @property
    def top_p(self) -> float:
        return self.setting("top_p", 1)

    @property
    def max_draft(self) -> int:
        return int(self.setting("S"))

    @property
    def is_sorted(self) -> bool:
        return "unsorted" not in self.variant

    @property
    def tokens(self) -> int:
        return self.rows * max(self.max_draft, 1)

    @property
    def input_bytes(self) -> int:
        """The size of the operand that dominates the traffic: the logits, if there are any."""
        elements = self.rows if self.op == "expand" else self.tokens * max(self.length, 1)
        return elements * ELEMENT_BYTES[self.dtype]


def target_case(line: targets.Workload) -> Case:
    return Case("targets", line.op, int(line.rows), int(line.cols or 0), line.dtype, line.variant)


def target_cases() -> list[Case]:
    return [target_case(line) for line in targets.read_workloads()]


def gpt2_cases() -> list[Case]:
    cases = (
        dataclasses.replace(case, suite="gpt2", cols=GPT2_COLS)
        for case in target_cases()
        if case.cols >= SMALLEST_VOCABULARY and "peaked" not in case.variant
    )
    return list(dict.fromkeys(cases))


def warm_cases() -> list[Case]:
    return [
        dataclasses.replace(case, suite="warm")
        for case in target_cases()
        if case.cols and case.input_bytes <= WARM_BYTES
    ]


def grid_cases() -> list[Case]:
    cells = list(itertools.product(GRID_COLS, GRID_DTYPES, GRID_K, GRID_ROWS))
    # Python promises the same stream from random() in every version, but not from sample().
    stream = random.Random(GRID_SEED)
    chosen = sorted(cells, key=lambda _: stream.random())[:GRID_CELLS]
    return [
        Case("grid", "topk", rows, cols, dtype, f"k={k}") for cols, dtype, k, rows in sorted(chosen)
    ]


def scaling_cases() -> list[Case]:
    with_logits = [
        Case("scaling", op, rows, cols, dtype, variant)
        for op, dtype, variant in SCALING_OPS
        for rows, cols in SCALING_SHAPES
    ]
    return with_logits + [
        Case("scaling", op, rows, 0, dtype, "S=4")
        for op, dtype in (("reject_greedy", "i32"), ("expand", "f32"))
        for rows in (1000, 10000, 100000)
    ]


def part_of(cases: list[Case], number: int, parts: int) -> list[Case]:
    """Neighbours stay together, since they share kernels. `number` counts from 1."""
    return cases[len(cases) * (number - 1) // parts : len(cases) * number // parts]
