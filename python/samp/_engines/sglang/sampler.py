"""SGLang's sampler, with samp's kernels."""

from typing import Any, NamedTuple

import torch
from sglang.srt.layers import sampler as engine

from samp import _engines
from samp._engines.sglang import logprobs, nan, programs
from samp._engines.sglang.layout import fresh_seeds
from samp._engines.sglang.user_samplers import Users


class Fused(NamedTuple):
    """The stages that pipeline.py leaves to the sampler, where only the draw reads their result."""

    edits: programs.Edits
    has_edits: bool
    users: Users | None


class SampSampler(engine.Sampler):  # type: ignore[misc]
    """samp draws whatever else falls back, so a seeded request never depends on its batch."""

    def forward(
        self,
        logits_output: Any,
        sampling_info: Any,
        return_logprob: bool,
        top_logprobs_nums: list[int],
        token_ids_logprobs: list[Any],
        positions: Any,
        *,
        logprob_logits: Any = None,
    ) -> Any:
        if self.rl_on_policy_target is not None:
            # It must round as the trainer does.
            _engines.log_fallback("SGLang", "sampling under --rl-on-policy-target")
            given = sampling_info, return_logprob, top_logprobs_nums, token_ids_logprobs, positions
            return super().forward(logits_output, *given, logprob_logits=logprob_logits)

        logits = logits_output.next_token_logits.float().contiguous()
        k = max(top_logprobs_nums, default=0) if return_logprob else 0
        by_samp = return_logprob and not logprobs.is_left_to_sglang(k)
        is_fused = by_samp and logprob_logits is None and k <= programs.FUSED_KS[-1]
        fused_k = programs.rounded_k(k, logits.shape[1]) if is_fused else None
        if (fused := getattr(sampling_info, "samp_fused", None)) is None:
            tokens, found = _sample(logits, sampling_info, positions, fused_k)
        else:
            tokens, found = _sample_after(fused, logits, sampling_info, positions), None

        if return_logprob:
            # A watermark leaves the logits from before it in `logprob_logits`.
            source = logits if logprob_logits is None else logprob_logits.float().contiguous()
            is_scaled = not (
                sampling_info.facts.all_greedy or engine.SGLANG_RETURN_ORIGINAL_LOGPROB
            )
            temperature = sampling_info.temperatures if is_scaled else None
            wanted = top_logprobs_nums, token_ids_logprobs
            if by_samp:
                found = found or logprobs.compute(source, temperature, tokens, k)
                logprobs.write(logits_output, found, *wanted, source, temperature, tokens)
            else:
                source = nan.replaced(source)
                everything = torch.log_softmax(source / temperature if is_scaled else source, -1)
                result = self.output_logprob_processor.compute_logprobs(everything, *wanted, tokens)
                result.write_output_to(logits_output)

        self._sync_token_ids_across_tp(tokens, sampling_info)
        if sampling_info.sampling_mask_batch_indices is not None:
            logits_output.sampling_mask_output = self._sampling_mask(logits, sampling_info, tokens)
        return tokens

    def _sampling_mask(self, logits: Any, info: Any, tokens: Any) -> Any:
        rows = info.sampling_mask_batch_indices
        with_logprobs = info.sampling_support_logprobs_capture_indices
        if info.facts.all_greedy:
            return self._build_greedy_sampling_mask_output(rows, tokens, with_logprobs)
        _engines.log_fallback("SGLang", "the packing of sampling masks")
        weights = programs.kept_weights(
            rows, logits, info.temperatures, info.top_ks, info.top_ps, info.min_ps
        )
        capture = engine._SamplingMaskCapture(weights, None, None, rows)
        return self._build_sampling_mask_output(tokens, capture, with_logprobs)


def _sample(logits: Any, info: Any, positions: Any, k: int | None) -> Any:
    if info.facts.all_greedy:
        return programs.greedy(logits, k=k)
    settings = _settings(logits, info, positions)
    if not info.facts.truncates:
        settings = *settings[:3], None, None, None
    unscaled = k is not None and engine.SGLANG_RETURN_ORIGINAL_LOGPROB
    return programs.draw(logits, *settings, k=k, unscaled=unscaled)


def _settings(logits: Any, info: Any, positions: Any) -> tuple[Any, ...]:
    if info.sampling_seeds is None:
        seeds = positions = fresh_seeds(logits.shape[0], logits.device)
    else:
        seeds, positions = info.sampling_seeds, positions.long()
    return seeds, positions, info.temperatures, info.top_ks, info.top_ps, info.min_ps


def _sample_after(fused: Fused, logits: Any, info: Any, positions: Any) -> Any:
    if fused.users is None:
        return _sample_without_samplers(fused, logits, info, positions)
    (rows, of_users), chain = fused.users.operands(None), fused.users.chain
    is_mixed = len(rows) < len(logits)
    # The usual kernels are faster for the other rows than one that might run a sampler.
    tokens = _sample_without_samplers(fused, logits, info, positions) if is_mixed else None
    operands = *of_users, *fused.edits, *_settings(logits, info, positions)
    drawn = programs.draw_with_samplers(rows, logits, *operands, chain=chain)
    drawn = drawn.long() if info.facts.all_greedy else drawn
    return drawn if tokens is None else tokens.index_copy_(0, rows, drawn)


def _sample_without_samplers(fused: Fused, logits: Any, info: Any, positions: Any) -> Any:
    if not fused.has_edits:
        return _sample(logits, info, positions, None)[0]
    if info.facts.all_greedy:
        return programs.edit_and_choose(logits, *fused.edits)[0]
    return programs.edit_and_draw(logits, *fused.edits, *_settings(logits, info, positions))[0]
