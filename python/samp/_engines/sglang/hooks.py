"""Where samp enters SGLang."""

import pkgutil
from collections.abc import Callable
from functools import partial
from typing import Any

from sglang.srt.layers import sampler as engine
from sglang.srt.plugins.hook_registry import HookRegistry, HookType

from samp import _engines
from samp._engines.sglang import (
    drafts,
    edits,
    logprobs,
    nan,
    parts,
    pipeline,
    sampler,
    start_up,
    user_samplers,
    verifier,
)
from samp._engines.sglang.parts import (
    BLOCKS,
    DRAFTING,
    EDITS,
    LOGPROBS,
    SAMPLERS,
    SAMPLING,
    VERIFICATION,
)

_START = "sglang.srt.layers.sampler.create_sampler"
_SAMPLING = "sglang.srt.sampling"
_PIPELINE = f"{_SAMPLING}.sampling_pipeline"
# Each stands for its target while samp has that part, or for None always.
_HOOKS: dict[str, tuple[str | None, Callable[..., Any]]] = {
    f"{_PIPELINE}.SamplingPipeline.sample": (SAMPLING, pipeline.sample),
    f"{_SAMPLING}.logit_bias.LogitBiasStore.gather": (EDITS, edits.gather_biases),
    f"{_PIPELINE}.VerifyStep._run_stages": (VERIFICATION, nan.before_verification),
    "sglang.srt.speculative.eagle_utils._tree_accept": (VERIFICATION, verifier.accept),
    "sglang.srt.layers.logprob_processor.compute_spec_logprobs": (LOGPROBS, logprobs.of_drafts),
    "sglang.srt.layers.logprob_processor._top_logprobs": (LOGPROBS, logprobs.of_prompt),
    "sglang.srt.speculative.dflash_utils.compute_dflash_sampling_correct_drafts_and_bonus": (
        BLOCKS,
        verifier.accept_block,
    ),
    "sglang.srt.speculative.spec_utils.renorm_draft_probs": (DRAFTING, drafts.probabilities),
    f"{_SAMPLING}.sampling_params.SamplingParams.verify": (None, user_samplers.verify),
    f"{_SAMPLING}.sampling_batch_info.SamplingBatchInfo.set_launch_state": (
        SAMPLERS,
        user_samplers.set_launch_state,
    ),
}


def install() -> None:
    """Raises, with nothing installed, if a target is missing."""
    originals = {target: pkgutil.resolve_name(target) for target in (*_HOOKS, _START)}
    for target, (part, hook) in _HOOKS.items():
        HookRegistry.register(target, partial(_if_taken, part, hook), HookType.AROUND)
    HookRegistry.register(_START, partial(_replace_sampler, originals), HookType.AFTER)


def _if_taken(
    part: str | None, hook: Callable[..., Any], original: Any, /, *given: Any, **named: Any
) -> Any:
    is_taken = part is None or part in parts.taken
    return hook(original, *given, **named) if is_taken else original(*given, **named)


def _replace_sampler(originals: dict[str, Any], built: Any, /, *_: Any, **__: Any) -> Any:
    """SGLang overrides --sampling-backend for some settings, so samp is not one of its choices."""
    # SGLang has set up its log by now, perhaps from a file, which turns earlier loggers off.
    _engines.logger.disabled = False
    _engines.log_through("sglang")
    # SGLang applies the hooks after `install`, and goes on if one fails.
    missed = [name for name, each in originals.items() if pkgutil.resolve_name(name) is each]
    is_stock = type(built) is engine.Sampler
    try:
        start_up.take_parts(is_stock, f"the hook on {missed[0]} failed" if missed else None)
    except _engines.StrictError:
        raise
    except Exception as error:
        parts.leave_all(f"the start-up failed with {error!r}")
    if not is_stock:
        _engines.log_fallback("SGLang", f"sampling with {type(built).__name__}")
    return sampler.SampSampler() if is_stock and SAMPLING in parts.taken else built
