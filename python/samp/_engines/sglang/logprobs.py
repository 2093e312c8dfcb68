"""Log-probabilities, in the fields where SGLang expects them. They stay on the device."""

from collections.abc import Callable
from typing import Any

import torch
from sglang.srt.environ import envs
from sglang.srt.layers import logprob_processor
from sglang.srt.runtime_context import get_exec
from sglang.srt.utils.device import async_h2d

from samp import _engines
from samp._engines.sglang import nan, parts, programs
from samp._engines.sglang.programs import Logprobs


def is_left_to_sglang(k: int) -> bool:
    if parts.LOGPROBS not in parts.taken:
        return True
    if get_exec().deterministic.enable_deterministic_inference:
        # They must equal those of a prefill bit for bit.
        _engines.log_fallback("SGLang", "log-probabilities in deterministic inference")
        return True
    if k > _engines.MOST_LOGPROBS:
        _engines.log_fallback("SGLang", f"more than {_engines.MOST_LOGPROBS} log-probabilities")
        return True
    return False


def compute(logits: Any, temperature: Any, tokens: Any, k: int) -> Logprobs:
    rounded = programs.rounded_k(k, logits.shape[1])
    found: Logprobs = programs.logprobs(
        logits, _or_ones(temperature, logits), tokens.int(), k=rounded
    )
    return found


def write(
    output: Any,
    found: Logprobs,
    counts: list[int],
    listed: list[Any],
    logits: Any,
    temperature: Any,
    tokens: Any,
) -> None:
    """Each row has a count of top tokens, and a list of further ids or None."""
    output.next_token_logprobs = found.chosen
    if any(counts):
        output.next_token_top_logprobs_val = _cut(found.top_values, counts)
        output.next_token_top_logprobs_idx = _cut(found.top_ids, counts)
    if any(each is not None for each in listed):
        lists = [each or [] for each in logprob_processor._drop_token_id_rows(listed)]
        rows = [row for row, ids in enumerate(lists) for _ in ids]
        pairs = async_h2d(
            rows + [each for ids in lists for each in ids], dtype=torch.int32, device=logits.device
        )
        values = programs.listed_logprobs(
            *pairs.view(2, len(rows)),
            logits,
            _or_ones(temperature, logits),
            tokens.int(),
            found.chosen,
        )
        output.next_token_token_ids_logprobs_val = list(values.split([len(ids) for ids in lists]))
        output.next_token_token_ids_logprobs_idx = lists


def of_drafts(
    original: Callable[..., None], batch: Any, output: Any, logits: Any, tokens: Any, width: int
) -> None:
    """Stands for `compute_spec_logprobs`, which has `width` rows for each request."""
    counts = [k for k in batch.top_logprobs_nums or () for _ in range(width)]
    k = max(counts, default=0)
    if is_left_to_sglang(k):
        original(batch, output, nan.replaced(logits), tokens, width)
        return
    info, logits, temperature = batch.sampling_info, logits.float().contiguous(), None
    if not (info.facts.all_greedy or envs.SGLANG_RETURN_ORIGINAL_LOGPROB.get()):
        temperature = info.temperatures.repeat_interleave(width, dim=0)
    listed = [ids for ids in batch.token_ids_logprobs or () for _ in range(width)]
    found = compute(logits, temperature, tokens, k)
    write(output, found, counts, listed, logits, temperature, tokens)
    output.next_token_logprobs = found.chosen.view(-1, width)


def _or_ones(temperature: Any, logits: Any) -> Any:
    """None would take kernels of its own."""
    return logits.new_ones((logits.shape[0], 1)) if temperature is None else temperature


def _cut(top: Any, counts: list[int]) -> Any:
    """One matrix where all rows want equally many, which spares a copy to the host for each."""
    if min(counts) == max(counts):
        return top[:, : counts[0]].contiguous()
    return [row[:k] for row, k in zip(top.unbind(), counts, strict=True)]
