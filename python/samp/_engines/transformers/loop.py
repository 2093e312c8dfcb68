"""Runs Transformers' own loop as a greedy search, in which samp has already chosen each token.

The loop keeps its caches, compilation, streamers and outputs that way.
"""

import copy
from typing import Any

import torch
from transformers import LogitNormalization, LogitsProcessorList, StoppingCriteriaList

from samp import _engines
from samp._engines.transformers import admission, calls, programs, start_up
from samp._engines.transformers.steps import Step
from samp._engines.transformers.validity import CheckedStreamer, Validity


class _Chosen:
    """Stands for the processed scores, of which the loop only asks the argmax."""

    def __init__(self, tokens: Any) -> None:
        self.tokens = tokens

    @classmethod
    def __torch_function__(cls, function: Any, _: Any, arguments: Any, keywords: Any = None) -> Any:
        return arguments[0].tokens if function is torch.argmax else NotImplemented


class _Chooser:
    """Stands for the list of processors."""

    def __init__(
        self, processors: Any, validity: Validity, *, do_sample: bool, keeps_scores: bool
    ) -> None:
        self._processors, self._validity, self._do_sample = processors, validity, do_sample
        self._seeds: Any = None
        self.scores: tuple[Any, ...] | None = () if keeps_scores else None

    def __call__(self, history: Any, scores: Any) -> _Chosen:
        processors = list(self._processors)
        # It changes no choice, and Transformers puts it last.
        normalizes = bool(processors) and type(processors[-1]) is LogitNormalization
        chain = _Chain(history, scores)
        for each in processors[:-1] if normalizes else processors:
            chain.add(each)
        if self.scores is not None:
            processed = chain.processed()
            self.scores += (processed.log_softmax(-1) if normalizes else processed,)
        return _Chosen(self._choose(chain, history.shape[1]))

    def _choose(self, chain: "_Chain", position: int) -> Any:
        program = programs.draw if self._do_sample else programs.best
        if not chain.can_run(program):
            scores = chain.processed_without_samp()
            return scores.softmax(-1).multinomial(1)[:, 0] if self._do_sample else scores.argmax(-1)
        if self._do_sample and self._seeds is None:
            self._seeds = chain.scores.new_empty(len(chain.scores), dtype=torch.int64).random_()
        tokens, valid = chain.run(program, *((self._seeds, position) if self._do_sample else ()))
        self._validity.note_valid(valid)
        return tokens


class _Chain:
    """One step's scores, and the processors that wait to be fused into the next launch."""

    def __init__(self, history: Any, scores: Any) -> None:
        self._history = history
        self._restart(scores)

    def add(self, processor: Any) -> None:
        if step := admission.step_of(processor, self._history, self.scores):
            self._waiting.append(processor)
            self._steps.append(step)
        else:
            self._restart(LogitsProcessorList([processor])(self._history, self.processed()))

    def processed(self) -> Any:
        """The scores after all processors so far."""
        if self._steps and self.can_run(programs.process):
            return self.run(programs.process)
        return self.processed_without_samp()

    def processed_without_samp(self) -> Any:
        """Those that wait may run twice, since they keep no state and leave their input."""
        return self._waiting(self._history, self.scores)

    def can_run(self, program: Any) -> bool:
        # Only here is the width of the scores known, which is too late to hand back the call.
        if cause := start_up.why_not_kernels(program, self._steps, self.scores):
            part = "some processors" if program is programs.process else "sampling"
            _engines.leave("Transformers", part, cause)
        return not cause

    def run(self, program: Any, *arguments: Any) -> Any:
        return calls.call(program, self._steps, self.scores, *arguments)()

    def _restart(self, scores: Any) -> None:
        # A processor may leave other types or strides, which would take other kernels.
        self.scores = scores.float().contiguous()
        self._waiting = LogitsProcessorList()
        self._steps: list[Step] = []


class _Criteria(StoppingCriteriaList):  # type: ignore[misc]
    """Gives the criteria the scores, which the loop does not have."""

    def __init__(self, criteria: Any, chooser: _Chooser, validity: Validity) -> None:
        super().__init__(criteria)
        self._criteria, self._chooser, self._validity = criteria, chooser, validity
        # Transformers' own show the tokens to nobody.
        own = StoppingCriteriaList.__module__
        self._shows_tokens = any(type(each).__module__ != own for each in criteria)

    def __call__(self, input_ids: Any, scores: Any, **keywords: Any) -> Any:
        if self._shows_tokens:
            self._validity.check()
        stopped = self._criteria(input_ids, self._chooser.scores, **keywords)
        self._validity.note_stopped(stopped)
        return stopped


def run(
    model: Any, input_ids: Any, processors: Any, criteria: Any, config: Any, **rest: Any
) -> Any:
    validity = Validity(
        streams="streamer" in rest, pads=any(hasattr(each, "eos_token_id") for each in criteria)
    )
    if "streamer" in rest:
        rest["streamer"] = CheckedStreamer(rest["streamer"], validity)
    chooser = _Chooser(
        processors,
        validity,
        do_sample=bool(config.do_sample),
        keeps_scores=bool(config.return_dict_in_generate and config.output_scores),
    )
    greedy = copy.copy(config)
    greedy.do_sample = greedy.output_scores = False
    result = model._sample(
        input_ids,
        logits_processor=chooser,
        stopping_criteria=_Criteria(criteria, chooser, validity),
        generation_config=greedy,
        **rest,
    )
    # The loop may have run one step ahead, and taken it back.
    steps = getattr(result, "sequences", result).shape[1] - input_ids.shape[1]
    validity.check(steps)
    if chooser.scores is None:
        return result
    return type(result)(**result, scores=chooser.scores[:steps])
