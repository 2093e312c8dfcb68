"""A prompt's log-probabilities, from one read of each chunk of logits.

SGLang copies the rows that it scores, reads the copy for each row's normalizer, and for over 8 top
tokens reads it again. samp keeps SGLang's loop, and hands it a stand-in for that copy.
"""

import functools
from collections.abc import Callable
from typing import Any

import torch

from samp import _engines
from samp._engines.sglang import logprobs, programs


class _Indices:
    """Stands for the numbers of the rows to score, so that `logits[indices]` copies nothing."""

    def __init__(self, rows: Any, k: int) -> None:
        self.rows, self.k, self.shape = rows, k, rows.shape

    def __getitem__(self, chunk: slice) -> "_Indices":
        return _Indices(self.rows[chunk], self.k)

    def __sub__(self, start: int) -> "_Indices":
        return _Indices(self.rows - start, self.k)

    @classmethod
    def __torch_function__(cls, function: Any, _: Any, given: Any, named: Any = None) -> Any:
        return _Rows(*given) if function is torch.Tensor.__getitem__ else NotImplemented


class _Rows:
    def __init__(self, logits: Any, indices: _Indices) -> None:
        self._logits, self._rows, self._k = logits, indices.rows, indices.k
        self.shape, self.device = (len(self._rows), logits.shape[1]), logits.device

    def __getitem__(self, index: Any) -> Any:
        """SGLang takes whole rows, some columns of a range of rows, or pairs of both."""
        if not isinstance(index, tuple):
            return self._logits[self._rows[index]]
        rows, columns = index
        return self._logits[self._rows[(rows, None) if isinstance(rows, slice) else rows], columns]

    @functools.cached_property
    def scores(self) -> programs.PromptScores:
        k, logits = programs.rounded_k(self._k, self.shape[1]), self._logits.float().contiguous()
        found: programs.PromptScores = programs.score_prompt(self._rows.long(), logits, k=k)
        return found

    def top(self, k: int) -> tuple[Any, Any]:
        return self.scores.top_logits[:, :k], self.scores.top_ids[:, :k]


def score(
    original: Callable[..., Any],
    processor: Any,
    states: Any,
    sampled: Any,
    rows: Any,
    *given: Any,
    **named: Any,
) -> Any:
    """Stands for `InputLogprobProcessor._forward_by_chunk`."""
    metadata = given[3]
    k = max(metadata.top_logprobs_nums) if metadata.extend_return_top_logprob else 0
    if not logprobs.is_left_to_sglang(k):
        if processor.enable_fast_input_logprobs:
            rows = _Indices(rows, k)
        else:
            _engines.log_fallback("SGLang", "prompts under SGLANG_ENABLE_FAST_INPUT_LOGPROBS=0")
    return original(processor, states, sampled, rows, *given, **named)


def normalizer(original: Callable[..., Any], logits: Any) -> Any:
    """Stands for `compute_row_log_normalizer`."""
    return logits.scores[:2] if isinstance(logits, _Rows) else original(logits)


def normalizer_and_top(original: Callable[..., Any], logits: Any, k: int) -> Any:
    """Stands for `row_logsumexp_topk`, which SGLang calls for a small k on a GPU."""
    if not isinstance(logits, _Rows):
        return original(logits, k)
    return *logits.scores[:2], *logits.top(k)


def top(original: Callable[..., Any], logits: Any, k: int, normalizer: Any, found: Any) -> Any:
    """Stands for `_top_logprobs`, which goes on to normalize what was found."""
    return original(logits, k, normalizer, logits.top(k) if isinstance(logits, _Rows) else found)
