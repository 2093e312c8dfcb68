"""Block verification (Sun et al. 2024) of drafts that were drawn at random, in three programs.

With p and q the target's and the drafter's distributions, a request's first row has P = 1, and each
draft multiplies P by its p / q, up to 1. A row is accepted with probability r / (r + 1 - P), where
r is the mass of max(P p - q, 0). The last such row draws from that residual, and ends the request.
"""

from typing import Any

import samp
from samp._engines.vllm import programs
from samp._engines.vllm.programs import Batch, Server, Verdict

# The share of p that a residual keeps, so that one which rounding has emptied draws from p.
_LEAST_SHARE = 1e-20


def _distributions(
    logits: Any, drafts: tuple[Any, Any], row_number: Any, batch: Batch, server: Server
) -> tuple[Any, Any, Any]:
    """p, q, and the draft that follows each row, or -1."""
    draft, drafter = programs.next_draft(logits, *drafts, row_number, batch, server)
    cols, temperature = int(logits.shape[1]), batch.setting("temperature")
    column, is_greedy = samp.arange(cols), (temperature == 0)[:, None]
    # An invalid row has the token that it has in a step.
    is_certain = ~logits.amax(-1, keepdim=True).isfinite()
    filters = batch.filters()
    filters["top_k"] = samp.where(temperature == 0, 1, filters["top_k"])
    p = samp.truncate(programs.scaled(logits, batch), **filters).softmax(-1)
    p = samp.where(is_certain, (column == samp.argmax(logits)[:, None]).float(), p)
    q = programs.fit(programs.scaled(drafter, batch).softmax(-1), cols)
    return p, samp.where(is_greedy, (column == draft[:, None]).float(), q), draft


@samp.jit
def block_ratios(
    logits: Any,
    draft_logits: Any,
    cache_rows: Any,
    row_number: Any,
    *arguments: Any,
    server: Server,
) -> Any:
    """p / q of the draft that follows each row, or -1 if it has none that could have been drawn."""
    batch = Batch(arguments)
    p, q, draft = _distributions(logits, (draft_logits, cache_rows), row_number, batch, server)
    p, q = (each.gather(1, draft[:, None])[:, 0] for each in (p, q))
    return samp.where(q > 0, p / q, -1)


@samp.jit
def block_draws(
    logits: Any,
    draft_logits: Any,
    cache_rows: Any,
    row_number: Any,
    ratios: Any,
    *arguments: Any,
    server: Server,
) -> Any:
    """The token with which each row would end its request, or -1 if it is not accepted."""
    batch = Batch(arguments)
    p, q, _ = _distributions(logits, (draft_logits, cache_rows), row_number, batch, server)
    place, joint = batch.rows.drafts_before, ratios[row_number].new_ones(row_number.shape)
    for back in range(server.max_drafts, 0, -1):
        ratio = samp.where(back <= place, ratios[row_number - back], 1)
        # The ratio may be infinite.
        joint = samp.where(joint > 0, (joint * ratio).clamp(0, 1), 0)
    q = samp.where((ratios[row_number] >= 0)[:, None], q, 0)
    # With the `where`, the compiler sees that only the kept tokens matter.
    residual = samp.where(p > 0, (joint[:, None] * p - q).clamp_min(0), 0)
    mass, seed = residual.sum(-1), batch.tables.seeds[batch.rows.slot]
    # A position that was not accepted comes again in the next step, and needs a new number then.
    chance = samp.uniform(seed ^ (place.long() << 32), batch.position)
    is_accepted = (joint == 1) | (chance * (mass + (1 - joint)) < mass)
    drawn = samp.sample(samp.maximum(residual, _LEAST_SHARE * p).log(), seed, batch.position)
    return samp.where(is_accepted, drawn.tokens, -1)[:, None]


@samp.jit
def block_verdict(
    drawn: Any, number: Any, slot: Any, bounds: Any, *arguments: Any, server: Server
) -> Verdict:
    batch = Batch(arguments)
    requests = programs.RequestRows(number, slot, bounds, batch, server)
    tokens, place = requests.gathered(drawn), samp.arange(server.max_drafts + 1)
    is_accepted = (tokens >= 0) & (place < (requests.end - requests.start)[:, None])
    last = samp.where(is_accepted, place, 0).amax(-1, keepdim=True)
    tokens = samp.where(place < last, requests.drafts(), samp.where(place == last, tokens, -1))
    return requests.verdict(tokens, last[:, 0] + 1)
