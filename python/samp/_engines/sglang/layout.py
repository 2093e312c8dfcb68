"""Small tensors that the programs need beside SGLang's."""

import functools
from typing import Any, NamedTuple

import torch


class Layout(NamedTuple):
    """The first four have an entry for each row of a verification, and -1 for "none"."""

    request: Any
    # The rows of the drafter's probabilities, and of the draft that they are for.
    draft_row: Any
    next_row: Any
    node: Any
    # Where each request's rows end.
    ends: Any


@functools.cache
def layout(requests: int, nodes: int, device: Any) -> Layout:
    """Kept for ever, since a CUDA graph may hold its addresses."""
    whole = _whole_layout(1 << max(8, (requests - 1).bit_length()), nodes, device)
    return Layout._make([*(each[: requests * nodes] for each in whole[:4]), whole.ends[:requests]])


@functools.cache
def _whole_layout(requests: int, nodes: int, device: Any) -> Layout:
    row = torch.arange(requests * nodes, dtype=torch.int32, device=device)
    request, is_last = row // nodes, row % nodes == nodes - 1
    return Layout(
        request,
        (row - request).masked_fill(is_last, -1),
        (row + 1).masked_fill(is_last, -1),
        row % nodes,
        (row[:requests] + 1) * nodes,
    )


def fresh_seeds(count: int, device: Any) -> Any:
    """From PyTorch's generator, which SGLang keeps in step across ranks, and graphs advance."""
    return torch.empty(count, dtype=torch.int64, device=device).random_()
