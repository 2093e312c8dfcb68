"""Which of Transformers' processors are traced, and how one trace serves every length of text.

Only these exact classes count, since any other may have effects that a trace would not repeat.
"""

import functools
import math
import numbers
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from transformers.generation import logits_process

from samp._engines.transformers import stand_ins, steps
from samp._engines.transformers.steps import Constant, Number, PerRow, Step

Settings = dict[str, Any]

_SMALL_K = 64
# The smallest table of words. It has room for most lists, so that they share a kernel.
_WORD_COUNT, _PREFIX_LENGTH = 256, 8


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
    small = {"setting": Number(min(k, _SMALL_K, cols)), "most": min(_SMALL_K, cols)}
    large = {"setting": Number(min(k, cols)), "most": None}
    now, other = (small, large) if k <= _SMALL_K else (large, small)
    return {"kind": stand_ins.TopK, **now, "other": other} if _is_usual(each) and k > 0 else {}


def _top_p(each: Any, ids: Any, scores: Any) -> Settings:
    return {"kind": stand_ins.TopP, "setting": float(each.top_p)} if _is_usual(each) else {}


def _min_p(each: Any, ids: Any, scores: Any) -> Settings:
    return {"kind": stand_ins.MinP, "setting": float(each.min_p)} if _is_usual(each) else {}


def _temperature(each: Any, ids: Any, scores: Any) -> Settings:
    """An int, as a schedule may set it, would be static."""
    is_number = isinstance(each.temperature, numbers.Real)
    return {"temperature": float(each.temperature)} if is_number else {}


def _rounded_up(count: int, size: int) -> int:
    """Each size is a kernel, so they are far apart."""
    return size if count <= size else _rounded_up(count, 4 * size)


def _latest(ids: Any, width: int) -> PerRow:
    """A shorter text is padded in front, with an id that matches nothing."""
    missing = width - ids.shape[1]
    ids = torch.nn.functional.pad(ids, (missing, 0), value=-1) if missing > 0 else ids[:, -width:]
    return PerRow(ids, width)


def _n_grams(each: Any, ids: Any, scores: Any) -> Settings:
    """PyTorch finds the repeats among the ids, since a kernel that did would serve one length."""
    size, banned = each.ngram_size, ids
    count = max(ids.shape[1] - size + 1, 0)
    if count:
        windows = ids.unfold(1, size, 1)
        banned = windows[..., -1].where((windows[..., :-1] == ids[:, None, count:]).all(-1), -1)
    listed = PerRow(banned.long().contiguous())
    return {"kind": stand_ins.Ban, "input_ids": listed, "count": Number(count)}


def _for_each_row(tokens: Any, scores: Any) -> PerRow:
    if not torch.is_tensor(tokens):
        listed = tokens if isinstance(tokens, (list, tuple)) else [tokens]
        tokens = _on_device(tuple(map(int, listed)), scores.shape[1], scores.device)
    return PerRow(
        tokens.to(scores.device, torch.int64).flatten().contiguous().expand(len(scores), -1)
    )


@functools.lru_cache(64)
def _on_device(tokens: tuple[int, ...], cols: int, device: Any) -> Any:
    """A copy at each step would wait for the GPU."""
    if not all(0 <= each < cols for each in tokens):
        raise ValueError("one of its tokens is outside the vocabulary")
    return torch.tensor(tokens, dtype=torch.int64, device=device)


def _bans(name: str, acts: Callable[[Any, int], Any]) -> Callable[..., Settings]:
    """For one that forbids the tokens in an attribute, at some lengths of the text."""

    def settings(each: Any, ids: Any, scores: Any) -> Settings:
        listed = _for_each_row(getattr(each, name), scores)
        count = listed.tensor.shape[1] if acts(each, ids.shape[1]) else 0
        return {"kind": stand_ins.Ban, "input_ids": listed, "count": Number(count)}

    return settings


def _forces(name: str, acts: Callable[[Any, int], Any]) -> Callable[..., Settings]:
    return lambda each, ids, scores: {
        "kind": stand_ins.Force,
        "input_ids": _for_each_row(getattr(each, name), scores),
        "acts": Number(bool(acts(each, ids.shape[1]))),
    }


def _words(each: Any, ids: Any, scores: Any) -> Settings:
    if not each.prepared_bias_variables:
        each._prepare_bias_variables(scores)
    tensors = [part for group in each.multi_token_biases for part in group]
    versions = [0 if part.is_inference() else part._version for part in tensors]
    table = _table_of_words(tuple(tensors), tuple(versions), scores.device)
    settings = {"of_tokens": each.length_1_bias, "input_ids": _latest(ids, len(table["prefixes"]))}
    return {"kind": stand_ins.Words, **settings, **table}


@functools.lru_cache(16)
def _table_of_words(tensors: tuple[Any, ...], _versions: tuple[int, ...], device: Any) -> Settings:
    """Transformers has prefixes, last tokens and biases for the words of each length in turn."""
    width = _rounded_up(max((each.shape[1] for each in tensors[::3]), default=0), _PREFIX_LENGTH)
    count = _rounded_up(sum(map(len, tensors[::3])), _WORD_COUNT)
    prefixes = torch.full((width, count), stand_ins.ANY, device=device)
    last = torch.full((count,), -1, device=device)
    bias, end = torch.zeros(count, dtype=torch.float32, device=device), 0
    for starts, tokens, values in zip(*[tensors[i::3] for i in range(3)], strict=True):
        words = slice(end, end := end + len(tokens))
        prefixes[width - starts.shape[1] :, words] = starts.T
        last[words], bias[words] = tokens, values
    return {"prefixes": prefixes.unbind(), "last": last, "bias": bias}


def _decay(each: Any, ids: Any, scores: Any) -> Settings:
    excess = max(ids.shape[1] - each.regulation_start, 0)
    settings = {"regulation_start": 0, "regulation_factor": float(each.regulation_factor) ** excess}
    return settings | {"input_ids": 1, "acts": Number(bool(excess))}


def _codebooks(each: Any, ids: Any, scores: Any) -> Settings:
    turn = (ids.shape[1] - each.input_start_len + 1) % 2
    return {"input_ids": 1, "input_start_len": turn, "other": {"input_start_len": 1 - turn}}


class Rule(NamedTuple):
    # Takes the processor, the ids and the scores, and gives settings in place of its attributes.
    # With a `kind` among them, they are those of a stand-in. An `other` has changes to them that
    # make a second form, which a later step may need.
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
    "ForcedBOSTokenLogitsProcessor": Rule(
        _forces("bos_token_id", lambda _, n: n == 1), {"bos_token_id": 1}
    ),
    "ForcedEOSTokenLogitsProcessor": Rule(
        _forces("eos_token_id", lambda each, n: n == each.max_length - 1),
        {"max_length": 4, "eos_token_id": [1, 2]},
    ),
    "MinLengthLogitsProcessor": Rule(
        _bans("eos_token_id", lambda each, n: n < each.min_length),
        {"min_length": 3, "eos_token_id": [2]},
    ),
    "MinNewTokensLengthLogitsProcessor": Rule(
        _bans("eos_token_id", lambda each, n: n - each.prompt_length_to_skip < each.min_new_tokens),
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
        _bans("begin_suppress_tokens", lambda each, n: n == each.begin_index),
        {"begin_suppress_tokens": [1, 2], "begin_index": 3},
    ),
    "SuppressTokensLogitsProcessor": Rule(
        _bans("suppress_tokens", lambda *_: True), {"suppress_tokens": [0, 2]}
    ),
    "TemperatureLogitsWarper": Rule(_temperature, {"temperature": 0.5}),
    "TopKLogitsWarper": Rule(_top_k, {"top_k": 2}),
    "TopPLogitsWarper": Rule(_top_p, {"top_p": 0.85}),
}
# They get no ids, so a version that read them would not trace.
_AS_THEY_ARE = (
    *("EpsilonLogitsWarper", "EtaLogitsWarper", "InfNanRemoveLogitsProcessor"),
    *("LogitNormalization", "TopHLogitsWarper", "TypicalLogitsWarper"),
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
    other = settings.pop("other", None)
    if stand_in := settings.pop("kind", None):
        kind = stand_in
    else:
        named = _names_in(kind.__call__)
        settings = {k: each for k, each in vars(processor).items() if k in named} | settings
    step = steps.step(kind, settings, scores.device)
    if other is None:
        return step
    return step._replace(others=lambda: [steps.step(kind, settings | other, scores.device)])


@functools.cache
def _names_in(function: Any) -> frozenset[str]:
    return frozenset(function.__code__.co_names)
