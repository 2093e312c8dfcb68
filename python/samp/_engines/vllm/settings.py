"""Each request's numbers, in one table on the device.

vLLM keeps them in a table each, in the host's memory, where each read by a kernel crosses PCIe.
"""

from typing import Any

import numpy as np
import torch
from vllm.v1.worker.gpu.buffer_utils import UvaBufferPool

from samp._engines.vllm.calls import Needs
from samp._engines.vllm.programs import SETTINGS, Staged, Tables, views_of


class Settings:
    def __init__(self, sampler: Any, user_samplers: Any) -> None:
        self._sampler = sampler
        slots = sampler.req_states.max_num_reqs
        self._rows = np.zeros(slots, SETTINGS)
        self._needs = np.zeros(slots, np.uint8)
        self._words = self._rows.view(np.int32).reshape(slots, -1)
        # It has a buffer for each step that can be in flight.
        self._pool = UvaBufferPool(self._words.shape, torch.int32)

        words = torch.zeros(self._words.shape, dtype=torch.int32, device=sampler.req_states.device)
        lists, penalties = sampler.logits_processors[:2]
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
        )
        if user_samplers is not None:
            numbers, sets = user_samplers.table.tensors
            self.tables = self.tables._replace(sampler_numbers=numbers, token_sets=sets)

    def read(self, slot: int) -> None:
        """Takes what vLLM has noted of a new request."""
        sampler, row = self._sampler, self._rows[slot]
        states, chosen = sampler.sampling_states, sampler.logprob_token_ids_state
        lists, penalties = sampler.logits_processors[:2]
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
        staged = {
            Staged.MAY_STOP_EARLY: lists.restore_when_all_masked.np[slot],
            Staged.MAY_FORCE: budgets.enabled and budgets.use_thinking_budget[slot],
        }
        row["staged"] = sum(bit for bit, is_set in staged.items() if is_set)
        if row["top_k"] == states.vocab_size:
            row["top_k"] = 0

        asks = {
            Needs.FILTERS: states.masks_logits(slot),
            Needs.PENALTIES: penalties.use_penalty[slot],
            Needs.LISTS: lists.use_logit_bias[slot],
            Needs.LOGPROBS: states.num_logprobs[slot] >= 0 or row["chosen_count"],
            Needs.STAGES: row["staged"],
            Needs.CHOSEN_IDS: row["chosen_count"],
        }
        self._needs[slot] = sum(bit for bit, is_asked in asks.items() if is_asked)

    def add_need(self, slot: int, need: int) -> None:
        self._needs[slot] |= need

    def upload(self) -> None:
        self._pool.copy_to_gpu(self._words, out=self.tables.integers)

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
