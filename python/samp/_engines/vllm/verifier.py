"""vLLM's verifier of drafts, without its f32 copy of the logits."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from vllm.v1.worker.gpu.sample.logits_processor.interface import LogitsContext
from vllm.v1.worker.gpu.sample.output import SamplerOutput
from vllm.v1.worker.gpu.spec_decode.rejection_sampler import RejectionSampler

from samp._engines.samplers import sent
from samp._engines.vllm import calls
from samp._engines.vllm.calls import VERIFICATION, Needs
from samp._engines.vllm.examples import Example
from samp._engines.vllm.programs import Drafts, Edits, Mask, Requests, Rows, Verdict
from samp._engines.vllm.sampler import FusedSampler, mask_tensors, rows_of
from samp._engines.vllm.scorer import as_tensors


def why_not(verifier: Any) -> str | None:
    if type(verifier) is not RejectionSampler:
        return f"the server uses {type(verifier).__module__}"
    if verifier.synthetic_conditional_rates is not None:
        return "the server uses synthetic verification"
    if verifier.fly_window_size:
        return "the server uses FLy verification"
    return None


def _drafts_in(cache: Any) -> Drafts:
    return Drafts(cache.values.flatten(0, 1), cache.row_mapping)


class FusedVerifier(RejectionSampler):  # type: ignore[misc]
    """Greedy drafts are compared with what the sampler draws, so they never change the text.

    Block verification would accept no more of those, so it only concerns random drafts.
    """

    def __init__(self, original: Any, sampler: FusedSampler, draft_logits: Any) -> None:
        self.__dict__.update(vars(original))
        self._original, self._draft_logits = original, draft_logits
        self.sampler, self.most_rows = sampler, sampler.most_rows
        # Random drafts are verified in stages after any others.
        self._fused_edits = (
            [Edits.NONE] if self.use_block_verification else sampler.forms.drafted_edits
        )

    def __call__(self, logits: Any, input_batch: Any, draft_logits: Any = None) -> Any:
        sampler, calls, batch = self.sampler, self.sampler.calls, input_batch
        if VERIFICATION not in sampler.warm_up(logits):
            return self._original(logits, batch, draft_logits)
        form, k, columns, special = sampler.plan(batch.idx_mapping_np)
        if form is None or (
            draft_logits is not None and (special or form).edits not in self._fused_edits
        ):
            return super().__call__(logits, batch, draft_logits)

        rows, requests = rows_of(batch), self._requests(batch.idx_mapping, batch.cu_num_logits)
        if draft_logits is None:
            if special is None:
                step = calls.step(logits, None, k, rows, form)()
            else:
                is_stale = self.enable_adaptive_verification
                lengths = None if is_stale else np.diff(batch.cu_num_logits_np)
                step = sampler.split_step(logits, batch, k, form, special, lengths)
            verdict = calls.accept(step.tokens, requests, rows)()
        else:
            reject = partial(self._reject, logits, draft_logits, rows=rows)
            if special is None:
                verdict = reject(requests, edits=form.edits)
            else:
                verdict = self._split_verdict(reject, batch, requests, form.edits, special.edits)
            describing = sampler.forms.describing(form.top)
            if describing is None:
                return SamplerOutput(verdict.tokens, None, None, *verdict[1:])
            tokens = calls.token_of_each_row(verdict.tokens, requests, rows)()
            step = calls.step(logits, tokens, k, rows, describing)()
        return SamplerOutput(
            verdict.tokens,
            step.scores and as_tensors(step.scores, columns, self._row_bounds(logits, batch)),
            step.num_nans,
            verdict.num_sampled,
            verdict.num_rejected,
            step.mask
            and self._masks_by_request(step.mask, verdict, requests.bounds, logits.shape[1]),
        )

    def _verify(
        self,
        logits: Any,
        draft_logits: Any,
        draft_sampled: Any,
        pos: Any,
        cu_num_logits: Any,
        idx_mapping: Any,
        idx_mapping_np: Any,
        expanded_idx_mapping: Any,
        expanded_local_pos: Any,
        seq_lens_upper_bound_np: Any,
    ) -> tuple[Any, Any, Any]:
        """In stages. vLLM's `__call__` comes here with as many rows as it has room to copy."""
        context = LogitsContext(
            expanded_idx_mapping=expanded_idx_mapping,
            idx_mapping=idx_mapping,
            idx_mapping_np=idx_mapping_np,
            expanded_local_pos=expanded_local_pos,
            input_ids=draft_sampled,
            pos=pos,
            seq_lens_upper_bound_np=seq_lens_upper_bound_np,
        )
        sampler, requests = self.sampler, self._requests(idx_mapping, cu_num_logits)
        edited, rows = sampler.edit(logits, context)
        if draft_logits is None:
            drawn, processed = sampler.draw(edited, rows)
            verdict = sampler.calls.accept(drawn[:, None], requests, rows)()
        else:
            processed = sampler.draw(edited, rows)[1] if sampler.server.shows_filtered else None
            verdict = self._reject(edited, draft_logits, requests, rows, Edits.NONE)
        if sampler.trace_replay_state is not None:
            sampler.trace_replay_state.apply_trace_to_verified(
                verdict.tokens, verdict.num_sampled, draft_sampled, cu_num_logits, idx_mapping
            )
        return processed, verdict.tokens, verdict.num_sampled

    def _requests(self, slot: Any, bounds: Any) -> Requests:
        return Requests(self.sampler.numbers(slot.shape[0]), slot, bounds)

    def _reject(
        self, logits: Any, cache: Any, requests: Requests, rows: Rows, edits: Edits
    ) -> Verdict:
        calls, given = (
            self.sampler.calls,
            (logits, _drafts_in(cache), self.sampler.numbers(len(logits))),
        )
        if not self.use_block_verification:
            return calls.reject(*given, requests, rows, edits)()
        drawn = calls.block_draws(*given, rows, calls.block_ratios(*given, rows)())()
        return calls.block_verdict(drawn, requests, rows)()

    def _split_verdict(
        self,
        reject: Callable[..., Verdict],
        batch: Any,
        requests: Requests,
        usual: Edits,
        special: Edits,
    ) -> Verdict:
        """As `FusedSampler.split_step`, by requests."""
        settings = self.sampler.settings
        settings.find_markers(batch)
        is_special = settings.which_need(batch.idx_mapping_np, Needs.SPECIAL)
        # A request starts where the listed one before it ends, so its neighbour is listed too. That
        # one takes in the rows of all unlisted ones, and is skipped if they are too many for it.
        is_listed = is_special | np.append(is_special[1:], False)
        if is_listed.all():
            return reject(requests, edits=special)
        masks = is_listed, is_special, is_special[is_listed]
        listed, places, own = (sent(np.flatnonzero(each), requests.slot.device) for each in masks)
        verdict = reject(requests, edits=usual)
        some = reject(Requests(listed, requests.slot[listed], requests.bounds), edits=special)
        for whole, part in zip(verdict, some, strict=True):
            whole.index_copy_(0, places, part[own])
        return verdict

    def _row_bounds(self, logits: Any, batch: Any) -> Any:
        if logits.shape[0] == batch.num_reqs:
            return None
        # Adaptive verification drops rows on the device, and the host's copy is then stale.
        if self.enable_adaptive_verification:
            return batch.cu_num_logits.clone()
        return batch.cu_num_logits_np.tolist()

    def _masks_by_request(self, mask: Mask, verdict: Verdict, bounds: Any, cols: int) -> Any:
        """vLLM gives every request as many masks as it could have tokens."""
        place = torch.arange(verdict.tokens.shape[1], device=bounds.device)
        is_sampled = place < verdict.num_sampled[:, None]
        row = ((bounds[:-1, None] + place) * is_sampled).flatten()
        counts = mask.kept_count[row] * is_sampled.flatten()
        return mask_tensors(Mask(mask.kept_ids[row], mask.kept_bits[row], counts), cols, len(place))

    def example_calls(self, example: Example) -> calls.Named:
        cache = self._draft_logits
        drafts = None if cache is None else _drafts_in(cache)
        return calls.verification(self.sampler.forms, example, drafts, self.use_block_verification)
