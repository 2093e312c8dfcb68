"""Each request's numbers, in one table on the device.

vLLM keeps them in a table each, in the host's memory, where each read by a kernel crosses PCIe.
"""

from typing import Any

import numpy as np
import torch
from vllm.v1.worker.gpu.buffer_utils import UvaBufferPool
from vllm.v1.worker.gpu.sample import thinking_budget

from samp._engines.vllm.calls import Needs
from samp._engines.vllm.programs import LIMITS, SETTINGS, Staged, Tables, views_of


class Settings:
    def __init__(self, sampler: Any, user_samplers: Any) -> None:
        self._sampler = sampler
        slots = sampler.req_states.max_num_reqs
        self._rows = np.zeros(slots, SETTINGS)
        self._needs = np.zeros(slots, np.uint8)
        self._words = self._rows.view(np.int32).reshape(slots, -1)
        # It has a buffer for each step that can be in flight.
        self._pool = UvaBufferPool(self._words.shape, torch.int32)
        self._limits = np.zeros((slots, len(LIMITS)), np.int32)
        self._limits_pool = UvaBufferPool(self._limits.shape, torch.int32)

        words = torch.zeros(self._words.shape, dtype=torch.int32, device=sampler.req_states.device)
        lists, penalties, bad_words = sampler.logits_processors[:3]
        self.tables = Tables(
            *views_of(words),
            output_counts=penalties.output_bin_counts,
            prompt_bits=penalties.prompt_bin_mask,
            allowed_ids=lists.allowed_token_ids.gpu,
            bias_ids=lists.logit_bias_token_ids.gpu,
            biases=lists.logit_bias.gpu,
            stop_ids=lists.stop_token_ids.gpu,
            chosen_ids=sampler.logprob_token_ids_state.token_ids.gpu,
            all_tokens=sampler.req_states.all_token_ids.gpu,
            limits=words.new_zeros(self._limits.shape),
            bad_ids=bad_words.bad_word_token_ids.gpu,
            bad_offsets=bad_words.bad_word_offsets.gpu,
        )
        if (budgets := sampler.thinking_budget_state).enabled:
            self.tables = self.tables._replace(
                last_start=budgets.cached_last_start,
                last_end=budgets.cached_last_end,
                start_marker=budgets.reasoning_start_token_ids[None],
                end_marker=budgets.natural_reasoning_end_token_ids[None],
                forced_marker=budgets.reasoning_end_token_ids[None],
            )
        if user_samplers is not None:
            numbers, sets = user_samplers.table.tensors
            self.tables = self.tables._replace(sampler_numbers=numbers, token_sets=sets)

    def read(self, slot: int) -> None:
        """Takes what vLLM has noted of a new request."""
        sampler, row = self._sampler, self._rows[slot]
        states, chosen = sampler.sampling_states, sampler.logprob_token_ids_state
        lists, penalties, bad_words = sampler.logits_processors[:3]
        sources = {
            "seed": states.seeds,
            "temperature": states.temperature,
            "top_k": states.top_k,
            "top_p": states.top_p,
            "min_p": states.min_p,
            "repetition": penalties.repetition_penalty,
            "frequency": penalties.frequency_penalty,
            "presence": penalties.presence_penalty,
            "allowed_count": lists.num_allowed_token_ids,
            "bias_count": lists.num_logit_bias,
            "stop_count": lists.num_stop_token_ids,
            "min_length": lists.min_lens,
            "chosen_count": chosen.num_token_ids,
            "prefill_length": sampler.req_states.prefill_len,
        }
        for name, table in sources.items():
            row[name] = table.np[slot]
        budgets = sampler.thinking_budget_state
        has_budget = budgets.enabled and budgets.use_thinking_budget[slot]
        budget = min(budgets.thinking_token_budget.np[slot], 2**30) if has_budget else -1
        bad_count = bad_words.num_bad_words.np[slot]
        self._limits[slot] = (
            bad_count,
            bad_count and sampler.req_states.prompt_len.np[slot],
            budget + 1,
        )
        staged = {
            Staged.MAY_STOP_EARLY: lists.restore_when_all_masked.np[slot],
            Staged.MAY_FORCE: has_budget,
        }
        row["staged"] = sum(bit for bit, is_set in staged.items() if is_set)
        if row["top_k"] == states.vocab_size:
            row["top_k"] = 0

        asks = {
            Needs.FILTERS: states.masks_logits(slot),
            Needs.PENALTIES: penalties.use_penalty[slot],
            Needs.LISTS: lists.use_logit_bias[slot],
            Needs.LOGPROBS: states.num_logprobs[slot] >= 0 or row["chosen_count"],
            Needs.STAGES: staged[Staged.MAY_STOP_EARLY],
            Needs.LIMITS: bad_count or has_budget,
            Needs.CHOSEN_IDS: row["chosen_count"],
        }
        self._needs[slot] = sum(bit for bit, is_asked in asks.items() if is_asked)

    def add_need(self, slot: int, need: int) -> None:
        self._needs[slot] |= need

    def upload(self) -> None:
        self._pool.copy_to_gpu(self._words, out=self.tables.integers)
        # No step reads them otherwise, unless it has users' samplers.
        if self.tables.sampler_numbers is not None or self._limits.any():
            self._limits_pool.copy_to_gpu(self._limits, out=self.tables.limits)

    def find_markers(self, batch: Any) -> None:
        """Has vLLM bring `last_start` and `last_end` up to date, which reads no logits."""
        budgets, tables = self._sampler.thinking_budget_state, self.tables
        if not budgets.enabled or not budgets.use_thinking_budget[batch.idx_mapping_np].any():
            return
        start, end = tables.start_marker.shape[1], tables.end_marker.shape[1]
        thinking_budget._update_committed_marker_cache_kernel[(len(batch.idx_mapping),)](
            *(batch.idx_mapping, budgets.thinking_token_budget.gpu),
            *(tables.all_tokens, tables.all_tokens.stride(0), budgets.req_states.total_len.gpu),
            *(tables.last_start, tables.last_end, budgets.cached_scan_pos),
            *(tables.start_marker, tables.end_marker),
            START_LEN=start,
            NATURAL_END_LEN=end,
            MAX_LEN=max(start, end),
            BLOCK=thinking_budget._COLD_SCAN_BLOCK,
        )

    # Every step asks these. On a few slots, NumPy's reductions take several times as long.

    def needs(self, slots: Any) -> int:
        combined = 0
        for each in set(self._needs.take(slots).tobytes()):
            combined |= each
        return combined

    def which_need(self, slots: Any, need: int) -> Any:
        return (self._needs.take(slots) & need) != 0

    def most_logprobs(self, slots: Any) -> int:
        """Where some slot needs LOGPROBS, and none CHOSEN_IDS."""
        counts = self._sampler.sampling_states.num_logprobs.take(slots)
        return int(counts.item(counts.argmax()))
