"""DeepSeek-V3's mixture-of-experts router, in one launch."""

import math
from typing import Any

import samp


@samp.jit
def route(
    logits: Any, bias: Any, *, groups: int = 8, kept: int = 4, k: int = 8, scale: float = 2.5
) -> Any:
    """The weights and the numbers of the best k experts among those of the best groups."""
    scores = logits.float().sigmoid()
    biased = (scores + bias).view(-1, groups, logits.shape[-1] // groups)
    best_groups = biased.topk(2).values.sum(-1).topk(kept).indices
    is_kept = samp.occurrences(best_groups, groups) > 0
    experts = samp.where(is_kept[:, :, None], biased, -math.inf).flatten(1).topk(k).indices
    weights = scores.gather(-1, experts)
    # Very low logits leave scores of 0, and their weights are then 0 too.
    return weights / (weights.sum(-1, keepdim=True) + 1e-20) * scale, experts.int()
