"""The best tokens of EAGLE's drafter, with their probabilities, for a tree."""

from collections.abc import Callable
from typing import Any

import torch
from sglang.srt.runtime_context import get_spec

from samp import _engines
from samp._check.rows import FEW
from samp._engines.sglang import calls, programs

# For each width and k, the fault or None.
faults: dict[tuple[int, int], str | None] = {}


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
    k = get_spec().speculative_eagle_topk or 1
    if is_scaled or k == 1 or not _is_ready(logits, k):
        return original(logits, info, is_scaled)
    return _Probabilities(logits.float().contiguous(), k)


def _is_ready(logits: Any, k: int) -> bool:
    """A drafter's own vocabulary shows only here, first in SGLang's runs before its captures."""
    key = logits.shape[1], k
    if key not in faults:
        if logits.is_cuda and torch.cuda.is_current_stream_capturing():
            _engines.log_fallback("SGLang", "drafting in a graph that had no run before it")
            return False
        batch = calls.Batch(logits.shape[1], FEW, logits.device)
        faults[key] = next(iter(_engines.warm_up(calls.drafting(batch, k)).values()), None)
    if fault := faults[key]:
        _engines.log_fallback("SGLang", "drafting", fault)
    return not fault
