"""Calls of the programs: real ones, and those with data that shows a fault."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import torch
import transformers

from samp._check.rows import hard_rows
from samp._engines.transformers import processors, programs, steps
from samp._engines.transformers.steps import PerRow, Step

_HISTORY = 48


def call(program: Any, chain: list[Step], *first: Any, rows: Any = None) -> partial[Any]:
    """The `first` arguments are the scores, and for a draw the seeds and the position."""
    operands, forms = steps.joined(chain, rows)
    return partial(program, *first, *operands, forms=forms)


def on_hard_rows(
    program: Any, chain: list[Step], like: Any, count: int, seed: int = 0
) -> partial[Any]:
    """A call with the same kernels as one on the scores `like`."""
    (sequences, cols), device = like.shape, like.device
    scores = hard_rows(count, cols, torch.float32, device, seed).logits
    rows = torch.arange(count, device=device) % sequences
    # Edits of unlikely tokens would change no result, so those that the chain names become likely.
    for place, ids in enumerate(_ids_in(chain, rows)):
        row = 2 * place % count
        scores[row, ids[row].clamp(0, cols - 1)] = scores[row].max() + 0.01
    generator = torch.Generator(device).manual_seed(seed)
    seeds = torch.randint(2**62, (count,), generator=generator, device=device)
    draws = (seeds, _HISTORY) if program is programs.draw else ()
    return call(program, chain, scores, *draws, rows=rows)


def _ids_in(chain: list[Step], rows: Any) -> Iterator[Any]:
    """For each row, the ends of its text and of the lists of tokens."""
    for each in (each for link in chain for each in link.operands):
        if type(each) is PerRow and each.tensor.ndim == 2:
            yield each.tensor[rows, -2:]
        elif torch.is_tensor(each) and each.ndim and not each.is_floating_point():
            yield each[-2:].expand(len(rows), -1)


def shipped(cols: int, rows: int, device: Any, seed: int = 0) -> dict[str, partial[Any]]:
    """Chains are made on demand, so these are the usual ones, and one of each other sort."""
    like = torch.zeros(rows, cols, device=device)
    generator = torch.Generator(device).manual_seed(seed)
    # So few tokens that they repeat.
    ids = torch.randint(min(cols, 9), (rows, _HISTORY), generator=generator, device=device)
    edits = [
        transformers.RepetitionPenaltyLogitsProcessor(1.05, 12),
        transformers.MinLengthLogitsProcessor(_HISTORY + 1, [2, 5], device),
    ]
    temperature = transformers.TemperatureLogitsWarper([0.9, 1.8, 1.3][seed % 3])
    top_k = transformers.TopKLogitsWarper([50, 7, 64][seed % 3])
    large_top_k = transformers.TopKLogitsWarper([500, 1500, 20000][seed % 3])
    top_p = transformers.TopPLogitsWarper([0.2, 0.5, 0.9][seed % 3])
    min_p = transformers.MinPLogitsWarper([0.05, 0.05, 0.0][seed % 3])
    others = [
        transformers.NoRepeatNGramLogitsProcessor(3),
        transformers.TypicalLogitsWarper(0.6),
    ]
    chains = {
        "scores": (programs.process, [*edits, temperature, top_k, top_p, min_p]),
        "draw with top_k and top_p": (programs.draw, [*edits, temperature, top_k, top_p]),
        "draw with top_p": (programs.draw, [temperature, top_p]),
        "draw with all filters": (programs.draw, [temperature, large_top_k, top_p, min_p]),
        "draw with n-grams and typical_p": (programs.draw, others),
        "greedy": (programs.best, edits),
    }
    return {
        name: on_hard_rows(
            program, [processors.step_of(each, ids, like) for each in chain], like, rows, seed
        )
        for name, (program, chain) in chains.items()
    }
