"""DRY and top-n-sigma of examples/samplers.py as an ordinary vLLM logits processor, without samp.

It takes the arguments that the plugin takes for them, but has one set of breakers for all requests.
"""

import os
import runpy
from typing import Any

import numpy as np
import torch
from vllm.utils.torch_utils import async_tensor_h2d
from vllm.v1.worker.gpu.sample.logits_processor.interface import LogitsProcessor

from server.traffic import BREAKERS, SAMPLERS_FILE

_EXAMPLES = runpy.run_path(str(SAMPLERS_FILE))
# With the values that turn them off.
_NUMBERS = {"dry.multiplier": 0, "dry.base": 1, "dry.allowed": 0, "top_n_sigma.n": 0}


class Ordinary(LogitsProcessor):  # type: ignore[misc]
    def __init__(self, vllm_config: Any, req_states: Any) -> None:
        self._states, self._device = req_states, req_states.device
        self._asked = np.zeros((req_states.max_num_reqs, len(_NUMBERS)), np.float32)
        self._asked[:] = [*_NUMBERS.values()]
        self.apply_staged_writes()
        window = int(os.environ.get("SAMP_SAMPLER_HISTORY", "1024"))
        self._back = torch.arange(window, device=self._device).flip(0)
        self._breakers = torch.zeros(req_states.vocab_size, dtype=torch.bool, device=self._device)
        self._breakers[BREAKERS] = True

    def add_request(self, req_idx: int, sampling_params: Any) -> bool:
        given = sampling_params.extra_args or {}
        self._asked[req_idx] = [given.get(name, off) for name, off in _NUMBERS.items()]
        return bool(given)

    def apply_staged_writes(self) -> None:
        rows = self._asked.tolist()
        self._numbers = async_tensor_h2d(rows, dtype=torch.float32, device=self._device)

    def apply(self, logits: Any, ctx: Any) -> Any:
        has_dry, *_, has_sigma = self._asked[ctx.idx_mapping_np].any(0)
        *numbers, n = self._numbers[ctx.expanded_idx_mapping].split(1, 1)
        if has_dry:
            logits = _EXAMPLES["dry"](logits, self._history(ctx), self._breakers, *numbers)
        return _EXAMPLES["top_n_sigma"](logits, n) if has_sigma else logits

    def _history(self, ctx: Any) -> Any:
        slot, place = ctx.expanded_idx_mapping[:, None], ctx.pos[:, None] - self._back
        tokens = self._states.all_token_ids.gpu[slot, place.clamp(min=0)]
        if len(ctx.pos) > len(ctx.idx_mapping):
            row = torch.arange(len(ctx.pos), device=self._device)[:, None] - self._back
            is_draft = self._back < ctx.expanded_local_pos[:, None]
            tokens = torch.where(is_draft, ctx.input_ids[row.clamp(min=0)], tokens)
        return tokens.long().masked_fill(place < 0, -1)
