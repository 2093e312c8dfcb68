"""The requests and logits that the tests of decoding and of speculation share."""

import math
import random

from sglang_support import DEVICE, VOCABULARY, torch

# isort: split
import sglang_batches as batches
from sglang_batches import (
    request,
)

FILTERS = [
    {},
    {"temperature": 0.6, "top_p": 0.8},
    {"temperature": 1.5, "top_k": 20, "top_p": 0.7, "min_p": 0.05},
]


def logits_of(rows):
    return 3 * torch.randn(rows, VOCABULARY).to(DEVICE)


def narrow_logits(*rows):
    """Only three tokens are likely, so that drafts are often right."""
    logits = torch.randn(*rows, VOCABULARY) - 30
    logits[..., :3] = torch.randn(*rows, 3) / 2
    return logits.to(DEVICE)


def assert_close(found, expected):
    """SGLang takes the logarithm of a probability, which underflows below that."""
    torch.testing.assert_close(found.clamp(min=-80), expected.clamp(min=-80), atol=1e-4, rtol=0)


def assert_same_logprobs(found, expected):
    for name in ("top_logprobs", "token_ids_logprobs"):
        values, ids = (getattr(found, f"next_token_{name}_{each}") for each in ("val", "idx"))
        wanted, wanted_ids = (getattr(expected, f"next_token_{name}_{e}") for e in ("val", "idx"))
        assert (values is None) == (wanted is None)
        for row in range(0 if values is None else len(wanted)):
            assert_close(values[row], wanted[row])
            count = int((wanted[row] > -80).sum()) if name == "top_logprobs" else None
            assert list(ids[row][:count]) == list(wanted_ids[row][:count])


# Users' samplers

DRY = {"dry.multiplier": 0.8, "dry.base": 1.75, "dry.allowed": 1, "dry.breakers": [2]}


def user_request(generator, **settings):
    asked = generator.choice([None, DRY, {"top_n_sigma.n": 0.2}, DRY | {"top_n_sigma.n": 0.3}])
    settings = batches.random_settings(generator.choice) | {"custom_params": asked} | settings
    logprobs = {"return_logprob": generator.random() < 0.1, "top_logprobs_num": 2}
    made = request(settings, filler_seed=generator.getrandbits(60), **logprobs)
    made.output_ids.extend(generator.choices(range(4), k=generator.choice([0, 9, 90])))
    return made


# NaN


def spoilt_logits(rows):
    """By turns, a row is all NaN, is so where tokens are forbidden, or has one NaN."""
    logits = logits_of(rows)
    logits[0::3], logits[1::3, :100] = math.nan, math.nan
    logits[2::3, random.Random(rows).randrange(VOCABULARY)] = math.nan
    return logits


def forbidding(how, **settings):
    """A request that may have no token below 100."""
    first = list(range(100))
    if how == "min_new_tokens":
        return request(settings | {"min_new_tokens": 9, "stop_token_ids": first})
    if how == "logit_bias":
        return request(settings | {"logit_bias": {str(each): -100.0 for each in first}})
    made = request(settings)
    made.grammar = batches.grammar("(b[0-9]+)+")
    return made


NEIGHBOURS = [{"temperature": 0}, {"top_p": 0.5}, {"temperature": 0, "repetition_penalty": 2.0}]
