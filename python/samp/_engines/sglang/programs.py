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


class PromptScores(NamedTuple):
    """A log-probability is `(logit - best) - log_sum`."""

    best: Any
    log_sum: Any
    top_logits: Any
    top_ids: Any


class Paths(NamedTuple):
    """For each row of a verification, the drafts from after the root down to its node."""

    tokens: Any
    lengths: Any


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
def score_prompt(rows: Any, logits: Any, *, k: int) -> Any:
    """As in SGLang, a NaN spoils its row, and an infinite maximum only the logits that reach it."""
    x = logits[rows]
    best = x.amax(-1)
    log_sum = samp.where(best.isinf(), 0.0, -samp.log_softmax(x).amax(-1))
    return PromptScores(best, log_sum, *samp.topk(x, k))


@samp.jit
def kept_weights(
    rows: Any, logits: Any, temperature: Any, top_k: Any, top_p: Any, min_p: Any
) -> Any:
    """The probabilities from which `draw` takes the tokens of some rows."""
    x = _scaled(logits[rows], temperature[rows])
    kept = samp.truncate(x, top_k=top_k[rows], top_p=top_p[rows], min_p=min_p[rows], joint=True)
    return samp.log_softmax(kept).exp()


def _edited(logits: Any, edits: Edits, paths: Paths | None = None) -> Any:
    x, index, row = _scaled(logits), edits.index, edits.row
    counts, length = edits.counts[index], edits.lengths[index]
    if paths is not None:
        drafted = samp.where(index < 0, 0, paths.lengths)
        counts = counts + samp.occurrences(paths.tokens, x.shape[-1], lengths=drafted)
        length = length + drafted
    f, p, r = (each[index][:, None] for each in edits[3:6])
    y = x - (counts * f + p)
    x = samp.where(counts > 0, samp.where(y < 0, y * r, y / r), x)
    # A length beyond the list's stands for all of it.
    stops = (length < edits.min_new_tokens[index]).int() << 20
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


# In verification, row b * nodes + j of the logits belongs to node j of request b's tree. The
# programs that end in `*edits` take none, or `Paths` and then `Edits` with an `index` per request.


@samp.jit
def parents(first_child: Any, next_sibling: Any) -> Any:
    """That of each node, or -1."""
    own = first_child.new_zeros(first_child.shape) + samp.arange(first_child.shape[1])
    elder, eldest = own.scatter(1, next_sibling, own), own
    for _ in range(first_child.shape[1] - 2):
        eldest = elder.gather(1, eldest)
    return own.new_full(own.shape, -1).scatter(1, first_child, own).gather(1, eldest)


@samp.jit
def paths(request: Any, node: Any, draft: Any, parents: Any) -> Any:
    upwards = [node.long()]
    for _ in range(draft.shape[1] - 1):
        upwards.append(parents[request, upwards[-1]])
    nodes = samp.cat([each[:, None] for each in upwards], 1)
    length = (nodes > 0).int().sum(-1).int()
    downwards = nodes.gather(1, (length[:, None] - 1 - samp.arange(draft.shape[1])).long())
    return Paths(draft[request].gather(1, downwards), length)


def _at_nodes(logits: Any, operands: tuple[Any, ...], row: Any = None) -> Any:
    """All rows after their edits, or else those of `row`."""
    if not operands:
        return logits
    edits = Edits(*operands[len(Paths._fields) :])
    by_row = logits, edits.row, *operands[: len(Paths._fields)]
    x, request, *path = by_row if row is None else [each[row] for each in by_row]
    return _edited(x, edits._replace(index=edits.index[request], row=request), Paths(*path))


@samp.jit
def best_at_nodes(logits: Any, *edits: Any) -> Any:
    return samp.argmax(_scaled(_at_nodes(logits, edits)), index_type="i32")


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
    *edits: Any,
) -> Any:
    """Following the drafts that equal these draws accepts as often as SGLang's own rule does."""
    settings = [each[request] for each in (temperature, top_k, top_p, min_p)]
    x = _at_nodes(logits, edits)
    return draw(x, seed[request], position, *settings, k=None, unscaled=False)[0]


@samp.jit
def draw_at_nodes_with_samplers(
    row: Any, logits: Any, *operands: Any, chain: samplers.Chain
) -> Any:
    """For some rows. The operands are `Samplers`, and the others of `draw_at_nodes`."""
    count = len(Samplers._fields)
    request, position, seed, temperature, top_k, top_p, min_p, *edits = operands[count:]
    x = apply_samplers(_at_nodes(logits, tuple(edits), row), *operands[:count], chain=chain)
    return draw_at_nodes(x, request[row], position[row], seed, temperature, top_k, top_p, min_p)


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
    *edits: Any,
    nodes: int,
) -> Any:
    """Rejection sampling of chains. A chain's last row has no draft, so its token is a draw."""
    tokens, _ = samp.reject_random(
        samp.where(next_row < 0, -1, draft[next_row]),
        _scaled(_at_nodes(logits, edits), temperature[request]),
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
