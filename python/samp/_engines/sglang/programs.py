"""SGLang's steps as programs. Those without `edits` get logits that have had theirs."""

import math
from typing import Any, NamedTuple

import samp
from samp._engines import MOST_LOGPROBS, NAN_LOGIT, samplers

# Requests choose k, so it is rounded up. The draw's own kernel takes the first two.
FUSED_KS = (0, 32)
KS = (*FUSED_KS, 256, MOST_LOGPROBS)
MOST_BIASES = 512
_LOWEST = -3.4028234663852886e38


class Logprobs(NamedTuple):
    chosen: Any
    # Both are None for k = 0.
    top_values: Any
    top_ids: Any


class Edits(NamedTuple):
    """`index` and `row` say which row of the tables after them each row of the logits has."""

    index: Any
    counts: Any
    lengths: Any
    frequency: Any
    presence: Any
    repetition: Any
    min_new_tokens: Any
    stop_ids: Any
    row: Any
    bias_ids: Any
    biases: Any
    bias_counts: Any


class Samplers(NamedTuple):
    """The first three have a row for each row that users' samplers get. The others are tables."""

    slot: Any
    position: Any
    history: Any
    numbers: Any
    bits: Any


def rounded_k(k: int, cols: int) -> int:
    return min(next(each for each in KS if each >= k), cols)


def _scaled(logits: Any, temperature: Any = None) -> Any:
    """Every program reads the logits through this. Temperatures come as [rows, 1]."""
    x = logits.masked_fill(logits.isnan(), NAN_LOGIT)
    return x if temperature is None else x * (1 / temperature)


def _logprobs(x: Any, tokens: Any, k: int | None) -> Logprobs | None:
    if k is None:
        return None
    everything = samp.log_softmax(x)
    chosen = samp.gather(everything, tokens).clamp(min=_LOWEST)
    if k == 0:
        return Logprobs(chosen, None, None)
    values, ids = samp.topk(everything, k)
    return Logprobs(chosen, values.clamp(min=_LOWEST), ids)


@samp.jit
def greedy(logits: Any, *, k: int | None) -> Any:
    x = _scaled(logits)
    tokens = samp.argmax(x, index_type="i64")
    return tokens, _logprobs(x, tokens, k)


@samp.jit
def draw(
    logits: Any,
    seed: Any,
    position: Any,
    temperature: Any,
    top_k: Any,
    top_p: Any,
    min_p: Any,
    *,
    k: int | None,
    unscaled: bool,
) -> Any:
    """A greedy request has a top_k of 1. Log-probabilities are from before the filters."""
    x = _scaled(logits, temperature)
    tokens, _ = samp.sample(
        x, seed, position, top_k=top_k, top_p=top_p, min_p=min_p, joint=True, index_type="i32"
    )
    return tokens, _logprobs(_scaled(logits) if unscaled else x, tokens, k)


@samp.jit
def logprobs(logits: Any, temperature: Any, tokens: Any, *, k: int) -> Any:
    return _logprobs(_scaled(logits, temperature), tokens, k)


@samp.jit
def listed_logprobs(
    rows: Any, ids: Any, logits: Any, temperature: Any, tokens: Any, chosen: Any
) -> Any:
    """One value for each pair of a row and an id, from its distance to the row's chosen token."""
    distance = _scaled(logits[rows, ids]) - _scaled(logits[rows, tokens[rows]])
    return (chosen[rows] + distance / temperature[rows, 0]).clamp(min=_LOWEST)


@samp.jit
def kept_weights(
    rows: Any, logits: Any, temperature: Any, top_k: Any, top_p: Any, min_p: Any
) -> Any:
    """The probabilities from which `draw` takes the tokens of some rows."""
    x = _scaled(logits[rows], temperature[rows])
    kept = samp.truncate(x, top_k=top_k[rows], top_p=top_p[rows], min_p=min_p[rows], joint=True)
    return samp.log_softmax(kept).exp()


def _edited(logits: Any, edits: Edits) -> Any:
    x, index, row = _scaled(logits), edits.index, edits.row
    counts = edits.counts[index]
    f, p, r = (each[index][:, None] for each in edits[3:6])
    y = x - (counts * f + p)
    x = samp.where(counts > 0, samp.where(y < 0, y * r, y / r), x)
    # A length beyond the list's stands for all of it.
    stops = (edits.lengths[index] < edits.min_new_tokens[index]).int() << 20
    is_stop = samp.occurrences(edits.stop_ids[index], x.shape[-1], lengths=stops) > 0
    x = samp.add_at(x, edits.bias_ids[row], edits.biases[row], lengths=edits.bias_counts[row])
    return x.masked_fill(is_stop, -math.inf)


@samp.jit
def edit(logits: Any, *edits: Any) -> Any:
    return _edited(logits, Edits(*edits))


@samp.jit
def edit_and_choose(logits: Any, *edits: Any) -> Any:
    return greedy(edit(logits, *edits), k=None)


@samp.jit
def edit_and_draw(logits: Any, *operands: Any) -> Any:
    """They are the `Edits`, and then those of `draw`."""
    count = len(Edits._fields)
    return draw(edit(logits, *operands[:count]), *operands[count:], k=None, unscaled=False)


@samp.jit
def apply_samplers(logits: Any, *operands: Any, chain: samplers.Chain) -> Any:
    slot, position, history, *tables = operands
    return samplers.apply(chain, _scaled(logits), tables, slot, position, history)


@samp.jit
def draw_with_samplers(row: Any, logits: Any, *operands: Any, chain: samplers.Chain) -> Any:
    """For some rows of a batch. The operands are `Samplers`, and those of `edit_and_draw`."""
    first, second = len(Samplers._fields), len(Samplers._fields) + len(Edits._fields)
    edits = Edits(*operands[first:second])
    x = _edited(logits[row], edits._replace(index=edits.index[row], row=row))
    x = apply_samplers(x, *operands[:first], chain=chain)
    return draw(x, *[each[row] for each in operands[second:]], k=None, unscaled=False)[0]


@samp.jit
def best_drafts(logits: Any, *, k: int) -> Any:
    values, ids = samp.topk(samp.log_softmax(_scaled(logits)), k)
    return values.exp(), ids


# In verification, row b * nodes + j of the logits belongs to node j of request b's tree.


@samp.jit
def best_at_nodes(logits: Any) -> Any:
    return samp.argmax(_scaled(logits), index_type="i32")


@samp.jit
def draw_at_nodes(
    logits: Any,
    request: Any,
    position: Any,
    seed: Any,
    temperature: Any,
    top_k: Any,
    top_p: Any,
    min_p: Any,
) -> Any:
    """Following the drafts that equal these draws accepts as often as SGLang's own rule does."""
    settings = [each[request] for each in (temperature, top_k, top_p, min_p)]
    return draw(logits, seed[request], position, *settings, k=None, unscaled=False)[0]


@samp.jit
def walk(
    draft: Any, target: Any, rows: Any, first_child: Any, next_sibling: Any, *, depth: int
) -> Any:
    """How many tokens each request gains, and their rows."""
    _, path = samp.reject_tree_greedy(draft, target, first_child, next_sibling, max_draft=depth - 1)
    return (path >= 0).int().sum(-1).int(), rows.gather(-1, path).int()


@samp.jit
def reject(
    logits: Any,
    request: Any,
    draft_row: Any,
    next_row: Any,
    draft: Any,
    draft_probs: Any,
    ends: Any,
    position: Any,
    seed: Any,
    temperature: Any,
    top_k: Any,
    top_p: Any,
    min_p: Any,
    *,
    nodes: int,
) -> Any:
    """Rejection sampling of chains. A chain's last row has no draft, so its token is a draw."""
    tokens, _ = samp.reject_random(
        samp.where(next_row < 0, -1, draft[next_row]),
        _scaled(logits, temperature[request]),
        ends,
        ends,
        seed,
        position,
        draft_probs=draft_probs[draft_row],
        top_k=top_k,
        top_p=top_p,
        min_p=min_p,
        joint=True,
        max_draft=nodes,
    )
    tokens = tokens[:, :nodes]
    rows = samp.where(tokens < 0, -1, ends[:, None] - nodes + samp.arange(nodes))
    return tokens.clamp(min=0), (tokens >= 0).int().sum(-1).int(), rows.int()
