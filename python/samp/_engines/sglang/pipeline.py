"""Takes stages out of a decoding step's pipeline, to apply them in the sampler's launch."""

from collections.abc import Callable
from typing import Any

import msgspec
import torch

from samp._engines.sglang import edits, nan, parts, programs, user_samplers
from samp._engines.sglang.sampler import Fused, SampSampler


def sample(
    original: Callable[..., Any], pipeline: Any, output: Any, batch: Any, **options: Any
) -> Any:
    """Stands for `SamplingPipeline.sample`. A grammar's mask gives the same before the edits."""
    info, logits = batch.sampling_info, output.next_token_logits
    has_edits, users = info.penalties is not None or info.logit_bias is not None, _users(info)
    if not ((has_edits or users) and _may_edit(pipeline, info, logits, options["observer"])):
        nan.replace(logits, info.facts)
        return original(pipeline, output, batch, **options)

    operands, rest = edits.take(info, logits)
    try:
        batch.sampling_info = rest
        if _only_tokens_follow(batch, rest, users):
            rest.samp_fused = Fused(operands, has_edits, users, _operands(users, logits, options))
            rest.facts = msgspec.structs.replace(rest.facts, custom_logit_processor=False)
        elif has_edits:
            nan.probe(logits, info.facts)
            output.next_token_logits = programs.edit(logits.contiguous(), *operands)
        else:
            nan.replace(logits, info.facts)
        tokens = original(pipeline, output, batch, **options)
    finally:
        # SGLang's graphs use them again.
        batch.sampling_info, output.next_token_logits = info, logits
    if info.penalties is not None:
        info.penalties.commit(tokens)
    return tokens


def _users(info: Any) -> Any:
    """The rows with users' samplers, unless the batch has another processor too."""
    entries = info.custom_logit_processors or []
    is_ours = len(entries) == 1 and type(entries[0].processor) is user_samplers.Processor
    return entries[0] if is_ours else None


def _operands(users: Any, logits: Any, options: dict[str, Any]) -> Any:
    if users is None:
        return None
    pending = options.get("uncommitted_output_ids")
    return users.processor.operands(
        logits, [pending[i] if pending else () for i in users.rows_host]
    )


def _may_edit(pipeline: Any, info: Any, logits: Any, observer: Any) -> bool:
    return (
        parts.EDITS in parts.taken
        and type(pipeline.sampler) is SampSampler
        and pipeline.sampler.rl_on_policy_target is None
        # It looks between the penalties and the biases.
        and not (observer is not None and observer.is_active(info))
        and logits.dtype == torch.float32
        and logits.shape == (len(info.temperatures), info.vocab_size)
    )


def _only_tokens_follow(batch: Any, rest: Any, users: Any) -> bool:
    """Whether nothing but the draw reads the edited logits."""
    facts = rest.facts
    return not (
        batch.return_logprob
        or rest.sampling_mask_batch_indices is not None
        or rest.logit_bias is not None
        or facts.watermark
        or (facts.custom_logit_processor and not users)
        or facts.sanitize
    )
