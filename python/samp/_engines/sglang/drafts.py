"""The best tokens of EAGLE's drafter, with their probabilities, for a tree."""

from collections.abc import Callable
from typing import Any

import torch
from sglang.srt.runtime_context import get_spec

from samp import _engines
from samp._engines.sglang import programs

# The widths and values of k whose kernels have passed their check.
ready: set[tuple[int, int]] = set()


class _Probabilities:
    """Stands for the softmax, of which the drafter only asks the top-k."""

    def __init__(self, logits: Any, k: int) -> None:
        self.logits, self.k = logits, k

    @classmethod
    def __torch_function__(cls, function: Any, _: Any, given: Any, named: Any = None) -> Any:
        if function is not torch.topk or given[1:] != (given[0].k,) or named != {"dim": -1}:
            return NotImplemented
        return programs.best_drafts(given[0].logits, k=given[0].k)


def probabilities(original: Callable[..., Any], logits: Any, info: Any, is_scaled: bool) -> Any:
    """Stands for `renorm_draft_probs`."""
    k = get_spec().speculative_eagle_topk
    if not is_scaled and (logits.shape[1], k) in ready:
        return _Probabilities(logits.float().contiguous(), k)
    _engines.log_fallback("SGLang", f"drafting from {logits.shape[1]} logits")
    return original(logits, info, is_scaled)
