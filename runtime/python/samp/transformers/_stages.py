"""Splits Transformers' list of processors into runs that fuse, and the processors between them."""

import functools
import math
from collections.abc import Callable, Iterable
from typing import Any

import torch
import transformers
from transformers import LogitsProcessorList

from samp import _engines
from samp.transformers import _programs
from samp.transformers._programs import Edits, Filters

# Each gives the ids that a processor bans when the sequences have this length, or None.
_BANS: dict[type, Callable[[Any, int], Any]] = {
    transformers.MinLengthLogitsProcessor: lambda each, length: (
        each.eos_token_id if length < each.min_length else None
    ),
    transformers.MinNewTokensLengthLogitsProcessor: lambda each, length: (
        each.eos_token_id if length - each.prompt_length_to_skip < each.min_new_tokens else None
    ),
    transformers.SuppressTokensLogitsProcessor: lambda each, length: each.suppress_tokens,
    transformers.SuppressTokensAtBeginLogitsProcessor: lambda each, length: (
        each.begin_suppress_tokens if length == each.begin_index else None
    ),
}
_FILTERS = {
    transformers.TemperatureLogitsWarper: "temperature",
    transformers.TopKLogitsWarper: "top_k",
    transformers.TopPLogitsWarper: "top_p",
    transformers.MinPLogitsWarper: "min_p",
}
_PENALTY = transformers.RepetitionPenaltyLogitsProcessor
_ORDER = ["penalty", "bans", *Filters._fields]


class Run:
    """Neighbouring processors that are in the programs' order. It may be empty."""

    def __init__(self) -> None:
        self.filters = Filters()
        self._last = -1
        self._penalty: Any = None
        self._bans: list[Any] = []
        self._starts: Any = None
        self._masks: dict[tuple[bool, ...], Any] = {}

    def take(self, processor: Any, step: str) -> bool:
        place = _ORDER.index(step)
        if place < self._last or (place == self._last and step != "bans"):
            return False
        self._last = place
        if step == "penalty":
            self._penalty = processor
        elif step == "bans":
            self._bans.append(processor)
        else:
            self.filters = self.filters._replace(**{step: getattr(processor, step)})
        return True

    def __call__(self, history: Any, scores: Any) -> Any:
        scores = plain(scores)
        return _programs.process(scores, *self.edits(history, scores), *self.filters)

    def edits(self, history: Any, scores: Any) -> Edits:
        if self._starts is None:
            ignored = getattr(self._penalty, "prompt_ignore_length", None)
            starts = torch.as_tensor(0 if ignored is None else ignored)
            self._starts = starts.to(scores.device, torch.int64).expand(len(scores)).contiguous()
        length = history.shape[1]
        banned = self._banned(length, scores)
        history = history.long().contiguous()
        if self._penalty is None:
            return Edits(history, self._starts, 0, 1.0, banned)
        return Edits(history, self._starts, length, self._penalty.penalty, banned)

    def _banned(self, length: int, scores: Any) -> Any:
        lists = [_BANS[type(each)](each, length) for each in self._bans]
        active = tuple([each is not None for each in lists])
        if active not in self._masks:
            columns = torch.arange(scores.shape[1], device=scores.device)
            ids = [each.to(columns).view(-1) for each in lists if each is not None]
            self._masks[active] = torch.isin(columns, torch.cat([columns[:0], *ids]))
        return self._masks[active]


def split(processors: Iterable[Any]) -> tuple[list[Any], Run]:
    """Stages that each make new scores, and the run that joins the choice of a token."""
    stages: list[Any] = []
    for processor in processors:
        step = _step_of(processor)
        if step is None:
            name = getattr(processor, "__name__", type(processor).__name__)
            _engines.log_fallback("Transformers", name)
            stages.append(LogitsProcessorList([processor]))
        elif not (stages and isinstance(stages[-1], Run) and stages[-1].take(processor, step)):
            stages.append(Run())
            stages[-1].take(processor, step)
    return (stages[:-1], stages[-1]) if stages and isinstance(stages[-1], Run) else (stages, Run())


def _step_of(processor: Any) -> str | None:
    """A subclass may do anything, so only the exact types count."""
    kind = type(processor)
    if kind in _FILTERS:
        is_usual = getattr(processor, "filter_value", -math.inf) == -math.inf
        return (
            _FILTERS[kind]
            if is_usual and getattr(processor, "min_tokens_to_keep", 1) == 1
            else None
        )
    return "penalty" if kind is _PENALTY else "bans" if kind in _BANS else None


def plain(scores: Any) -> Any:
    """A processor may leave other types or strides, which would take other kernels."""
    return scores.float().contiguous()


@functools.cache
def warm_up(cols: int, device: Any) -> None:
    scores = torch.zeros((2, cols), device=device)
    seeds = torch.zeros(2, dtype=torch.int64, device=device)
    edits = Run().edits(seeds[:, None], scores)
    drawing = scores, seeds, 0, seeds.bool(), *edits, *Filters()
    _engines.warm_up(
        [
            functools.partial(_programs.process, scores, *edits, *Filters()),
            *[functools.partial(_programs.draw, *drawing, in_turn=each) for each in (True, False)],
            functools.partial(_programs.best, scores, *edits),
        ]
    )
