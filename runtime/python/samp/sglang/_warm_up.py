"""One call of each form that requests can lead to, with the types that SGLang passes."""

from functools import partial
from typing import Any

import torch

from samp.sglang import _programs
from samp.sglang._layout import layout

_REQUESTS = 2


def sampling(cols: int, device: Any, *, unscaled: bool) -> list[partial[Any]]:
    logits = torch.zeros((_REQUESTS, cols), device=device)
    wide = torch.zeros(_REQUESTS, dtype=torch.int64, device=device)
    narrow = wide.int()
    temperature, *filters = _settings(device)
    # The slowest to compile come first.
    calls = [partial(_programs.kept_weights, wide, logits, temperature, *filters)]
    fused_ks = [None, *{min(each, cols) for each in _programs.FUSED_KS}]
    for given in filters, [None] * 3:
        operands = logits, wide, wide, temperature, *given
        calls += [
            partial(_programs.draw, *operands, k=k, unscaled=unscaled and k is not None)
            for k in fused_ks
        ]
    calls += [partial(_programs.greedy, logits, k=k) for k in fused_ks]
    calls += [
        partial(_programs.logprobs, logits, temperature, narrow, k=k)
        for k in {min(each, cols) for each in _programs.KS}
    ]
    listed = narrow, narrow, logits, temperature, narrow, temperature[:, 0]
    return [*calls, partial(_programs.listed_logprobs, *listed)]


def verification(
    cols: int, device: Any, shapes: list[tuple[int, int]], *, with_draft_probs: bool
) -> list[partial[Any]]:
    """`shapes` has the nodes and the depth of each kind of tree."""
    settings, calls = _settings(device), []
    seeds = torch.zeros(_REQUESTS, dtype=torch.int64, device=device)
    for nodes, depth in shapes:
        draft = torch.zeros((_REQUESTS, nodes), dtype=torch.int64, device=device)
        calls.append(partial(_programs.walk, draft, draft.int(), *[draft] * 3, depth=depth))
        if with_draft_probs:
            logits = torch.zeros((_REQUESTS * nodes, cols), device=device)
            rows = layout(_REQUESTS, nodes, logits.device)
            operands = *rows[:3], draft.view(-1), logits[_REQUESTS:], rows.ends, seeds, seeds
            calls.append(partial(_programs.reject, logits, *operands, *settings, nodes=nodes))
    logits = torch.zeros((_REQUESTS, cols), device=device)
    calls.append(partial(_programs.best_at_nodes, logits))
    if not with_draft_probs:
        calls.append(partial(_programs.draw_at_nodes, logits, seeds.int(), seeds, seeds, *settings))
    return calls


def _settings(device: Any) -> list[Any]:
    """Temperatures, top_ks, top_ps and min_ps."""
    ones = torch.ones(_REQUESTS, device=device)
    return [ones[:, None], ones.int(), ones, ones]
