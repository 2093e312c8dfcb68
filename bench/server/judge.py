"""Says, in f64, which drawn tokens and log-probabilities are wrong. It needs only PyTorch."""

import math
from typing import Any, NamedTuple

import torch

# docs/ops.md lets a token this near to the boundary of min_p or top_p fall on either side.
BOUNDARY = 1e-5
# Two right implementations of a penalty differ by a few roundings in f32.
ROUNDING = 1e-6
LOGPROB_ERROR = 1e-4
# A right sampler exceeds this Kolmogorov-Smirnov statistic once in a million audits.
MOST_SKEW = 2.7


class Filters(NamedTuple):
    """One value for each row. A temperature of 0 is greedy, and a top_k of V or more is off."""

    temperature: Any
    min_p: Any
    top_k: Any
    top_p: Any


class Scores(NamedTuple):
    """Column 0 has the drawn token. The next `count` have the best, or else those `chosen`."""

    ids: Any
    logprobs: Any
    ranks: Any
    count: Any
    has_chosen: Any
    chosen: Any


def judge_tokens(logits: Any, edited: Any, tokens: Any, filters: Filters) -> tuple[Any, Any]:
    """Which tokens are wrong, and a quantile for each that is uniform if they were drawn fairly.

    `edited` has the biases and penalties, but not the temperature. A greedy row's quantile is NaN.
    """
    temperature, min_p, top_k, top_p = (each.double()[:, None] for each in filters)
    is_greedy = temperature == 0
    temperature = temperature.masked_fill(is_greedy, 1)
    token = tokens.long()[:, None]
    in_range = token.clamp(0, edited.shape[1] - 1)
    value = edited.gather(1, in_range).double()
    ordered = edited.sort(1, descending=True).values.double()
    best = ordered[:, :1]
    is_edited = (edited != logits).any(1, keepdim=True)
    slack = is_edited * ROUNDING * (1 + best.abs())
    above = (ordered > value + slack).sum(1, keepdim=True)

    weights = ((ordered - best) / temperature).exp()
    # mass[:, n] is that of the best n tokens.
    mass = torch.nn.functional.pad(weights.cumsum(1), (1, 0))
    left = (weights >= min_p * (1 - BOUNDARY)).sum(1, keepdim=True).minimum(top_k.long())
    enough = top_p * (1 + BOUNDARY) * mass.gather(1, left)
    kept = (mass < enough).sum(1, keepdim=True).minimum(left).clamp(min=1)
    is_kept = above < kept
    is_best = torch.where(is_edited, above == 0, token == edited.argmax(1, keepdim=True))
    is_right = torch.where(is_greedy, is_best, is_kept) & (token == in_range) & value.isfinite()

    # Tokens that tie share one interval.
    through = (ordered >= value - slack).sum(1, keepdim=True).minimum(kept)
    start, end = mass.gather(1, above), mass.gather(1, through)
    quantile = start.lerp(end, torch.rand_like(start)) / mass.gather(1, kept)
    return ~is_right[:, 0], quantile.masked_fill(is_greedy | ~is_right, math.nan)[:, 0]


def judge_scores(logits: Any, tokens: Any, scores: Scores) -> Any:
    """Which rows have a wrong raw log-probability, a wrong list of tokens or a wrong rank."""
    cols, width = logits.shape[1], scores.ids.shape[1]
    ids, token = scores.ids.long(), tokens.long()[:, None]
    in_range = ids.clamp(0, cols - 1)
    column = torch.arange(width, device=ids.device)
    is_used = column <= scores.count[:, None]
    values = logits.gather(1, in_range)
    expected = values.double() - logits.double().logsumexp(1, keepdim=True)
    is_right = torch.isclose(scores.logprobs.double(), expected, rtol=0, atol=LOGPROB_ERROR)
    is_right &= ids == in_range
    is_right[:, :1] &= ids[:, :1] == token

    chosen = torch.nn.functional.pad(scores.chosen, (0, width - 1 - scores.chosen.shape[1]))
    is_best = values[:, 1:] == logits.topk(width - 1).values
    is_right[:, 1:] &= torch.where(scores.has_chosen[:, None], ids[:, 1:] == chosen, is_best)
    listed = torch.where(is_used, ids, -1 - column)[:, 1:].sort(1).values
    repeats = (listed.diff(dim=1) == 0).any(1) & ~scores.has_chosen
    rank = (logits >= values[:, :1]).sum(1)
    is_short = scores.count >= width
    return (is_used & ~is_right).any(1) | repeats | is_short | (scores.ranks != rank)


def skew(quantiles: Any) -> float:
    """The Kolmogorov-Smirnov statistic against the uniform distribution, times sqrt(n)."""
    ordered = quantiles[~quantiles.isnan()].sort().values
    count = len(ordered)
    if not count:
        return 0.0
    middles = (torch.arange(count, device=ordered.device) + 0.5) / count
    return (float((ordered - middles).abs().max()) + 0.5 / count) * math.sqrt(count)
