"""The code of SGLang that each part replaces or reads; see samp._engines.fingerprints."""

from samp._engines.fingerprints import Code, Fields, Uses, Watch
from samp._engines.sglang.parts import (
    BLOCKS,
    DRAFTING,
    EDITS,
    LOGPROBS,
    SAMPLERS,
    SAMPLING,
    VERIFICATION,
)

_PIPELINE = "srt/sampling/sampling_pipeline.py"

_SETTINGS: list[Watch] = [
    Fields("srt/sampling/sampling_params.py", "SamplingParams"),
    Fields("srt/sampling/sampling_batch_info.py", "SamplingBatchInfo"),
    Fields("srt/arg_groups/fields/exec_.py", "ExecDeterministic"),
    Code("srt/sampling/sampling_batch_info.py", "SamplingFacts"),
    Code("srt/sampling/sampling_params.py", "TOP_K_ALL"),
]
# What the logits go through before samp, and the filters that both parts replace.
_STAGES: list[Watch] = [
    Code(_PIPELINE, "_adjust_before_watermark", "_adjust_after_watermark", "_sanitize_stage"),
    Code(_PIPELINE, "_without_request_filters"),
    Code("srt/utils/async_probe.py", "maybe_detect_nan", "maybe_warn_nan", "sanitize_nan_logits"),
    Code("srt/layers/sampling_renorm.py"),
]

PARTS: dict[str, list[Watch]] = {
    SAMPLING: [
        *_SETTINGS,
        *_STAGES,
        Code(_PIPELINE, "SamplingPipeline.sample"),
        Code("srt/layers/sampler.py"),
        Code("kernels/ops/sampling/__init__.py", "argmax", "softmax"),
    ],
    EDITS: [
        Code("srt/sampling/penalties.py", "PenaltyTables", "PenaltyStatePool.live_tables"),
        Code("srt/sampling/penalties.py", "_compute_logit_penalties", "apply_scaling_penalties"),
        Code("srt/sampling/penalties.py", "PenaltyRows"),
        Code("srt/sampling/logit_bias.py", "LogitBiasRows", "apply_logit_bias"),
        Code("srt/sampling/logit_bias.py", "LogitBiasStore.gather"),
        Code("kernels/ops/sampling/logit_bias.py"),
        Code("srt/sampling/sampling_batch_info.py", "SamplingBatchInfo.copy_for_forward"),
    ],
    BLOCKS: [
        *_SETTINGS,
        Code("srt/layers/sampling_renorm.py"),
        Code(
            "srt/speculative/dflash_utils.py",
            "compute_dflash_sampling_correct_drafts_and_bonus",
            "build_speculative_verify_target_probs",
        ),
        Code("kernels/ops/speculative/dflash.py", "compute_dflash_correct_drafts_and_bonus"),
    ],
    DRAFTING: [
        Code("srt/speculative/spec_utils.py", "renorm_draft_probs"),
        Code("srt/utils/common.py", "fast_topk"),
        Uses("srt/speculative/eagle_worker_v2.py", "renorm_draft_probs|probs"),
    ],
    SAMPLERS: [
        Code(_PIPELINE, "_adjust_after_watermark", "_custom_logit_processor_stage"),
        Code("srt/sampling/custom_logit_processor.py", "apply_custom_logit_processor"),
        Code("srt/sampling/sampling_batch_info.py", "SamplingBatchInfo.set_launch_state"),
        Code("srt/sampling/sampling_batch_info.py", "ProcessorRows"),
        Uses("srt/managers/scheduler.py", "custom_logit_processor"),
    ],
    LOGPROBS: [
        *_SETTINGS,
        Code(
            "srt/layers/logprob_processor.py",
            "LogprobResult.write_output_to",
            "OutputLogprobProcessor.compute_logprobs",
            "compute_spec_logprobs",
            "get_top_logprobs",
            "get_top_logprobs_raw",
            "get_token_ids_logprobs",
            "get_token_ids_logprobs_raw",
            "_drop_token_id_rows",
            "_top_logprobs",
        ),
        Code("srt/utils/device.py", "async_h2d"),
        Uses("srt/layers/sampler.py", "SGLANG_RETURN_ORIGINAL_LOGPROB"),
    ],
    VERIFICATION: [
        *_SETTINGS,
        *_STAGES,
        Code(_PIPELINE, "VerifyStep.adjust", "VerifyStep._run_stages"),
        Code(
            "srt/speculative/eagle_utils.py",
            "eagle_sample",
            "_tree_accept",
            "_apply_joint_top_k_top_p",
            "_can_use_sparse_uno_tree_target_sampling",
            "_chain_accept",
            "_chain_accept_applies",
            "_verify_coins",
            "_verify_outputs",
            "_verify_uses_greedy",
        ),
        # What its CUDA graphs pass.
        Code("srt/speculative/eagle_post_verify_graphs.py", "_sample"),
        Code("srt/speculative/spec_utils.py", "SIMULATE_ACC_LEN"),
        Code("srt/speculative/eagle_info.py", "EagleVerifyInput.max_tree_depth"),
        Code("srt/speculative/ngram_info.py", "NgramVerifyInput.max_tree_depth"),
        Fields("srt/speculative/eagle_info.py", "EagleVerifyInput"),
        Fields("srt/arg_groups/fields/spec.py", "Spec"),
    ],
}
