"""Filters that sort a row, each from logits to a mask of what it drops, or to masked logits.

They are spelled as various libraries do. Sorts are stable, so that ties fall as samp's do.
"""

import math

import torch


def _back(sorted_values, order):
    return torch.zeros_like(sorted_values).scatter(-1, order, sorted_values)


def _ranks(x):
    return torch.arange(x.shape[-1], device=x.device)


def top_p_less_own(x, p, k):
    probs, order = x.softmax(-1).sort(dim=-1, descending=True, stable=True)
    return _back(probs.cumsum(-1) - probs > p, order)


def top_p_shifted(x, p, k):
    best, order = x.sort(dim=-1, descending=True, stable=True)
    dropped = best.softmax(-1).cumsum(-1) > p
    dropped[:, 1:] = dropped[:, :-1].clone()
    dropped[:, 0] = False
    return _back(dropped, order)


def top_p_concatenated(x, p, k):
    order = x.argsort(dim=-1, descending=True, stable=True)
    kept = p > x.softmax(-1).gather(-1, order).cumsum(-1)
    return ~_back(torch.cat([torch.ones_like(kept[:, :1]), kept[:, :-1]], -1), order)


def top_p_ascending(x, p, k):
    best, order = x.sort(dim=-1, stable=True)
    dropped = best.softmax(-1).cumsum(-1) <= 1 - p
    dropped[:, -2:] = False
    return _back(dropped, order)


def top_k_then_top_p(x, p, k):
    best, order = x.sort(dim=-1, stable=True)
    best = best.masked_fill(best < best.gather(-1, x.shape[-1] - k), -math.inf)
    dropped = best.softmax(-1).cumsum(-1) <= 1 - p
    dropped[:, -1] = False
    return _back(best.masked_fill(dropped, -math.inf), order)


def top_k_by_rank(x, p, k):
    best, order = x.sort(dim=-1, descending=True, stable=True)
    return _back(torch.where(_ranks(x) >= k, -math.inf, best), order)


def top_p_by_threshold(x, p, k):
    best = x.sort(dim=-1, descending=True, stable=True).values
    return x < best.gather(
        -1, (best.softmax(-1).cumsum(-1) < p).sum(-1, keepdim=True).clamp(max=x.shape[-1] - 1)
    )


def renormalised(x, p, k):
    probs = x.softmax(-1)
    probs = probs.masked_fill(x < x.amax(-1, keepdim=True) - 4, 0)
    probs, order = (probs / probs.sum(-1, keepdim=True)).sort(dim=-1, descending=True, stable=True)
    return _back(probs.cumsum(-1) >= p, order)


def by_distance(x, p, k):
    far, order = (x - (x.amax(-1, keepdim=True) - 2)).abs().sort(dim=-1, stable=True)
    last = (x.gather(-1, order).softmax(-1).cumsum(-1) < p).sum(-1).clamp(max=x.shape[-1] - 1)
    dropped = far > far.gather(-1, last.view(-1, 1))
    dropped[:, :1] = False
    return _back(dropped, order)


def order_statistics(x, p, k):
    best, order = x.sort(dim=-1, stable=True)
    middle = x.shape[-1] // 2
    ids = torch.cat([order[:, :3], order[:, middle : middle + 1], order.gather(-1, k)], -1)
    rank = order.argsort(dim=-1).gather(-1, k)
    return torch.cat([ids.float(), rank.float(), best[:, -3:]], -1)


FILTERS = [
    *(top_p_less_own, top_p_shifted, top_p_concatenated, top_p_ascending, top_k_then_top_p),
    *(top_k_by_rank, top_p_by_threshold, renormalised, by_distance, order_statistics),
]
