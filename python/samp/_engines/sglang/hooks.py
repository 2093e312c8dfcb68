"""Where samp enters SGLang."""

import pkgutil
from collections.abc import Callable
from functools import partial
from typing import Any

from sglang.srt.layers import sampler as engine
from sglang.srt.plugins.hook_registry import HookRegistry, HookType
from sglang.srt.runtime_context import get_spec

from samp import _engines
from samp._engines.sglang import (
    blocks,
    drafts,
    edits,
    logprobs,
    parts,
    pipeline,
    prompts,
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
_SCORING = "sglang.srt.layers.logprob_processor"
_SPECULATIVE = "sglang.srt.speculative"

# Each stands for its target while samp has one of its parts, or always if it has none.
Hooks = dict[str, tuple[Callable[..., Any], list[str]]]
_HOOKS: Hooks = {
    f"{_PIPELINE}.SamplingPipeline.sample": (pipeline.sample, [SAMPLING, SAMPLERS]),
    f"{_SAMPLING}.logit_bias.LogitBiasStore.gather": (edits.gather_biases, [EDITS]),
    f"{_PIPELINE}.VerifyStep._run_stages": (pipeline.before_verification, [VERIFICATION, BLOCKS]),
    f"{_SPECULATIVE}.eagle_utils._tree_accept": (verifier.accept, [VERIFICATION]),
    f"{_SPECULATIVE}.dflash_utils.compute_dflash_sampling_correct_drafts_and_bonus": (
        blocks.accept_draws,
        [BLOCKS],
    ),
    f"{_SPECULATIVE}.spec_utils.renorm_draft_probs": (drafts.probabilities, [DRAFTING]),
    f"{_SCORING}.compute_spec_logprobs": (logprobs.of_drafts, [LOGPROBS]),
    f"{_SCORING}.InputLogprobProcessor._forward_by_chunk": (prompts.score, [LOGPROBS]),
    f"{_SCORING}.compute_row_log_normalizer": (prompts.normalizer, [LOGPROBS]),
    f"{_SCORING}._top_logprobs": (prompts.top, [LOGPROBS]),
    "sglang.srt.layers.logsumexp.row_logsumexp_topk": (prompts.normalizer_and_top, [LOGPROBS]),
    f"{_SAMPLING}.sampling_params.SamplingParams.verify": (user_samplers.verify, []),
    f"{_SAMPLING}.sampling_params_pool.SamplingParamsPool.admit": (user_samplers.admit, [SAMPLERS]),
    f"{_SAMPLING}.sampling_batch_info.SamplingBatchInfo.set_launch_state": (
        user_samplers.set_launch_state,
        [SAMPLERS],
    ),
    f"{_PIPELINE}._adjust_before_watermark": (user_samplers.stage, [SAMPLERS]),
    f"{_PIPELINE}.VerifyStep.commit": (user_samplers.commit_drafts, [SAMPLERS]),
}
# Workers take seconds to import, so only a scheduler that speculates with one gets its hooks.
_OF_EAGLE: Hooks = {
    f"{_SPECULATIVE}.eagle_worker_v2.EagleDraftWorker.init_cuda_graphs": (
        start_up.warm_drafter_up,
        [DRAFTING],
    )
}
_OF_DFLASH: Hooks = {
    f"{_SPECULATIVE}.dflash_worker_v2.DFlashWorkerV2._accept_block": (
        blocks.accept_dflash,
        [BLOCKS],
    ),
    "sglang.kernels.ops.speculative.dspark.dspark_accept.accept_sampling": (
        blocks.accept_selected,
        [BLOCKS],
    ),
}
_OF_DFLY: Hooks = {
    f"{_SPECULATIVE}.dfly_worker_v2.DFlyWorkerV2._accept": (blocks.accept_dfly, [BLOCKS])
}
_BY_ALGORITHM = {"DFLASH": _OF_DFLASH, "DFLY": _OF_DFLY} | dict.fromkeys(start_up.EAGLES, _OF_EAGLE)


def install() -> None:
    """Raises, with nothing installed, if a target is missing."""
    originals = {_START: pkgutil.resolve_name(_START)}
    originals |= _register(_HOOKS)
    HookRegistry.register(_START, partial(_replace_sampler, originals), HookType.AFTER)


def _register(hooks: Hooks) -> dict[str, Any]:
    """Gives what the targets were."""
    originals = {target: pkgutil.resolve_name(target) for target in hooks}
    for target, (hook, its_parts) in hooks.items():
        HookRegistry.register(target, partial(_if_taken, its_parts, hook), HookType.AROUND)
    return originals


def _if_taken(
    its_parts: list[str], hook: Callable[..., Any], original: Any, /, *given: Any, **named: Any
) -> Any:
    is_taken = not its_parts or not parts.taken.isdisjoint(its_parts)
    return hook(original, *given, **named) if is_taken else original(*given, **named)


def _hook_worker(originals: dict[str, Any]) -> str | None:
    """Gives the cause if some hook, of the worker or not, is not in place."""
    hooks = _BY_ALGORITHM.get(get_spec().speculative_algorithm, {})
    if fresh := {target: each for target, each in hooks.items() if target not in originals}:
        try:
            originals |= _register(fresh)
        except Exception as error:
            return f"its hooks do not fit this SGLang: {error!r}"
        HookRegistry.apply_hooks()
    # SGLang goes on if it fails to apply one.
    missed = [name for name, each in originals.items() if pkgutil.resolve_name(name) is each]
    return f"the hook on {missed[0]} failed" if missed else None


def _replace_sampler(originals: dict[str, Any], built: Any, /, *_: Any, **__: Any) -> Any:
    """SGLang overrides --sampling-backend for some settings, so samp is not one of its choices."""
    # SGLang has set up its log by now, perhaps from a file, which turns earlier loggers off.
    _engines.logger.disabled = False
    _engines.log_through("sglang")
    is_stock = type(built) is engine.Sampler
    try:
        start_up.take_parts(is_stock, _hook_worker(originals))
    except _engines.StrictError:
        raise
    except Exception as error:
        parts.leave_all(f"the start-up failed with {error!r}")
    if not is_stock:
        _engines.log_fallback("SGLang", f"sampling with {type(built).__name__}")
    return sampler.SampSampler() if is_stock and SAMPLING in parts.taken else built
