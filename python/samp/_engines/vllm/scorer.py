"""Log-probabilities in a launch of their own: for prompts, and for steps that run in stages."""

from typing import Any

import torch
from vllm.v1.outputs import LogprobsTensors
from vllm.v1.worker.gpu.sample import logprob

import samp
from samp._engines import log_fallback
from samp._engines.vllm import calls, programs
from samp._engines.vllm.examples import Example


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

    def __init__(self, forms: calls.Forms, most_rows: int, chosen_ids: Any) -> None:
        self._chosen_ids = chosen_ids
        self._forms, self.most_rows = forms, most_rows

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
        top = self._forms.top_for(num_logprobs)
        if top is None:
            log_fallback("vLLM", f"more than {self._forms.tops[-1]:,} log-probabilities")
            rest = state, slot, max_per_req_token_ids, logits_mode
            return logprob.compute_topk_scores(logits, num_logprobs, tokens, cu_num_logits, *rest)
        chosen: tuple[Any, Any, Any] = None, None, None
        if max_per_req_token_ids:
            chosen = slot, state.token_ids.gpu, state.num_token_ids.gpu
        if self._forms.server.is_batch_invariant:
            # A prompt and a step then take the very same kernels.
            logits = logits.float().contiguous()
            if not max_per_req_token_ids:
                # Slot -1 has no chosen ids.
                table = self._chosen_ids
                chosen = torch.full_like(tokens, -1, dtype=torch.int64), table, table[0]
        scores = programs.score(
            logits, tokens, num_logprobs, *chosen, top=top, normalize=not logits_mode
        )
        return as_tensors(scores, max(num_logprobs, max_per_req_token_ids), cu_num_logits)

    def example_calls(self, example: Example) -> calls.Named:
        return calls.scoring(self._forms, example)
