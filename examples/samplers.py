"""Published samplers in ordinary PyTorch. Under `samp.jit` each is one launch, with the draw.

A filter takes f32 logits and gives logits. A setting is a number, or one for each row as [rows, 1].
`history` holds 64 or more of each row's latest tokens. The newest is last, and -1 pads the front.
"""

from math import inf
from typing import Annotated, Any

import torch
from torch.nn.functional import pad

import samp

LONGEST_MATCH = 64


def deviation(x: Any) -> Any:
    """Of the tokens that are allowed."""
    is_allowed = x > -inf
    count = is_allowed.sum(-1, keepdim=True)
    mean = torch.where(is_allowed, x, 0).sum(-1, keepdim=True) / count
    return (torch.where(is_allowed, (x - mean) ** 2, 0).sum(-1, keepdim=True) / count).sqrt()


def top_n_sigma(x: Any, n: Any) -> Any:
    """Keeps what is within n deviations of the best (Tang et al. 2024). It is off for n <= 0."""
    return x.masked_fill((x < x.amax(-1, keepdim=True) - n * deviation(x)) & (n > 0), -inf)


def typical(x: Any, mass: Any) -> Any:
    """Keeps the tokens whose surprise is nearest to the entropy (Meister et al. 2022)."""
    logp = x.log_softmax(-1)
    distance = (logp - (logp.exp() * logp).nansum(-1, keepdim=True)).abs()
    nearest, order = distance.sort(-1)
    last = (logp.exp().gather(-1, order).cumsum(-1) < mass).sum(-1, keepdim=True)
    farthest = nearest.gather(-1, last.clamp(max=x.shape[-1] - 1))
    return x.masked_fill((distance > farthest) & (mass < 1), -inf)


def xtc(x: Any, threshold: Any, probability: Any, chance: Any) -> Any:
    """Excludes the top choices: of those that reach the threshold, only the least likely stays.

    `chance` is a uniform random number for each row.
    """
    least = torch.where(x.softmax(-1) >= threshold, x, inf).amin(-1, keepdim=True)
    return x.masked_fill((x > least) & (chance < probability), -inf)


def dry(x: Any, history: Any, breakers: Any, multiplier: Any, base: Any, allowed: Any) -> Any:
    """Don't repeat yourself: penalises a token by the length of the repetition that it extends.

    `breakers` has a bool for each token, set for those that no repetition contains.
    """
    tokens = history.flip(-1)
    is_plain = (tokens >= 0) & ~breakers[tokens]
    before = pad(tokens[:, 1:], (0, LONGEST_MATCH), value=-1).unfold(-1, LONGEST_MATCH, 1)
    matches = (before == tokens[:, None, :LONGEST_MATCH]) & is_plain[:, None, :LONGEST_MATCH]
    length = matches.cumprod(-1).sum(-1)
    penalty = torch.where(
        is_plain & (length >= allowed), multiplier * base ** (length - allowed), 0
    )
    # Most places do not even follow the latest token, and share one column.
    follows = pad(tokens[:, 1:], (0, 1), value=-1) == tokens[:, :1]
    ids = torch.where(follows | (allowed <= 0), tokens, 0).clamp(min=0)
    return x - torch.zeros_like(x).scatter_reduce(-1, ids, penalty, "amax")


def mirostat(x: Any, mu: Any) -> Any:
    """Mirostat 2.0 (Basu et al. 2021) keeps the best token, and those of at most mu bits."""
    is_surprising = -x.softmax(-1).log2() > mu
    return x.masked_fill(is_surprising & (x < x.amax(-1, keepdim=True)), -inf)


@samp.jit
def mirostat_step(logits: Any, seed: Any, position: Any, mu: Any, tau: Any, eta: Any) -> Any:
    """A token, and the next mu, which steers the surprise to tau. Start with mu = 2 tau."""
    x = mirostat(logits.float(), mu)
    tokens = samp.sample(x, seed, position).tokens
    surprise = -x.softmax(-1).gather(-1, tokens[:, None]).log2()
    return tokens, mu - eta * (surprise - tau)


def penalties(x: Any, history: Any, repetition: Any, frequency: Any, presence: Any) -> Any:
    counts = samp.occurrences(history, x.shape[-1])
    scaled = torch.where(x > 0, x / repetition, x * repetition)
    return torch.where(counts > 0, scaled - counts * frequency - presence, x)


# The columns of `settings`, and llama.cpp's defaults.
LLAMA_CPP = {
    **{"repetition": 1.0, "frequency": 0.0, "presence": 0.0},
    **{"dry_multiplier": 0.0, "dry_base": 1.75, "dry_allowed": 2.0},
    **{"top_n_sigma": -1.0, "typical": 1.0, "top_p": 0.95, "min_p": 0.05},
    **{"xtc_threshold": 0.1, "xtc_probability": 0.0, "temperature": 0.8},
}


def llama_cpp(
    x: Any,
    history: Any,
    breakers: Any,
    settings: Annotated[Any, LLAMA_CPP],
    chance: Any,
    *,
    k: int = 40,
) -> Any:
    """llama.cpp's default chain, with every stage. After top-k it works on k candidates."""
    s = dict(zip(LLAMA_CPP, settings.split(1, -1), strict=True))
    x = penalties(x, history[:, -64:], s["repetition"], s["frequency"], s["presence"])
    x = dry(x, history, breakers, s["dry_multiplier"], s["dry_base"], s["dry_allowed"])
    best, ids = x.topk(k)
    n = s["top_n_sigma"]
    best = best.masked_fill((best < best[:, :1] - n * deviation(x)) & (n > 0), -inf)
    best = typical(best, s["typical"])
    p = best.softmax(-1)
    is_late = (p.cumsum(-1) - p >= s["top_p"]) & (s["top_p"] < 1)
    best = best.masked_fill(is_late | (p < s["min_p"] * p.amax(-1, keepdim=True)), -inf)
    best = xtc(best, s["xtc_threshold"], s["xtc_probability"], chance)
    return torch.full_like(x, -inf).scatter(-1, ids, best / s["temperature"])


@samp.jit
def llama_cpp_step(
    logits: Any, seed: Any, position: Any, history: Any, breakers: Any, settings: Any
) -> Any:
    chance = samp.uniform(seed, position)[:, None]
    x = llama_cpp(logits.float(), history, breakers, settings, chance)
    return samp.sample(x, seed, position).tokens
