"""A step's logits before the temperature, for the audit, with no kernel of samp's."""

from typing import Any

import torch

from server.ordinary import Ordinary

_NAMES = {"BadWordsState": "bad words", "UserSamplers": "samplers"}


class Edits:
    """vLLM's own kernels, with PyTorch's code in the place of users' samplers."""

    def __init__(self, sampler: Any) -> None:
        self._budgets = sampler.thinking_budget_state
        self._processors = [(_NAMES.get(type(p).__name__), p) for p in sampler.logits_processors]
        self._ordinary = Ordinary(None, sampler.req_states)

    def add_request(self, slot: int, params: Any) -> None:
        self._ordinary.add_request(slot, params)

    def __call__(self, logits: Any, context: Any) -> tuple[Any, dict[str, Any]]:
        """An f32 copy, and for each rare edit the rows whose best token it changed."""
        edited, changed = logits.to(torch.float32, copy=True), {}
        for name, processor in self._processors:
            best = name and edited.argmax(1)
            if name == "samplers":
                self._ordinary.apply_staged_writes()
                processor = self._ordinary
            edited = processor.apply(edited, context)
            if name:
                changed[name] = edited.argmax(1) != best
        best = edited.argmax(1)
        self._budgets.apply(edited, context)
        return edited, changed | {"budgets": edited.argmax(1) != best}
