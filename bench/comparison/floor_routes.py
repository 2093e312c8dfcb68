"""The read floor: a kernel that loads the input once and does nothing with it."""

import torch
import triton
import triton.language as tl

from comparison.cases import ELEMENT_BYTES
from comparison.problem import Problem, Route
from comparison.records import FLOOR

WARPS = 8
# One 16-byte load for each thread.
WORDS_PER_LOAD = WARPS * 32 * 4
LOADS = 4


@triton.jit
def _read(
    data: tl.tensor,
    sink: tl.tensor,
    words: int,
    stride: int,
    WIDTH: tl.constexpr,
    LOADS: tl.constexpr,
) -> None:
    lane = tl.arange(0, WIDTH)
    folded = tl.zeros([WIDTH], tl.int32)
    row = data.to(tl.pointer_type(tl.int32)) + tl.program_id(1).to(tl.int64) * stride
    for load in tl.static_range(LOADS):
        word = (tl.program_id(0).to(tl.int64) * LOADS + load) * WIDTH + lane
        folded ^= tl.load(row + word, word < words, 0)
    # A store that almost never happens keeps the loads alive.
    tl.store(sink + lane, folded, folded == 0x1BADB002)


def routes(problem: Problem) -> list[Route]:
    case = problem.case
    if case.op == "truncate":
        return [Route(FLOOR, "copy", torch.clone)]
    # Rows that fill their buffer are read as one.
    rows = case.rows if case.length < case.cols else 1
    words = case.input_bytes // rows // 4
    stride = case.cols * ELEMENT_BYTES[case.dtype] // 4 if rows > 1 else 0
    # Triton loads 16 bytes at once only under a bound that is a multiple of 16.
    words = words // 16 * 16 or words
    grid = (triton.cdiv(words, WORDS_PER_LOAD * LOADS), rows)
    sink = torch.empty(WORDS_PER_LOAD, dtype=torch.int32, device=problem.device)

    def read(x: torch.Tensor) -> None:
        _read[grid](x, sink, words, stride, WORDS_PER_LOAD, LOADS, num_warps=WARPS)

    return [Route(FLOOR, "", read)]
