"""A chain of Transformers' processors, and what follows it. steps.py makes the arguments."""

from typing import Any

import samp
from samp._engines.transformers.stand_ins import Filter, MinP, TopK, TopP
from samp._engines.transformers.steps import Form, Rebuilt, rebuilt


def _applied(chain: list[Rebuilt], scores: Any) -> Any:
    for each in chain:
        scores = each.applied_to(scores)
    return scores


def _pop_filters(chain: list[Rebuilt]) -> list[Filter]:
    """Those at the end that `sample` can apply."""
    filters: list[Filter] = []
    for kind in MinP, TopP, TopK:
        if chain and type(chain[-1].processor) is kind:
            filters.insert(0, chain.pop().processor)
    return filters


@samp.jit
def best(scores: Any, *operands: Any, forms: tuple[Form, ...]) -> Any:
    """Tokens, and whether each row is valid. A NaN would win, even one that a ban was added to."""
    value, token = samp.topk(_applied(rebuilt(forms, operands), scores), 1)
    return token[:, 0], ~value[:, 0].isnan()


@samp.jit
def draw(scores: Any, seed: Any, position: Any, *operands: Any, forms: tuple[Form, ...]) -> Any:
    """Tokens, and whether each row is valid."""
    chain, settings = rebuilt(forms, operands), {}
    filters = _pop_filters(chain)
    x = _applied(chain, scores)
    for each in filters:
        x, settings[each.keyword] = each.prepared(x)
    if "top_p" in settings and "min_p" in settings:
        # `sample` takes top_p of what min_p leaves, and Transformers does not.
        top_p, has_both = settings["top_p"], (settings["top_p"] < 1) & (settings["min_p"] > 0)
        x = samp.truncate(x, top_p=samp.where(has_both, top_p, 1.0))
        settings["top_p"] = samp.where(has_both, 1.0, top_p)
        if "top_k" in settings:
            settings["top_k"] = samp.where(has_both, 0, settings["top_k"])
    drawn = samp.sample(x, seed, position, **settings)
    return drawn.tokens, drawn.valid


@samp.jit
def process(scores: Any, *operands: Any, forms: tuple[Form, ...]) -> Any:
    return _applied(rebuilt(forms, operands), scores)
