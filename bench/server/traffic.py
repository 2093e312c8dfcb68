"""Seeded requests. Settings are the keywords of vLLM's SamplingParams."""

import itertools
import random
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from server.models import COMMON_TOKENS

Settings = dict[str, Any]

SAMPLERS_FILE = Path(__file__).resolve().parents[2] / "examples" / "samplers.py"
# A value for SAMP_SAMPLERS, and a request's extra arguments for each of those.
SAMPLERS = f"{SAMPLERS_FILE}:dry,{SAMPLERS_FILE}:top_n_sigma"
BREAKERS = [3, 25, 198]
DRY = {"dry.multiplier": 0.8, "dry.base": 1.75, "dry.allowed": 2, "dry.breakers": BREAKERS}
TOP_N_SIGMA = {"top_n_sigma.n": 1.0}
START_THINKING, END_THINKING = [7], [9, 11]
# A request that may draw only these often meets its bad words and the markers, and repeats itself.
_FEW_TOKENS = list(range(3, 13))


class Request(NamedTuple):
    prompt: list[int]
    settings: Settings


class Dice(random.Random):
    def __init__(self, vocab_size: int) -> None:
        super().__init__(0)
        self.vocab_size = vocab_size

    def tokens(self, count: int) -> list[int]:
        """Half are common ones, so that what a setting does to them shows in the draws."""
        ends = self.choices([min(COMMON_TOKENS, self.vocab_size), self.vocab_size], k=count)
        return [self.randrange(end) for end in ends]

    def distinct(self, *counts: int) -> list[int]:
        return list(dict.fromkeys(self.tokens(self.choice(counts))))


def _few_tokens_and_bad_words(dice: Dice) -> Settings:
    words = [dice.choices(_FEW_TOKENS, k=length) for length in (1, 2, 2, 2, 3, 3, 3, 3)]
    return {"allowed_token_ids": _FEW_TOKENS, "_bad_words_token_ids": words, "min_tokens": 0}


def _own_samplers(dice: Dice) -> Settings:
    dry = DRY | {"dry.multiplier": dice.uniform(0.5, 6), "dry.allowed": dice.randint(0, 2)}
    sigma = {"top_n_sigma.n": dice.uniform(0.3, 2)}
    return {"extra_args": dice.choice([dry, sigma, dry | sigma])}


# For each group of settings: how many requests have each, and how its value is picked.
_GROUPS: dict[str, list[tuple[float, Callable[[Dice], Settings]]]] = {
    "filters": [
        (0.4, lambda dice: {"top_k": dice.choice([1, 2, 20, 50, 1000, 50000])}),
        (0.6, lambda dice: {"top_p": dice.choice([0.1, 0.5, 0.8, 0.95, 0.999])}),
        (0.2, lambda dice: {"min_p": dice.choice([0.001, 0.05, 0.3])}),
    ],
    "penalties": [
        (0.3, lambda dice: {"presence_penalty": dice.uniform(-2, 2)}),
        (0.3, lambda dice: {"frequency_penalty": dice.uniform(-1, 2)}),
        (0.3, lambda dice: {"repetition_penalty": dice.uniform(0.8, 1.5)}),
    ],
    "lists": [
        (
            0.3,
            lambda dice: {"logit_bias": {t: dice.uniform(-9, 20) for t in dice.distinct(1, 300)}},
        ),
        (0.1, lambda dice: {"allowed_token_ids": dice.distinct(30, 1000)}),
        (0.1, lambda dice: {"min_tokens": 8, "stop_token_ids": dice.distinct(20)}),
    ],
    "logprobs": [(0.4, lambda dice: {"logprobs": dice.choice([0, 1, 5, 20])})],
    "rare logprobs": [
        (0.1, lambda dice: {"logprobs": None, "logprob_token_ids": dice.distinct(1, 12)}),
        (0.03, lambda dice: {"prompt_logprobs": 2}),
    ],
    "limits": [
        # As ids, since a model with random weights has no tokenizer.
        (0.1, lambda dice: {"_bad_words_token_ids": [dice.tokens(n) for n in (1, 1, 2)]}),
        (0.2, _few_tokens_and_bad_words),
        (0.3, lambda dice: {"thinking_token_budget": dice.randint(0, 12)}),
    ],
}
# A batch's settings pick the plugin's program, so traffic that always had all would try just one.
MIXES = [
    tuple(_GROUPS),
    ("filters", "penalties"),
    ("filters", "penalties", "lists", "logprobs", "rare logprobs"),
    ("filters", "penalties", "lists"),
    ("filters", "penalties", "logprobs"),
    ("filters",),
    ("filters", "logprobs"),
    (),
]


def waves(
    vocab_size: int, slots: int, tokens: int, has_samplers: bool = False
) -> Iterator[list[Request]]:
    """Without end. A large wave has more requests than `slots`, so some join as others leave."""
    dice = Dice(vocab_size)
    for mix in itertools.cycle(MIXES):
        for count in 3 * slots // 2, 1 + slots // 16:
            yield [_mixed_request(dice, mix, tokens, has_samplers) for _ in range(count)]


def alike(vocab_size: int, count: int, prompt_length: int, settings: Settings) -> list[Request]:
    dice = Dice(vocab_size)
    return [Request(dice.tokens(prompt_length), settings) for _ in range(count)]


def _mixed_request(dice: Dice, mix: tuple[str, ...], tokens: int, has_samplers: bool) -> Request:
    settings: Settings = {
        "temperature": dice.choice([0, 0.3, 0.7, 1, 1, 1.8] if mix else [0, 1]),
        "seed": dice.choice([None, dice.getrandbits(40)]),
    }
    for share, pick in (each for group in mix for each in _GROUPS[group]):
        if dice.random() < share:
            settings |= pick(dice)
    if has_samplers and dice.random() < 0.5:
        settings |= _own_samplers(dice)
    settings["max_tokens"] = max(dice.randint(1, tokens), settings.get("min_tokens", 0))
    prompt = dice.tokens(dice.randint(1, 2 * tokens))
    return Request(prompt + START_THINKING * ("thinking_token_budget" in settings), settings)
