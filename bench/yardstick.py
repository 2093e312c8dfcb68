"""Times a hand-written CUDA library that exports this function, at its best team size.

int yardstick_topk(int is_bf16, const void *x, int rows, int cols, int k, const int *tokens,
                   float *values, int *indices, int *ranks, int threads, int cluster,
                   cudaStream_t stream);

It returns zero on success. With `tokens` it also computes log-probabilities and ranks.
"""

import ctypes
import functools
from pathlib import Path

import graph_timing
import torch

# Threads per block, and blocks per cluster.
TEAMS = [(256, 1), (512, 1), (1024, 1), (512, 2), (512, 4), (256, 8), (512, 8), (256, 16)]


def best_microseconds(
    library: Path, rows: int, cols: int, dtype: str, k: int, *, logprobs: bool
) -> float:
    function = ctypes.CDLL(str(library.resolve())).yardstick_topk
    integer, pointer = ctypes.c_int, ctypes.c_void_p
    function.argtypes = [integer, pointer, *[integer] * 3, *[pointer] * 4, *[integer] * 2, pointer]

    tokens = torch.randint(cols, (rows,), dtype=torch.int32, device="cuda")
    values = torch.empty(rows, k, device="cuda")
    indices = torch.empty(rows, k, dtype=torch.int32, device="cuda")
    ranks = torch.empty_like(tokens)
    pointers = [tokens.data_ptr() if logprobs else None]
    pointers += [tensor.data_ptr() for tensor in (values, indices, ranks)]

    def launch(team: tuple[int, int], x: torch.Tensor) -> None:
        stream = torch.cuda.current_stream().cuda_stream
        status = function(dtype == "bf16", x.data_ptr(), rows, cols, k, *pointers, *team, stream)
        if status != 0:
            raise RuntimeError(f"yardstick_topk returned {status} for the team {team}")

    inputs = graph_timing.rotating_logits(rows, cols, dtype)
    return min(graph_timing.microseconds(functools.partial(launch, team), inputs) for team in TEAMS)
