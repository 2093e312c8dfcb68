"""Users' samplers as a logits processor of vLLM's, which the plugin's sampler fuses into its step.

Being one, they have their arguments checked as a request arrives, and they still apply wherever
vLLM's own code samples.
"""

from functools import partial
from typing import Any

import numpy as np
import torch
from vllm.v1.worker.gpu.sample.logits_processor.interface import LogitsProcessor

from samp import _engines
from samp._check.rows import FEW
from samp._engines import samplers
from samp._engines.vllm import calls
from samp._engines.vllm.examples import Example, empty_tables
from samp._engines.vllm.programs import Rows


def _chain() -> samplers.Chain:
    chain = samplers.configured()
    assert chain is not None
    return chain


class UserSamplers(LogitsProcessor):  # type: ignore[misc]
    @classmethod
    def validate_params(cls, sampling_params: Any) -> None:
        _chain().read(sampling_params.extra_args)

    def __init__(self, vllm_config: Any, req_states: Any) -> None:
        self.chain, slots, device = _chain(), req_states.max_num_reqs, req_states.device
        if cause := _engines.why_not_device(device):
            raise RuntimeError(f"{samplers.VARIABLE} cannot be served: {cause}")
        seed = vllm_config.model_config.seed or 0
        self.table = samplers.Table(self.chain, slots, req_states.vocab_size, device, seed)
        self.is_used = np.zeros(slots, bool)
        self._all_tokens = req_states.all_token_ids.gpu
        self._max_drafts = vllm_config.num_speculative_tokens
        self._warm_up(torch.empty((0, req_states.vocab_size), device=device), slots)

    def _warm_up(self, logits: Any, slots: int) -> None:
        """A fault stops the server, since vLLM has no code of its own to leave this to."""
        like = empty_tables(logits)._replace(all_tokens=self._all_tokens)
        example = Example(logits, like, self._max_drafts, FEW, seed=0, chain=self.chain)
        call, name = (
            self._call(example.edited, example.rows, example.tables.for_samplers),
            samplers.VARIABLE,
        )
        if faults := _engines.warm_up({name: call}, {name: max(2, slots * (self._max_drafts + 1))}):
            raise RuntimeError(faults[name])

    def add_request(self, req_idx: int, sampling_params: Any) -> bool:
        try:
            asked = self.chain.read(sampling_params.extra_args)
        except ValueError as error:
            # The engine's core refuses these, unless it lacks the plugin. Raising would stop it.
            _engines.logger.warning("samp serves a request without its samplers: %s", error)
            asked = []
        self.is_used[req_idx] = is_used = self.table.write(req_idx, asked, sampling_params.seed)
        return is_used

    def apply_staged_writes(self) -> None:
        self.table.upload()

    def apply(self, logits: Any, ctx: Any) -> Any:
        if not self.is_used[ctx.idx_mapping_np].any():
            return logits
        index = torch.arange(len(logits), device=logits.device)
        rows = Rows(ctx.expanded_idx_mapping, ctx.expanded_local_pos, index, ctx.pos, ctx.input_ids)
        return self._call(logits, rows, (self._all_tokens, *self.table.tensors))()

    def _call(self, logits: Any, rows: Rows, tables: tuple[Any, ...]) -> partial[Any]:
        return calls.user_samplers(logits, rows, tables, self.chain, self._max_drafts)
