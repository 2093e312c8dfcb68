"""Which of Transformers' processors are traced, and how one trace serves every length of text.

Only these exact classes count, since any other may have effects that a trace would not repeat.
"""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from transformers.generation import logits_process

from samp._engines.transformers import stand_ins, steps
from samp._engines.transformers.steps import Constant, Number, PerRow, Step

Settings = dict[str, Any]

_SMALL_K = 64


def _penalty(each: Any, ids: Any, scores: Any) -> Settings:
    start = each.prompt_ignore_length
    if torch.is_tensor(start):
        start = PerRow(start.to(scores.device, torch.int64).expand(len(ids)).contiguous())
    else:
        start = Number(start or 0)
    history, length = PerRow(ids.long().contiguous()), Number(ids.shape[1])
    settings = {"penalty": float(each.penalty), "start": start, "length": length}
    return {"kind": stand_ins.Penalty, "input_ids": history, **settings}


def _is_usual(each: Any) -> bool:
    return bool(each.filter_value == -math.inf and getattr(each, "min_tokens_to_keep", 1) == 1)


def _top_k(each: Any, ids: Any, scores: Any) -> Settings:
    k, cols = int(each.top_k), scores.shape[1]
    most = min(_SMALL_K, cols) if k <= _SMALL_K else None
    settings = {"kind": stand_ins.TopK, "setting": Number(min(k, cols)), "most": most}
    return settings if _is_usual(each) and k > 0 else {}


def _top_p(each: Any, ids: Any, scores: Any) -> Settings:
    settings = {"kind": stand_ins.TopP, "setting": float(each.top_p), "is_on": bool(each.top_p < 1)}
    return settings if _is_usual(each) else {}


def _min_p(each: Any, ids: Any, scores: Any) -> Settings:
    settings = {"kind": stand_ins.MinP, "setting": float(each.min_p), "is_on": bool(each.min_p > 0)}
    return settings if _is_usual(each) else {}


def _rounded_up(count: int, size: int) -> int:
    """Each size is a kernel, so they are far apart."""
    return size if count <= size else _rounded_up(count, 4 * size)


def _latest(ids: Any, width: int) -> PerRow:
    """A shorter text is padded in front, with an id that matches nothing."""
    missing = width - ids.shape[1]
    ids = torch.nn.functional.pad(ids, (missing, 0), value=-1) if missing > 0 else ids[:, -width:]
    return PerRow(ids, width)


def _n_grams(each: Any, ids: Any, scores: Any) -> Settings:
    return {"input_ids": _latest(ids, _rounded_up(ids.shape[1], 1024))}


def _words(each: Any, ids: Any, scores: Any) -> Settings:
    if not each.prepared_bias_variables:
        each._prepare_bias_variables(scores)
    if not each.multi_token_biases:
        return {}
    tensors = [part for group in each.multi_token_biases for part in group]
    versions = [0 if part.is_inference() else part._version for part in tensors]
    table = _table_of_words(tuple(tensors), tuple(versions))
    settings = {"of_tokens": each.length_1_bias, "input_ids": _latest(ids, len(table["prefixes"]))}
    return {"kind": stand_ins.Words, **settings, **table}


@functools.lru_cache(16)
def _table_of_words(tensors: tuple[Any, ...], _versions: tuple[int, ...]) -> Settings:
    """Transformers has prefixes, last tokens and biases for the words of each length in turn."""
    pad, count = torch.nn.functional.pad, sum(map(len, tensors[::3]))
    width = _rounded_up(max(each.shape[1] for each in tensors[::3]), 4)
    spare = 0, _rounded_up(count, 16) - count
    prefixes = [pad(each, (width - each.shape[1], 0), value=stand_ins.ANY) for each in tensors[::3]]
    return {
        "prefixes": pad(torch.cat(prefixes).T, spare).contiguous().unbind(),
        "last": pad(torch.cat(tensors[1::3]), spare),
        "bias": pad(torch.cat(tensors[2::3]), spare),
    }


def _decay(each: Any, ids: Any, scores: Any) -> Settings:
    excess = max(ids.shape[1] - each.regulation_start, 0)
    settings = {"regulation_start": 0, "regulation_factor": float(each.regulation_factor) ** excess}
    return settings | {"input_ids": 1, "acts": Number(bool(excess))}


def _codebooks(each: Any, ids: Any, scores: Any) -> Settings:
    return {"input_ids": 1, "input_start_len": (ids.shape[1] - each.input_start_len + 1) % 2}


def _when(acts: Callable[[Any, int], Any], **settings: Any) -> Callable[..., Settings]:
    """For one that acts at some lengths. With the `settings`, it does so on a text of one token."""
    return lambda each, ids, _: (
        settings | {"input_ids": 1, "acts": Number(bool(acts(each, ids.shape[1])))}
    )


class Rule(NamedTuple):
    # Takes the processor, the ids and the scores, and gives settings in place of its attributes.
    # With a `kind` among them, they are those of a stand-in.
    settings: Callable[..., Settings]
    # Its constructor's arguments, for a test of this rule on short texts of the ids below 5.
    example: Settings


_WORDS = [[4], [1, 2], [1, 1, 3]]
_RULES = {
    "AlternatingCodebooksLogitsProcessor": Rule(
        _codebooks, {"input_start_len": 1, "semantic_vocab_size": 2, "codebook_size": 2}
    ),
    "BarkEosPrioritizerLogitsProcessor": Rule(
        lambda each, *_: {"min_eos_p": Constant(each.min_eos_p)},
        {"eos_token_id": [2], "min_eos_p": 0.1},
    ),
    "ExponentialDecayLengthPenalty": Rule(
        _decay,
        {
            "exponential_decay_length_penalty": (1, 1.5),
            "eos_token_id": [1, 2],
            "input_ids_seq_length": 1,
        },
    ),
    "ForcedBOSTokenLogitsProcessor": Rule(_when(lambda _, n: n == 1), {"bos_token_id": 1}),
    "ForcedEOSTokenLogitsProcessor": Rule(
        _when(lambda each, n: n == each.max_length - 1, max_length=2),
        {"max_length": 4, "eos_token_id": [1, 2]},
    ),
    "MinLengthLogitsProcessor": Rule(
        _when(lambda each, n: n < each.min_length, min_length=2),
        {"min_length": 3, "eos_token_id": [2]},
    ),
    "MinNewTokensLengthLogitsProcessor": Rule(
        _when(
            lambda each, n: n - each.prompt_length_to_skip < each.min_new_tokens,
            prompt_length_to_skip=0,
            min_new_tokens=2,
        ),
        {"prompt_length_to_skip": 1, "min_new_tokens": 2, "eos_token_id": [0, 2]},
    ),
    "MinPLogitsWarper": Rule(_min_p, {"min_p": 0.05}),
    "NoBadWordsLogitsProcessor": Rule(_words, {"bad_words_ids": _WORDS, "eos_token_id": 0}),
    "NoRepeatNGramLogitsProcessor": Rule(_n_grams, {"ngram_size": 2}),
    "RepetitionPenaltyLogitsProcessor": Rule(_penalty, {"penalty": 2.0, "prompt_ignore_length": 2}),
    "SequenceBiasLogitsProcessor": Rule(
        _words, {"sequence_bias": [[each, 1.5] for each in _WORDS]}
    ),
    "SuppressTokensAtBeginLogitsProcessor": Rule(
        _when(lambda each, n: n == each.begin_index, begin_index=1),
        {"begin_suppress_tokens": [1, 2], "begin_index": 3},
    ),
    "TopKLogitsWarper": Rule(_top_k, {"top_k": 2}),
    "TopPLogitsWarper": Rule(_top_p, {"top_p": 0.85}),
}
# They get no ids, so a version that read them would not trace.
_AS_THEY_ARE = (
    *("EpsilonLogitsWarper", "EtaLogitsWarper", "InfNanRemoveLogitsProcessor"),
    *("LogitNormalization", "SuppressTokensLogitsProcessor"),
    *("TemperatureLogitsWarper", "TopHLogitsWarper", "TypicalLogitsWarper"),
)
RULES: dict[type, Rule | None] = {
    getattr(logits_process, name): _RULES.get(name)
    for name in (*_RULES, *_AS_THEY_ARE)
    if hasattr(logits_process, name)
}


def step_of(processor: Any, ids: Any, scores: Any) -> Step:
    """For a class in RULES, with its attributes as they are now."""
    kind, rule = type(processor), RULES[type(processor)]
    settings = rule.settings(processor, ids, scores) if rule else {}
    if stand_in := settings.pop("kind", None):
        return steps.step(stand_in, settings, scores.device)
    named = _names_in(kind.__call__)
    attributes = {name: each for name, each in vars(processor).items() if name in named}
    return steps.step(kind, attributes | settings, scores.device)


@functools.cache
def _names_in(function: Any) -> frozenset[str]:
    return frozenset(function.__code__.co_names)
