"""Log-probabilities in a launch of their own: for prompts, and for steps that run in stages."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import torch
from vllm.v1.outputs import LogprobsTensors
from vllm.v1.worker.gpu.sample import logprob, prompt_logprob, sampler
from vllm.v1.worker.gpu.spec_decode import rejection_sampler

import samp
from samp._engines import MOST_LOGPROBS, log_fallback
from samp.vllm import _programs

# A kernel finds a fixed number of the best tokens. The first is vLLM's default limit.
_TOPS = (20, 256, MOST_LOGPROBS)


def as_tensors(scores: samp.Logprobs, count: int, bounds: Any) -> Any:
    """The given token and `count` more. `bounds` says where each request's rows start."""
    ids, values, ranks = scores
    if ids.shape[1] > count + 1:
        ids, values = ids.narrow(1, 0, count + 1), values.narrow(1, 0, count + 1)
    if isinstance(bounds, torch.Tensor):
        return LogprobsTensors(ids, values, ranks, None, bounds)
    return LogprobsTensors(ids, values, ranks, bounds)


class Scorer:
    """Stands in for `compute_topk_scores`."""

    def __init__(self, max_logprobs: int, vocab_size: int) -> None:
        most = vocab_size if max_logprobs == -1 else min(vocab_size, max(max_logprobs, _TOPS[0]))
        self.tops = sorted({min(each, most) for each in _TOPS})

    def install(self) -> None:
        for module in prompt_logprob, sampler, rejection_sampler:
            module.compute_topk_scores = self

    def top_for(self, count: int) -> int | None:
        for top in self.tops:
            if count <= top:
                return top
        return None

    def __call__(
        self,
        logits: Any,
        num_logprobs: int,
        sampled_token_ids: Any,
        cu_num_logits: Any = None,
        logprob_token_ids_state: Any = None,
        expanded_idx_mapping: Any = None,
        max_per_req_token_ids: int = 0,
        logits_mode: bool = False,
    ) -> Any:
        tokens, state, slot = sampled_token_ids, logprob_token_ids_state, expanded_idx_mapping
        top = self.top_for(num_logprobs)
        if top is None:
            log_fallback("vLLM", f"more than {self.tops[-1]:,} log-probabilities")
            rest = state, slot, max_per_req_token_ids, logits_mode
            return logprob.compute_topk_scores(logits, num_logprobs, tokens, cu_num_logits, *rest)
        chosen = _chosen(state, slot) if max_per_req_token_ids else (None, None, None)
        scores = _programs.score(
            logits, tokens, num_logprobs, *chosen, top=top, normalize=not logits_mode
        )
        return as_tensors(scores, max(num_logprobs, max_per_req_token_ids), cu_num_logits)

    def calls(self, logits: Any, slot: Any, state: Any, normalize: bool) -> Iterator[partial[Any]]:
        """One for each form that such logits can need. Without a state, no request chooses ids."""
        choices = [(None, None, None), *([] if state is None else [_chosen(state, slot)])]
        for top in self.tops:
            for chosen in choices:
                yield partial(
                    _programs.score, logits, slot, 0, *chosen, top=top, normalize=normalize
                )


def _chosen(state: Any, slot: Any) -> tuple[Any, Any, Any]:
    return slot, state.token_ids.gpu, state.num_token_ids.gpu
