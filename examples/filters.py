"""Filters in any order, and what is left after them. Each parameter has a value per row."""

import math
from typing import Any

import samp


@samp.jit
def transformers_order(logits: Any, temperature: Any, top_k: Any, top_p: Any, min_p: Any) -> Any:
    """The logits that Transformers draws from: min_p follows top_p."""
    x = samp.truncate(logits.float() / temperature[:, None], top_k=top_k, top_p=top_p)
    return samp.truncate(x, min_p=min_p)


@samp.jit
def llama_cpp_order(logits: Any, temperature: Any, top_k: Any, top_p: Any, min_p: Any) -> Any:
    """The logits that llama.cpp draws from: the temperature follows every filter."""
    x = samp.truncate(logits.float(), top_k=top_k, top_p=top_p)
    return samp.truncate(x, min_p=min_p) / temperature[:, None]


@samp.jit
def draw(logits: Any, seed: Any, position: Any, *parameters: Any, order: Any) -> Any:
    """One traced function may call another, and both become one kernel."""
    return samp.sample(order(logits, *parameters), seed, position)


@samp.jit
def processed_logprobs(
    logits: Any, seed: Any, position: Any, temperature: Any, top_p: Any, *, most_kept: int
) -> Any:
    """A token, its log-probability after the filter, the size of the kept set, and that set.

    A trainer needs these to recompute the probability with which a token was really drawn.
    """
    x = samp.truncate(logits.float() / temperature[:, None], top_p=top_p)
    tokens = samp.sample(x, seed, position).tokens
    ids, logprobs, _ = samp.gather_logprobs(x, tokens, most_kept)
    kept = samp.where(logprobs[:, 1:] > -math.inf, ids[:, 1:], -1)
    return tokens, logprobs[:, 0], (x > -math.inf).sum(-1), kept
