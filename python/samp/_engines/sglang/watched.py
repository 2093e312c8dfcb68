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
_DFLASH = "srt/speculative/dflash_worker_v2.py"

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

# Between the stages and the verifier, nothing else may read the logits.
_DEFERRED: list[Watch] = [
    Code(_PIPELINE, "VerifyStep.adjust", "VerifyStep._run_stages"),
    Code("srt/sampling/verify_rows.py", "VerifyRows"),
    Code("kernels/ops/sampling/verify_penalties.py"),
    Code("srt/speculative/spec_utils.py", "SIMULATE_ACC_LEN"),
    Code("srt/kernel_plugins/nvidia/binding.py", "megakernel_enabled"),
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
        *_STAGES,
        *_DEFERRED,
        Code(_DFLASH, "DFlashWorkerV2._accept_block", "DFlashWorkerV2._selector_sampling_accept"),
        Uses(_DFLASH, "adjust|_accept_block|info"),
        Code("srt/speculative/dfly_worker_v2.py", "DFlyWorkerV2._accept"),
        Uses("srt/speculative/dfly_worker_v2.py", "logits|info"),
        Code(
            "kernels/ops/speculative/dspark/dspark_accept.py",
            "accept_sampling",
            "_accept_sampling_core",
            "cap_correct_len",
        ),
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
        Code("srt/speculative/eagle_worker_v2.py", "EagleDraftWorker.draft_probs_vocab_size"),
    ],
    SAMPLERS: [
        Code(_PIPELINE, "_adjust_before_watermark", "SamplingPipeline.sample"),
        Code(_PIPELINE, "VerifyStep.adjust", "VerifyStep._run_stages", "VerifyStep.commit"),
        Code("srt/sampling/verify_rows.py", "VerifyRows"),
        Code("srt/sampling/sampling_batch_info.py", "SamplingBatchInfo.set_launch_state"),
        Code("srt/sampling/sampling_batch_info.py", "SamplingFacts"),
        Code("srt/sampling/sampling_params_pool.py", "SamplingParamsPool.admit"),
        Uses("srt/managers/scheduler.py", "admit|set_launch_state"),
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
            "InputLogprobProcessor.forward",
            "InputLogprobProcessor._forward_by_chunk",
            "InputLogprobProcessor._select_chunk_candidates",
            "compute_row_log_normalizer",
            "get_top_logprobs_chunk",
            "get_token_ids_logprobs_chunk",
            "_gather_token_id_rows",
        ),
        Code("srt/utils/device.py", "async_h2d"),
        Uses("srt/layers/sampler.py", "SGLANG_RETURN_ORIGINAL_LOGPROB"),
    ],
    VERIFICATION: [
        *_SETTINGS,
        *_STAGES,
        *_DEFERRED,
        Uses("srt/speculative/eagle_worker_common.py", "logits|sampling_info"),
        Uses("srt/speculative/ngram_worker.py", "logits|sampling_info"),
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
        Code("srt/speculative/eagle_info.py", "EagleVerifyInput.max_tree_depth"),
        Code("srt/speculative/ngram_info.py", "NgramVerifyInput.max_tree_depth"),
        Fields("srt/speculative/eagle_info.py", "EagleVerifyInput"),
        Fields("srt/arg_groups/fields/spec.py", "Spec"),
    ],
}
