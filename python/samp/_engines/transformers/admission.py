"""Decides at each step whether a processor is fused. If it is not, the log says why, once."""

import collections
import functools
import inspect
import math
from typing import Any

import torch
from transformers.generation import logits_process

from samp import _engines
from samp._check.compare import Expected
from samp._check.trial import Trial
from samp._engines.transformers import calls, processors, programs
from samp._engines.transformers.steps import Form, Step

# Of one class. Each compiles, so a setting that is static must not change without end.
_MOST_FORMS = 8
_USUAL_SETTINGS = {"device", "filter_value", "min_tokens_to_keep"}
_TEXT = [1, 1, 3, 1, 1]
_SCORES = [[2.0, -1.0, 3.0, 2.0, -0.5, 0.5], [1.0, 3.0, -math.inf, -1.0, 2.0, 0.0]]
# For each class and width, why each form that has been seen does not trace, or None.
_forms: dict[tuple[type, int], dict[Form, str | None]] = collections.defaultdict(dict)


def step_of(processor: Any, ids: Any, scores: Any) -> Step | None:
    kind: Any = type(processor)
    cause: str | None = ""
    if kind in processors.RULES and not (cause := _change(kind, kind.__init__, kind.__call__)):
        try:
            step = processors.step_of(processor, ids, scores)
        except (AttributeError, OverflowError, TypeError, ValueError) as error:
            cause = str(error)
        else:
            if not (cause := _why_not_form(kind, step, scores)):
                return step
    _engines.log_fallback("Transformers", getattr(processor, "__name__", kind.__name__), cause)
    return None


def _why_not_form(kind: type, step: Step, scores: Any) -> str | None:
    seen = _forms[kind, scores.shape[1]]
    if step.form not in seen:
        if len(seen) >= _MOST_FORMS:
            return f"it has been compiled for {_MOST_FORMS} other settings"
        for each in step, *step.others():
            try:
                Trial.of(calls.call(programs.process, [each], scores))
                seen[each.form] = None
            except Exception as error:
                seen[each.form] = f"it does not trace ({error})"
    return seen[step.form]


@functools.cache
def _change(kind: Any, _init: Any, call: Any) -> str | None:
    """The methods are in the cache's key, since libraries patch them."""
    if getattr(call, "__globals__", None) is not vars(logits_process):
        return "it has been patched"
    if (rule := processors.RULES[kind]) is None:
        return None
    if new := inspect.signature(kind).parameters.keys() - {*rule.example, *_USUAL_SETTINGS}:
        return f"its setting {min(new)} is new"
    try:
        with torch.device("cpu"):
            processor = kind(**rule.example)
            text, scores = torch.tensor([_TEXT] * 2), torch.tensor(_SCORES, dtype=torch.float32)
            if all(_agrees(processor, text[:, : n + 1], scores) for n in range(len(_TEXT))):
                return None
    except Exception as error:
        return f"this version of it is not supported ({error})"
    return "this version of it is not supported"


def _agrees(processor: Any, ids: Any, scores: Any) -> bool:
    """Whether its own result is one that its program could give. Nothing is compiled."""
    step = processors.step_of(processor, ids, scores)
    trial = Trial.of(calls.call(programs.process, [step], scores))
    expected = Expected(trial.program, trial.inputs, trial.rows)
    return expected.fault_in([processor(ids, scores.clone())]) is None
