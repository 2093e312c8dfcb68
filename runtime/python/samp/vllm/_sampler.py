"""vLLM's sampler with its work in one launch, or in stages around what samp does not do."""

from collections.abc import Callable, Iterator
from functools import cache, cached_property, partial
from typing import Any

import torch
from vllm.sampling_params import SamplingParams
from vllm.v1.worker.gpu.sample.logits_processor.interface import LogitsContext
from vllm.v1.worker.gpu.sample.output import SamplerOutput, SamplingMaskTensors
from vllm.v1.worker.gpu.sample.prompt_logprob import CHUNK_SIZE
from vllm.v1.worker.gpu.sample.sampler import Sampler

from samp import _engines
from samp.vllm import _programs
from samp.vllm._programs import Edits, Form, Mask, Rows, Server, Step
from samp.vllm._scorer import Scorer, as_tensors
from samp.vllm._settings import Needs, Settings

# Where vLLM's list of processors has bad words. samp does those before, and custom ones follow.
_BAD_WORDS = 2


def rows_of(batch: Any) -> Rows:
    # Only the batches that vLLM makes up at start-up have 32-bit indices.
    index = batch.logits_indices
    index = index if index.dtype is torch.int64 else index.long()
    slot, drafts_before = batch.expanded_idx_mapping, batch.expanded_local_pos
    return Rows(slot, drafts_before, index, batch.positions, batch.input_ids)


def edits_for(needs: int) -> Edits:
    if needs & Needs.LISTS:
        return Edits.LISTS
    return Edits.PENALTIES if needs & Needs.PENALTIES else Edits.NONE


def mask_tensors(mask: Mask, cols: int, rows_per_request: int = 1) -> Any:
    bits = mask.kept_bits.view(torch.uint8)[:, : -(-cols // 8)]
    return SamplingMaskTensors(mask.kept_ids, bits, mask.kept_count, cols, rows_per_request)


class FusedSampler(Sampler):  # type: ignore[misc]
    """Shares all state with the sampler that it replaces, since the runner uses that too."""

    def __init__(self, original: Any, max_logprobs: int) -> None:
        self.__dict__.update(vars(original))
        self.settings = Settings(self)
        self.scorer = Scorer(max_logprobs, self.req_states.vocab_size)
        self.server = Server(
            max_drafts=self.req_states.num_speculative_steps,
            scores_processed=self.logprobs_mode.startswith("processed"),
            normalizes=self.logprobs_mode.endswith("logprobs"),
            returns_mask=self.return_sampling_mask,
            counts_nans=bool(self.compute_nans),
        )
        # What gives the calls to warm up, for some logits and their rows.
        self.call_sources: list[Callable[[Any, Rows], Iterator[partial[Any]]]] = [self._calls]
        self._warm_for: set[tuple[Any, ...]] = set()
        self._forms = [self._form_for(needs) for needs in range(Needs.STAGES)]
        # Slicing takes as long as a launch.
        self.numbers = cache(lambda count: self._row_numbers[:count])
        self._custom_processors = self.logits_processors[_BAD_WORDS + 1 :]
        for each in self._custom_processors:
            _engines.log_fallback("vLLM", f"the logits processor {type(each).__name__}")

    @cached_property
    def _row_numbers(self) -> Any:
        """Made after the model has loaded, or a sleeping server would drop it with the weights."""
        most_rows = self.req_states.max_num_reqs * (self.server.max_drafts + 1)
        return torch.arange(max(most_rows, 2), device=self.req_states.device)

    def add_request(self, req_idx: int, sampling_params: Any) -> None:
        super().add_request(req_idx, sampling_params)
        self.settings.read(req_idx)
        budgets, traces = self.thinking_budget_state, self.trace_replay_state
        unfused = {
            "bad words": self.logits_processors[_BAD_WORDS].num_bad_words.np[req_idx],
            "thinking budgets": budgets.enabled and budgets.use_thinking_budget[req_idx],
            "trace replay": traces is not None and traces.trace_len.np[req_idx],
        }
        used = [what for what, is_used in unfused.items() if is_used]
        # vLLM calls a custom processor whenever any request needs any processing.
        if used or (self._custom_processors and self.needs_logits_processing[req_idx]):
            self.settings.add_need(req_idx, Needs.STAGES)
        if used and sampling_params != SamplingParams.for_sampler_warmup():
            for what in used:
                _engines.log_fallback("vLLM", what)

    def apply_staged_writes(self) -> None:
        super().apply_staged_writes()
        self.settings.upload()

    def __call__(self, logits: Any, input_batch: Any) -> Any:
        self.warm_up(logits)
        needs = self.settings.needs(input_batch.idx_mapping_np)
        form, k, columns = self.plan(needs, input_batch.idx_mapping_np)
        if form is None or logits.shape[0] != input_batch.num_reqs:
            return super().__call__(logits, input_batch)
        step = self.step(logits, None, k, rows_of(input_batch), form)()
        return SamplerOutput(
            step.tokens,
            step.scores and as_tensors(step.scores, columns, None),
            step.num_nans,
            step.num_sampled,
            step.num_rejected,
            step.mask and mask_tensors(step.mask, logits.shape[1]),
        )

    def plan(self, needs: int, slots: Any) -> tuple[Form | None, int, int]:
        """The form, or None for stages; how many best tokens are asked for; the longest list."""
        if needs & Needs.STAGES:
            return None, 0, 0
        if not needs & Needs.LOGPROBS:
            return self._forms[needs], 0, 0
        k, chosen = self.get_logprobs_dims(slots)
        top = self.scorer.top_for(k)
        if top == self.scorer.tops[0] and not chosen:
            return self._forms[needs], k, k
        return None if top is None else self.widest_form(top), k, max(k, chosen)

    def step(self, logits: Any, given: Any, k: int, rows: Rows, form: Form) -> partial[Step]:
        tables = self.settings.tables
        return partial(
            _programs.step, logits, given, k, *rows, *tables, server=self.server, form=form
        )

    @staticmethod
    def widest_form(top: int) -> Form:
        """Rare requests share one form that does everything, which keeps the warm-up short."""
        return Form(Edits.LISTS, top=top, has_chosen_ids=True)

    def _form_for(self, needs: int) -> Form:
        top = self.scorer.tops[0] if needs & Needs.LOGPROBS else None
        if top is not None and edits_for(needs) == Edits.LISTS:
            return self.widest_form(top)
        return Form(edits_for(needs), filters=bool(needs) or self.server.returns_mask, top=top)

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
        edited = _programs.edit(logits, *rows, *self.settings.tables, server=self.server)
        if self.needs_logits_processing[context.idx_mapping_np].any():
            for processor in self.logits_processors[_BAD_WORDS:]:
                edited = processor.apply(edited, context)
            self.thinking_budget_state.apply(edited, context)
        # A custom processor may return any tensor.
        return edited.float().contiguous(), rows

    def draw(self, edited: Any, rows: Rows) -> Any:
        """The tokens, and the processed logits if anything reads them."""
        return _programs.draw(edited, *rows, *self.settings.tables, server=self.server)

    # Warm-up

    def warm_up(self, logits: Any) -> None:
        """Only logits tell their type and layout. vLLM samples from some before it serves."""
        stride = logits.stride(0)
        layout = logits.dtype, logits.shape[1], stride % 8 == 0
        if layout in self._warm_for:
            return
        example = logits.new_zeros(2, max(stride, logits.shape[1]))[:, : logits.shape[1]]
        wide, narrow = (logits.new_zeros(2, dtype=each) for each in (torch.int64, torch.int32))
        rows = Rows(wide, narrow, wide, wide, narrow)
        prompt_rows = min(CHUNK_SIZE, self.req_states.max_num_batched_tokens)
        _engines.warm_up(
            [call for source in self.call_sources for call in source(example, rows)],
            max(len(self._row_numbers), prompt_rows),
        )
        self._warm_for.add(layout)

    def _calls(self, logits: Any, rows: Rows) -> Iterator[partial[Any]]:
        # The slowest to compile go first.
        widest = map(self.widest_form, reversed(self.scorer.tops))
        for form in dict.fromkeys([*widest, *reversed(self._forms)]):
            yield self.step(logits, None, 0, rows, form)
        edited = logits.new_zeros(logits.shape, dtype=torch.float32)
        yield partial(_programs.edit, logits, *rows, *self.settings.tables, server=self.server)
        yield partial(_programs.draw, edited, *rows, *self.settings.tables, server=self.server)
        scored = edited if self.server.scores_processed else logits
        normalize = self.server.normalizes
        yield from self.scorer.calls(scored, rows.slot, self.logprob_token_ids_state, normalize)
        if scored is not logits:
            yield from self.scorer.calls(logits, rows.slot, None, normalize)
