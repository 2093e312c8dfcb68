"""Takes stages out of SGLang's pipeline, to apply them in the launch that chooses the tokens."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from sglang.srt.runtime_context import get_exec, get_spec

from samp._engines.sglang import edits, nan, parts, programs, user_samplers
from samp._engines.sglang.sampler import Fused, SampSampler
from samp._engines.sglang.verifier import Deferred

# Their workers always go on to one of samp's verifiers. A plugin's algorithm may not.
_KNOWN_DRAFTERS = ("EAGLE", "EAGLE3", "FROZEN_KV_MTP", "STANDALONE", "NGRAM", "DFLASH", "DFLY")


def sample(
    original: Callable[..., Any], pipeline: Any, output: Any, batch: Any, **options: Any
) -> Any:
    """Stands for `SamplingPipeline.sample`. A grammar's mask gives the same before the edits."""
    info, logits, observer = batch.sampling_info, output.next_token_logits, options["observer"]
    if (
        _may_fuse(info, logits, 1)
        and type(pipeline.sampler) is SampSampler
        and pipeline.sampler.rl_on_policy_target is None
        # It looks between the penalties and the biases.
        and not (observer is not None and observer.is_active(info))
    ):
        tokens = _sample_with_edits(partial(original, pipeline, **options), output, batch)
    else:
        nan.replace(logits, info.facts)
        tokens = original(pipeline, output, batch, **options)
    if users := user_samplers.users_in(info):
        users.commit(tokens)
    return tokens


def _sample_with_edits(original: Callable[..., Any], output: Any, batch: Any) -> Any:
    info, logits = batch.sampling_info, output.next_token_logits
    operands, rest = edits.take(info, logits)
    try:
        batch.sampling_info = rest
        if _only_tokens_follow(batch, rest):
            rest.samp_fused = Fused(operands, _has_edits(info), user_samplers.users_in(info))
            user_samplers.remove_from(rest)
        elif _has_edits(info):
            nan.probe(logits, info.facts)
            output.next_token_logits = programs.edit(logits.contiguous(), *operands)
        else:
            nan.replace(logits, info.facts)
        tokens = original(output, batch)
    finally:
        # SGLang's graphs use them again.
        batch.sampling_info, output.next_token_logits = info, logits
    if info.penalties is not None:
        info.penalties.commit(tokens)
    return tokens


def before_verification(original: Callable[..., Any], step: Any, logits: Any, **named: Any) -> Any:
    """Stands for `VerifyStep._run_stages`, and gives the logits and the info for the verifier."""
    info = step.batch.sampling_info

    def run_stages() -> Any:
        nan.replace(logits, info.facts)
        return original(step, logits, **named)

    if not (
        _may_fuse(info, logits, step.rows.width)
        and get_spec().speculative_algorithm in _KNOWN_DRAFTERS
        # It may bring a verifier of its own.
        and not get_exec().kernel.enable_nvidia_megakernel
        and step.watermark is None
    ):
        return run_stages()
    operands, rest = edits.take(info, logits)
    if not _only_tokens_follow(step.batch, rest):
        return run_stages()
    if named["grammar_mask"] is not None:
        named["grammar_mask"].apply(logits)
    users = user_samplers.users_in(info)
    rest.samp_deferred = Deferred(step.rows, operands, _has_edits(info), users, run_stages)
    return logits, rest


def _has_edits(info: Any) -> bool:
    return info.penalties is not None or info.logit_bias is not None


def _may_fuse(info: Any, logits: Any, nodes: int) -> bool:
    return (
        parts.EDITS in parts.taken
        and (_has_edits(info) or user_samplers.users_in(info) is not None)
        and logits.dtype == torch.float32
        and logits.shape == (len(info.temperatures) * nodes, info.vocab_size)
    )


def _only_tokens_follow(batch: Any, rest: Any) -> bool:
    """Whether nothing but the draw reads the edited logits."""
    facts = rest.facts
    return not (
        batch.return_logprob
        or rest.sampling_mask_batch_indices is not None
        or rest.logit_bias is not None
        or facts.watermark
        or facts.custom_logit_processor
        or facts.sanitize
    )
