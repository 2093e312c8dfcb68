"""Where samp enters SGLang, and its start-up."""

from typing import Any

import torch
from sglang.srt.layers.sampler import SGLANG_RETURN_ORIGINAL_LOGPROB, Sampler
from sglang.srt.plugins.hook_registry import HookRegistry, HookType
from sglang.srt.runtime_context import get_device, get_spec, process_model_config

from samp import _engines
from samp.sglang import _logprobs, _sampler, _verifier, _warm_up

# These draft no trees, and have verifiers of their own.
_BLOCK_DRAFTERS = ("DFLASH", "DSPARK", "DFLY")


def install() -> None:
    for target, hook, kind in (
        ("layers.sampler.create_sampler", _replace_sampler, HookType.AFTER),
        ("speculative.eagle_utils._tree_accept", _verifier.accept, HookType.AROUND),
        ("layers.logprob_processor.compute_spec_logprobs", _logprobs.of_drafts, HookType.AROUND),
    ):
        HookRegistry.register(f"sglang.srt.{target}", hook, kind)


def _replace_sampler(built: Any, *_: Any, **__: Any) -> Any:
    """SGLang overrides --sampling-backend for some settings, so samp is not one of its choices."""
    device = get_device().device
    if device not in ("cuda", "cpu") or torch.version.hip is not None:
        raise RuntimeError("samp needs an NVIDIA GPU; start SGLang without SAMP_SGLANG")
    cols = process_model_config().vocab_size
    calls = _warm_up.sampling(cols, device, unscaled=SGLANG_RETURN_ORIGINAL_LOGPROB)
    algorithm = get_spec().speculative_algorithm
    if algorithm in _BLOCK_DRAFTERS:
        _engines.log_fallback("SGLang", f"the verification of {algorithm}'s drafts")
    elif algorithm is not None:
        calls += _warm_up.verification(
            cols,
            device,
            _verifier.tree_shapes(algorithm),
            with_draft_probs=get_spec().speculative_use_rejection_sampling,
        )
    _engines.warm_up(calls)
    if type(built) is not Sampler:
        _engines.log_fallback("SGLang", f"sampling with {type(built).__name__}")
        return built
    return _sampler.SampSampler()
