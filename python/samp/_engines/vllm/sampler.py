"""vLLM's sampler with its work in one launch, or in stages around what samp does not do."""

from collections.abc import Callable, Container
from functools import cache, cached_property
from typing import Any

import numpy as np
import torch
from vllm import envs
from vllm.sampling_params import SamplingParams
from vllm.v1.worker.gpu.sample.logits_processor.interface import LogitsContext
from vllm.v1.worker.gpu.sample.output import SamplerOutput, SamplingMaskTensors
from vllm.v1.worker.gpu.sample.sampler import Sampler

from samp import _engines
from samp._engines import samplers
from samp._engines.vllm import calls
from samp._engines.vllm.calls import SAMPLING, Calls, Forms, Needs
from samp._engines.vllm.examples import Example
from samp._engines.vllm.processor import UserSamplers
from samp._engines.vllm.programs import BareStep, Form, Mask, Rows, Server, Step
from samp._engines.vllm.scorer import as_tensors
from samp._engines.vllm.settings import Settings

# Where vLLM's list of processors has bad words. In stages, vLLM does those and what follows.
_BAD_WORDS = 2
# The programs spell out each draft, and a program has a limit on its ops.
_MOST_DRAFTS = 32


def why_not(sampler: Any, verifier: Any, *, has_random_drafts: bool) -> str | None:
    if type(sampler) is not Sampler:
        return f"the server uses {type(sampler).__name__}"
    # By name, since a change to vLLM's verifier should not keep samp from sampling.
    if verifier is not None and type(verifier).__name__ != "RejectionSampler":
        return f"the server uses {type(verifier).__name__}"
    if sampler.use_fp64_gumbel:
        return "the server uses use_fp64_gumbel"
    # Their verifier has other random numbers than a step in which no request has drafts.
    if envs.VLLM_BATCH_INVARIANT and has_random_drafts:
        return "the server uses VLLM_BATCH_INVARIANT with probabilistic drafts"
    if sampler.req_states.num_speculative_steps > _MOST_DRAFTS:
        return f"the server uses more than {_MOST_DRAFTS} speculative tokens"
    return None


def rows_of(batch: Any) -> Rows:
    # Only the batches that vLLM makes up at start-up have 32-bit indices.
    index = batch.logits_indices
    index = index if index.dtype is torch.int64 else index.long()
    slot, drafts_before = batch.expanded_idx_mapping, batch.expanded_local_pos
    # In half the time of a named tuple's own constructor.
    return tuple.__new__(Rows, (slot, drafts_before, index, batch.positions, batch.input_ids))


def mask_tensors(mask: Mask, cols: int, rows_per_request: int = 1) -> Any:
    bits = mask.kept_bits.view(torch.uint8)[:, : -(-cols // 8)]
    return SamplingMaskTensors(mask.kept_ids, bits, mask.kept_count, cols, rows_per_request)


class FusedSampler(Sampler):  # type: ignore[misc]
    """Shares all state with the sampler that it replaces, since the runner uses that too."""

    def __init__(
        self, original: Any, max_logprobs: int, warm_up: Callable[[Any], Container[str]]
    ) -> None:
        """`warm_up` takes logits, and gives the parts whose kernels are right for them."""
        self.__dict__.update(vars(original))
        self._original, self.warm_up = original, warm_up
        self._custom_processors = self.logits_processors[_BAD_WORDS + 1 :]
        self._user_samplers = None
        if self._custom_processors and isinstance(self._custom_processors[0], UserSamplers):
            self._user_samplers = self._custom_processors.pop(0)
        self.settings = Settings(self, self._user_samplers)
        self.server = Server(
            max_drafts=self.req_states.num_speculative_steps,
            scores_processed=self.logprobs_mode.startswith("processed"),
            normalizes=self.logprobs_mode.endswith("logprobs"),
            returns_mask=self.return_sampling_mask,
            counts_nans=bool(self.compute_nans),
            # vLLM 0.35 has none.
            draft_temperature_scale=getattr(self.sampling_states, "draft_temperature_scale", 1.0),
            chain=self._user_samplers and self._user_samplers.chain,
            is_batch_invariant=bool(envs.VLLM_BATCH_INVARIANT),
        )
        self.forms = Forms(self.server, max_logprobs, self.req_states.vocab_size)
        self.calls = Calls(self.server, self.settings.tables)
        self.most_rows = max(2, self.req_states.max_num_reqs * (self.server.max_drafts + 1))
        # Slicing takes as long as a launch.
        self.numbers = cache(lambda count: self._row_numbers[:count])
        self._vllms_warm_up = SamplingParams.for_sampler_warmup()
        for each in self._custom_processors:
            _engines.log_fallback("vLLM", f"the logits processor {type(each).__name__}")

    @cached_property
    def _row_numbers(self) -> Any:
        """Made after the model has loaded, or a sleeping server would drop it with the weights."""
        return torch.arange(self.most_rows, device=self.req_states.device)

    def add_request(self, req_idx: int, sampling_params: Any) -> None:
        super().add_request(req_idx, sampling_params)
        self.settings.read(req_idx)
        if self._user_samplers and self._user_samplers.is_used[req_idx]:
            self.settings.add_need(req_idx, Needs.SAMPLERS)
        traces = self.trace_replay_state
        if is_replayed := traces is not None and traces.trace_len.np[req_idx]:
            _engines.log_fallback("vLLM", "trace replay")
        # vLLM calls a custom processor whenever any request needs any processing.
        is_custom = self._custom_processors and self.needs_logits_processing[req_idx]
        # The start-up's request compiles vLLM's kernel for bad words, which stages launch.
        if is_replayed or is_custom or sampling_params == self._vllms_warm_up:
            self.settings.add_need(req_idx, Needs.STAGES)

    def apply_staged_writes(self) -> None:
        super().apply_staged_writes()
        self.settings.upload()

    def __call__(self, logits: Any, input_batch: Any) -> Any:
        if SAMPLING not in self.warm_up(logits):
            return self._original(logits, input_batch)
        form, k, columns, special = self.plan(input_batch.idx_mapping_np)
        if form is None or logits.shape[0] != input_batch.num_reqs:
            return super().__call__(logits, input_batch)
        if special is None:
            step = self.calls.step(logits, None, k, rows_of(input_batch), form)()
        else:
            step = self.split_step(logits, input_batch, k, form, special, lengths=1)
        return SamplerOutput(
            step.tokens,
            step.scores and as_tensors(step.scores, columns, None),
            step.num_nans,
            step.num_sampled,
            step.num_rejected,
            step.mask and mask_tensors(step.mask, logits.shape[1]),
        )

    def plan(self, slots: Any) -> tuple[Form | None, int, int, Form | None]:
        """The form, or None for stages; how many best tokens are asked for; the longest list; and
        the form for the rows with SPECIAL needs, if there are any."""
        needs, forms = self.settings.needs(slots), self.forms
        if needs & Needs.STAGES or self.server.is_batch_invariant:
            return None, 0, 0, None
        form = forms.by_needs[needs & Needs.ORDINARY]
        special = forms.special_for(needs) if needs & Needs.SPECIAL else None
        if not needs & Needs.LOGPROBS:
            return form, 0, 0, special
        if needs & Needs.CHOSEN_IDS:
            k, chosen = self.get_logprobs_dims(slots)
        else:
            k, chosen = self.settings.most_logprobs(slots), 0
        top = forms.top_for(k)
        if top is None or (special and top != special.top):
            return None, 0, 0, None
        return forms.widest(top) if chosen or top != form.top else form, k, max(k, chosen), special

    def split_step(
        self, logits: Any, batch: Any, k: int, form: Form, special: Form, lengths: Any
    ) -> Step | BareStep:
        """Rows without SPECIAL needs take their usual form, since the other is slowest for them.

        `lengths` is how many rows each request has, or None if only the device knows.
        """
        rows = rows_of(batch)
        self.settings.find_markers(batch)
        is_special = self.settings.which_need(batch.idx_mapping_np, Needs.SPECIAL)
        if lengths is None or is_special.all():
            step = self.calls.step_of_some(logits, self.numbers(len(logits)), k, rows, special)()
            return (
                step._replace(scores=None) if isinstance(step, Step) and form.top is None else step
            )
        step = self.calls.step(logits, None, k, rows, form)()
        if form.top is None:
            special = self.forms.special_for(self.settings.needs(batch.idx_mapping_np[is_special]))
        picked = samplers.sent(np.flatnonzero(is_special.repeat(lengths)), logits.device)
        some = self.calls.step_of_some(logits, picked, k, rows, special)()
        step.tokens.index_copy_(0, picked, some.tokens)
        for wholes, parts in (step.scores, some.scores), (step.mask, some.mask):
            for whole, part in zip(wholes, parts, strict=True) if wholes and parts else ():
                # A list of scores may be the shorter in the usual form.
                whole.index_copy_(0, picked, part[:, : whole.shape[1]] if part.ndim == 2 else part)
        return step

    def example_calls(self, example: Example) -> calls.Named:
        return calls.sampling(self.forms, example)

    # In stages. vLLM's `__call__` comes here, and sees to the rest.

    def sample(
        self,
        logits: Any,
        expanded_idx_mapping: Any,
        idx_mapping: Any,
        idx_mapping_np: Any,
        pos: Any,
        input_ids: Any,
        expanded_local_pos: Any,
        seq_lens_upper_bound_np: Any,
        return_logprobs: bool = False,
    ) -> Any:
        context = LogitsContext(
            expanded_idx_mapping=expanded_idx_mapping,
            idx_mapping=idx_mapping,
            idx_mapping_np=idx_mapping_np,
            expanded_local_pos=expanded_local_pos,
            input_ids=input_ids,
            pos=pos,
            seq_lens_upper_bound_np=seq_lens_upper_bound_np,
        )
        return self.draw(*self.edit(logits, context))

    def edit(self, logits: Any, context: Any) -> tuple[Any, Rows]:
        """An f32 copy with everything that comes before the temperature, and its rows."""
        index = self.numbers(logits.shape[0])
        slot, drafts_before = context.expanded_idx_mapping, context.expanded_local_pos
        rows = Rows(slot, drafts_before, index, context.pos, context.input_ids)
        edited = self.calls.edit(logits, rows)()
        if self.needs_logits_processing[context.idx_mapping_np].any():
            for processor in self.logits_processors[_BAD_WORDS:]:
                edited = processor.apply(edited, context)
            self.thinking_budget_state.apply(edited, context)
        # A custom processor may return any tensor.
        return edited.float().contiguous(), rows

    def draw(self, edited: Any, rows: Rows) -> Any:
        """The tokens, and the processed logits if anything reads them."""
        return self.calls.draw(edited, rows)()
