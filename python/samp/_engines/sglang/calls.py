"""A call of each form that requests lead to, with SGLang's types and data that shows a fault."""

from functools import partial
from typing import Any

import torch

from samp._check.rows import hard_rows
from samp._engines import samplers
from samp._engines.sglang import programs
from samp._engines.sglang.layout import layout

Calls = dict[str, partial[Any]]

# SGLang's top_k for a request that has none.
_ALL_TOKENS = 1 << 30
_LISTED = 3


def shipped(
    cols: int, rows: int, device: Any, seed: int = 0, chain: samplers.Chain | None = None
) -> Calls:
    """Every program that the plugin can launch, by name, with one shape of tree and of chain."""
    batch = Batch(cols, rows, device, seed)
    return (
        sampling(batch, unscaled=False)
        | sampling(batch, unscaled=True)
        | edits(batch)
        | (user_samplers(batch, chain) | user_samplers_at_nodes(batch, chain) if chain else {})
        | drafting(batch, 8)
        | logprobs(batch)
        | best_at_nodes(batch)
        | draws_at_nodes(batch)
        | paths(batch, [6])
        | walks(batch, [(6, 4), (3, 3)])
        | rejection(batch, [3])
    )


class Batch:
    """Rows of logits with a request each, as SGLang's pipeline hands them to its sampler."""

    def __init__(self, cols: int, rows: int, device: Any, seed: int = 0) -> None:
        self.cols, self.rows, self.device = cols, rows, device
        self._generator = torch.Generator(device).manual_seed(seed)
        self.logits, temperature, top_k, top_p, min_p = hard_rows(
            rows, cols, torch.float32, device, seed
        )
        is_greedy = temperature < 1e-5
        self.settings = [
            temperature.masked_fill(is_greedy, 1)[:, None],
            top_k.masked_fill(top_k <= 0, _ALL_TOKENS).masked_fill(is_greedy, 1),
            top_p,
            min_p,
        ]
        self.seeds, self.positions = self.random(2**62, rows), self.random(4096, rows)
        self.best = self.logits.argmax(-1)

    def random(self, bound: int, *shape: int) -> Any:
        return torch.randint(bound, shape, generator=self._generator, device=self.device)


def sampling(batch: Batch, *, unscaled: bool) -> Calls:
    """The slowest to compile come first."""
    logits, (temperature, *filters) = batch.logits, batch.settings
    rows = torch.arange(batch.rows, device=batch.device).flip(0)
    calls = {"kept weights": partial(programs.kept_weights, rows, logits, *batch.settings)}
    fused_ks = [None, *_distinct(programs.FUSED_KS, batch.cols)]
    for name, given in ("filtered draw", filters), ("draw", [None] * 3):
        operands = logits, batch.seeds, batch.positions, temperature, *given
        for k in fused_ks:
            is_unscaled = unscaled and k is not None
            call = partial(programs.draw, *operands, k=k, unscaled=is_unscaled)
            calls[_named(name, k) + " before the temperature" * is_unscaled] = call
    return calls | {_named("greedy", k): partial(programs.greedy, logits, k=k) for k in fused_ks}


def edits(batch: Batch) -> Calls:
    operands = batch.logits, *_edits(batch)
    draws = batch.seeds, batch.positions, *batch.settings
    return {
        "edits and a draw": partial(programs.edit_and_draw, *operands, *draws),
        "edits": partial(programs.edit, *operands),
        "edits and greedy": partial(programs.edit_and_choose, *operands),
    }


def _edits(batch: Batch) -> programs.Edits:
    """They fall on likely tokens. Row i has entry i + 1 of the penalties, or now and then none."""
    row = torch.arange(batch.rows, dtype=torch.int32, device=batch.device)
    likely = batch.logits.topk(min(batch.cols, 24)).indices
    counts = torch.zeros_like(batch.logits, dtype=torch.int32)
    counts.scatter_(1, likely, batch.random(3, *likely.shape).int())
    frequency, presence, repetition = batch.random(100, 3, batch.rows) / 100 + 0.5
    tables = counts, row % 3, frequency - 0.5, presence - 1, repetition, row % 2 + 1, likely[:, :2]
    bias_ids = batch.random(batch.cols, batch.rows, programs.MOST_BIASES)
    bias_ids[:, : likely.shape[1]] = likely
    biases = batch.random(100, *bias_ids.shape) / 25 - 2
    lengths = batch.random(likely.shape[1], batch.rows)
    lengths[5::7] = programs.MOST_BIASES
    penalties = [row.roll(-1).masked_fill(row % 5 == 4, -1), *(e.roll(1, 0) for e in tables)]
    return programs.Edits._make([*penalties, row, bias_ids, biases, lengths])


def user_samplers(batch: Batch, chain: samplers.Chain) -> Calls:
    forward, (rows, reverse) = _of_samplers(batch, chain), _reversed_samplers(batch, chain)
    fused = rows, batch.logits, *reverse, *_edits(batch), batch.seeds, batch.positions
    return {
        "samplers and a draw": partial(
            programs.draw_with_samplers, *fused, *batch.settings, chain=chain
        ),
        "samplers": partial(programs.apply_samplers, batch.logits, *forward, chain=chain),
    }


def user_samplers_at_nodes(batch: Batch, chain: samplers.Chain) -> Calls:
    rows, reverse = _reversed_samplers(batch, chain)
    operands = rows, batch.logits, *reverse, *_draws(batch), *_edits_at_nodes(batch)
    call = partial(programs.draw_at_nodes_with_samplers, *operands, chain=chain)
    return {"samplers and draws at nodes": call}


def _of_samplers(batch: Batch, chain: samplers.Chain) -> programs.Samplers:
    """The history has so few tokens that they repeat."""
    likely = batch.logits.topk(min(batch.cols, 3)).indices
    history = likely.gather(1, batch.random(likely.shape[1], batch.rows, chain.history))
    history[::2, : chain.history // 2] = -1
    table = samplers.Table.example(chain, likely.tolist(), batch.cols, batch.device)
    slot = torch.arange(batch.rows, device=batch.device)
    return programs.Samplers(
        slot, batch.positions, history if chain.history else None, *table.tensors
    )


def _reversed_samplers(batch: Batch, chain: samplers.Chain) -> tuple[Any, list[Any]]:
    """A draw takes the rows in reverse, which shows whether it looks them up."""
    operands = _of_samplers(batch, chain)
    by_row = [None if each is None else each.flip(0) for each in operands[:3]]
    return by_row[0], [*by_row, *operands[3:]]


def drafting(batch: Batch, k: int) -> Calls:
    return {f"the best {k} drafts": partial(programs.best_drafts, batch.logits, k=k)}


def logprobs(batch: Batch) -> Calls:
    operands = batch.logits, batch.settings[0], batch.best.int()
    calls = {
        _named("given tokens", k): partial(programs.logprobs, *operands, k=k)
        for k in _distinct(programs.KS, batch.cols)
    }
    count = _LISTED * batch.rows
    pairs = torch.stack([batch.random(bound, count) for bound in (batch.rows, batch.cols)]).int()
    chosen = batch.random(1000, batch.rows).float() / -100
    listed = partial(programs.listed_logprobs, *pairs, *operands, chosen)
    rows = torch.arange(batch.rows, device=batch.device).flip(0)
    prompts = {
        _named("a prompt", k): partial(programs.score_prompt, rows, batch.logits, k=k)
        for k in _distinct(programs.KS, batch.cols)
    }
    return calls | prompts | {"listed log-probabilities": listed}


def best_at_nodes(batch: Batch) -> Calls:
    call = partial(programs.best_at_nodes, batch.logits)
    return _with_and_without("best tokens at nodes", call, _edits_at_nodes(batch))


def draws_at_nodes(batch: Batch) -> Calls:
    call = partial(programs.draw_at_nodes, batch.logits, *_draws(batch))
    return _with_and_without("draws at nodes", call, _edits_at_nodes(batch))


def _with_and_without(name: str, call: partial[Any], edits: tuple[Any, ...]) -> Calls:
    return {f"edits and {name}": partial(call, *edits), name: call}


def _draws(batch: Batch) -> tuple[Any, ...]:
    """Row i belongs to request i + 1, which shows whether the settings are looked up."""
    request = torch.arange(batch.rows, dtype=torch.int32, device=batch.device).roll(-1)
    return request, batch.positions, *[each.roll(1, 0) for each in (batch.seeds, *batch.settings)]


def _edits_at_nodes(batch: Batch, source: Any = slice(None)) -> tuple[Any, ...]:
    """For the rows of the batch that `source` names. The drafts are likely tokens, and repeat."""
    likely = batch.logits.topk(min(batch.cols, 3)).indices[source]
    drafts = likely.gather(1, batch.random(likely.shape[1], len(likely), 4))
    edits = _edits(batch)
    return drafts, batch.random(5, len(likely)).int(), *edits._replace(row=edits.row[source])


def paths(batch: Batch, widths: list[int]) -> Calls:
    calls = {}
    for nodes in widths:
        *links, parents = _trees(batch, nodes, nodes // 2 + 2)
        rows, draft = layout(batch.rows, nodes, parents.device), batch.random(99, *parents.shape)
        calls[f"parents of {nodes} nodes"] = partial(programs.parents, *links)
        operands = rows.request, rows.node, draft, parents
        calls[f"paths to {nodes} nodes"] = partial(programs.paths, *operands)
    return calls


def walks(batch: Batch, shapes: list[tuple[int, int]]) -> Calls:
    """`shapes` has the nodes and the depth of each kind of tree."""
    return {"walk of {} nodes to depth {}".format(*each): _walk(batch, *each) for each in shapes}


def _trees(batch: Batch, nodes: int, depth: int) -> list[Any]:
    """Each tree is a chain as deep as allowed, with the other nodes as siblings along it."""
    first_child, next_sibling, parents = [-1] * nodes, [-1] * nodes, [-1] * nodes
    for node in range(1, nodes):
        parent = parents[node] = (node - 1) % max(depth - 1, 1)
        next_sibling[node], first_child[parent] = first_child[parent], node
    tables = first_child, next_sibling, parents
    return [torch.tensor(each, device=batch.device).repeat(batch.rows, 1) for each in tables]


def _walk(batch: Batch, nodes: int, depth: int) -> partial[Any]:
    links = _trees(batch, nodes, depth)[:2]
    # With two tokens, half of the drafts are right.
    draft, target = (batch.random(2, batch.rows, nodes) for _ in range(2))
    rows = torch.arange(batch.rows * nodes, device=batch.device).view(-1, nodes)
    return partial(programs.walk, draft, target.int(), rows, *links, depth=depth)


def rejection(batch: Batch, widths: list[int]) -> Calls:
    return {name: call for nodes in widths for name, call in _reject(batch, nodes).items()}


def _reject(batch: Batch, nodes: int) -> Calls:
    """The drafter proposes the best token, or now and then any, and is too sure of it."""
    requests = max(2, batch.rows // nodes)
    source = torch.arange(requests * nodes, device=batch.device) % batch.rows
    logits = batch.logits[source]
    is_wild = batch.random(4, len(source)) == 0
    proposed = torch.where(is_wild, batch.random(batch.cols, len(source)), batch.best[source])
    probs = logits.softmax(-1).nan_to_num(0) * 0.75
    probs[torch.arange(len(source), device=batch.device), proposed] += 0.25
    draft_probs = probs.view(requests, nodes, batch.cols)[:, :-1].flatten(0, 1).contiguous()
    rows = layout(requests, nodes, logits.device)
    by_request = [each[source[::nodes]] for each in (batch.positions, batch.seeds, *batch.settings)]
    operands = logits, *rows[:3], proposed.roll(1), draft_probs, rows.ends, *by_request
    call, edits = partial(programs.reject, *operands, nodes=nodes), _edits_at_nodes(batch, source)
    return _with_and_without(f"rejection sampling of {nodes} nodes", call, edits)


def _distinct(ks: tuple[int, ...], cols: int) -> list[int]:
    return sorted({min(each, cols) for each in ks})


def _named(name: str, k: int | None) -> str:
    return name if k is None else f"{name} with {k} top log-probabilities"
