"""The code of vLLM that each part of the plugin replaces, restates or reads."""

from samp._engines.fingerprints import Code, Fields, Uses, Watch

_GPU = "v1/worker/gpu/"
_SAMPLE, _DRAFTS = _GPU + "sample/", _GPU + "spec_decode/"

PARTS: dict[str, list[Watch]] = {
    "sampling": [
        Fields("sampling_params.py", "SamplingParams"),
        Code("config/model.py", "LogprobsMode", "PROCESSED_LOGPROBS_MODES"),
        # What samp does in their place.
        Code(_SAMPLE + "sampler.py"),
        Code(_SAMPLE + "states.py"),
        Code(_SAMPLE + "logit_bias.py"),
        Code(_SAMPLE + "penalties.py"),
        Code(_SAMPLE + "bad_words.py"),
        Code(_SAMPLE + "thinking_budget.py"),
        Code(_SAMPLE + "min_p.py"),
        Code(_SAMPLE + "logprob.py"),
        Code(
            _SAMPLE + "gumbel.py",
            *("_temperature_kernel", "apply_temperature", "gumbel_noised_argmax"),
            *("gumbel_block_argmax", "_gumbel_sample_kernel", "gumbel_sample"),
        ),
        Code(
            "v1/sample/ops/topk_topp_sampler.py",
            *("apply_top_k_top_p", "apply_top_k_top_p_pytorch", "flashinfer_sample"),
        ),
        Code("v1/sample/ops/topk_topp_triton.py"),
        Code(_GPU + "metrics/logits.py", "_num_nans_kernel", "get_num_nans"),
        # These still run, in the steps that their state says need them.
        Code(_SAMPLE + "trace_replay.py", "TraceReplayState"),
        Code(_SAMPLE + "logits_processor/interface.py", "LogitsContext", "LogitsProcessor"),
        # How a step's rows lie, and where the tables are.
        Code(
            _GPU + "input_batch.py",
            *("_prepare_pos_seq_lens_kernel", "_combine_sampled_and_draft_tokens_kernel"),
            *("_expand_idx_mapping_kernel", "_get_num_sampled_and_rejected_kernel"),
            *("get_num_sampled_and_rejected", "combine_sampled_and_draft_tokens"),
            *("expand_idx_mapping", "InputBuffers"),
        ),
        Uses(_GPU + "model_runner.py", "expanded_idx_mapping|expanded_local_pos|cu_num_logits"),
        Code(_GPU + "buffer_utils.py", "UvaBufferPool", "UvaBackedTensor", "StagedWriteTensor"),
        Uses(_GPU + "states.py", "prefill_len|prompt_len|all_token_ids|num_speculative_steps"),
        # Who calls the sampler, and what comes back.
        Uses(_GPU + "model_runner.py", "sampler|sampler_kwargs|Sampler|batch_sharder"),
        Code(_SAMPLE + "output.py"),
        Code("v1/outputs.py", "LogprobsTensors"),
    ],
    "verification": [
        Fields("config/speculative.py", "SpeculativeConfig"),
        Code("sampling_params.py", "_MAX_TEMP"),
        Code(_DRAFTS + "rejection_sampler.py"),
        Code(_DRAFTS + "rejection_sampler_utils.py"),
        Code(_DRAFTS + "draft_logits.py"),
        Uses(_GPU + "model_runner.py", "rejection_sampler|RejectionSampler|draft_logits"),
    ],
    "drafting": [
        Code(
            _DRAFTS + "speculator.py",
            *("DraftModelSpeculator.sample_draft", "DraftModelSpeculator._copy_request_inputs"),
        ),
        Uses(_DRAFTS + "speculator.py", "draft_logits|use_local_argmax_reduction"),
        Code(_DRAFTS + "draft_logits.py"),
        Code(_SAMPLE + "greedy_argmax.py"),
    ],
    "prompt log-probabilities": [
        Code(_SAMPLE + "prompt_logprob.py", "CHUNK_SIZE", "compute_prompt_logprobs_with_chunking"),
        Uses(_SAMPLE + "prompt_logprob.py", "compute_topk_scores"),
    ],
}
