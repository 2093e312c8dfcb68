"""Runs Transformers' own loop as a greedy search, in which samp has already chosen each token.

The loop keeps its caches, compilation, streamers and outputs that way.
"""

import copy
from typing import Any

import torch
from transformers import LogitNormalization, StoppingCriteriaList

from samp.transformers import _programs, _stages


class _Chosen:
    """Stands for the processed scores, of which the loop only asks the argmax."""

    def __init__(self, tokens: Any) -> None:
        self.tokens = tokens

    @classmethod
    def __torch_function__(cls, function: Any, _: Any, arguments: Any, keywords: Any = None) -> Any:
        return arguments[0].tokens if function is torch.argmax else NotImplemented


class _Chooser:
    """Stands for the list of processors."""

    def __init__(self, processors: list[Any], do_sample: bool, keeps_scores: bool) -> None:
        # It changes no choice, and Transformers puts it last.
        self._normalizes = bool(processors) and type(processors[-1]) is LogitNormalization
        self._stages, self._last = _stages.split(
            processors[:-1] if self._normalizes else processors
        )
        self._do_sample = do_sample
        self._seeds: Any = None
        self.valid: Any = None
        self.scores: tuple[Any, ...] | None = () if keeps_scores else None

    def __call__(self, history: Any, scores: Any) -> _Chosen:
        if scores.is_cuda:
            _stages.warm_up(scores.shape[1], scores.device)
        for stage in self._stages:
            scores = stage(history, scores)
        scores = _stages.plain(scores)
        if self.scores is not None:
            processed = self._last(history, scores)
            self.scores += (processed.log_softmax(-1) if self._normalizes else processed,)
        edits, filters = self._last.edits(history, scores), self._last.filters
        if not self._do_sample:
            return _Chosen(_programs.best(scores, *edits))
        if self._seeds is None:
            self._seeds = scores.new_empty(len(scores), dtype=torch.int64).random_()
            self.valid = torch.ones_like(self._seeds, dtype=torch.bool)
        in_turn = filters.top_p < 1 and filters.min_p > 0
        tokens, self.valid = _programs.draw(
            scores, self._seeds, history.shape[1], self.valid, *edits, *filters, in_turn=in_turn
        )
        return _Chosen(tokens)


class _Criteria(StoppingCriteriaList):  # type: ignore[misc]
    """Gives the criteria the scores, which the loop does not have."""

    def __init__(self, criteria: Any, chooser: _Chooser) -> None:
        super().__init__(criteria)
        self._criteria, self._chooser = criteria, chooser

    def __call__(self, input_ids: Any, scores: Any, **keywords: Any) -> Any:
        return self._criteria(input_ids, self._chooser.scores, **keywords)


def run(
    model: Any, input_ids: Any, processors: Any, criteria: Any, config: Any, **rest: Any
) -> Any:
    keeps_scores = bool(config.return_dict_in_generate and config.output_scores)
    chooser = _Chooser(list(processors), bool(config.do_sample), keeps_scores)
    greedy = copy.copy(config)
    greedy.do_sample = greedy.output_scores = False
    result = model._sample(
        input_ids,
        logits_processor=chooser,
        stopping_criteria=_Criteria(criteria, chooser),
        generation_config=greedy,
        **rest,
    )
    # Only now, so that no step waits for it.
    if chooser.valid is not None and not chooser.valid.all():
        rows = (~chooser.valid).nonzero().view(-1).tolist()
        raise RuntimeError(f"cannot sample sequences {rows}: their scores had a NaN, or only -inf")
    if chooser.scores is None:
        return result
    # The loop may have run one step ahead, and taken it back.
    steps = result.sequences.shape[1] - input_ids.shape[1]
    return type(result)(**result, scores=chooser.scores[:steps])
