"""The library's ops in plain PyTorch on the host, under samp's names."""

from math import inf

import numpy as np
import torch

import samp

where, maximum, minimum, cat = torch.where, torch.maximum, torch.minimum, torch.cat


def per_row(value, like):
    return torch.as_tensor(value).expand(len(like))[:, None]


def take_rows(table, slot):
    rows = table.new_zeros(len(slot), *table.shape[1:])
    inside = (slot >= 0) & (slot < len(table))
    rows[inside] = table[slot[inside]]
    return rows


def _listed(ids, cols, starts, lengths):
    place = torch.arange(ids.shape[1]) - per_row(0 if starts is None else starts, ids).long()
    ends = per_row(inf if lengths is None else lengths, ids)
    return (place >= 0) & (place < ends) & (ids >= 0) & (ids < cols)


def add_at(x, ids, values, *, lengths=None):
    y = x.to(torch.float32, copy=True)
    for row, place in _listed(ids, x.shape[1], None, lengths).nonzero().tolist():
        y[row, ids[row, place]] += values[row, place].float()
    return y.to(x.dtype)


def occurrences(ids, cols, *, starts=None, lengths=None):
    listed = _listed(ids, cols, starts, lengths)
    counts = torch.zeros(len(ids), cols, dtype=torch.int32)
    return counts.scatter_add(1, ids.long() * listed, listed.int())


def unpack_bits(words, cols):
    return (words[:, :, None] >> torch.arange(32) & 1).flatten(1)[:, :cols].bool()


def truncate(x, *, top_k=0, top_p=1.0, min_p=0.0, joint=False):
    values, order = x.double().sort(dim=-1, descending=True, stable=True)
    p, place = values.softmax(-1), torch.arange(x.shape[1])
    top_k, top_p, min_p = (per_row(each, x) for each in (top_k, top_p, min_p))
    kept = (p >= min_p.clamp(max=1) * p[:, :1]) & ((top_k <= 0) | (place < top_k))
    mass = 1 if joint else (p * kept).sum(-1, keepdim=True)
    kept &= (top_p >= 1) | (p.cumsum(-1) - p < top_p * mass) | (place == 0)
    kept |= ~values[:, :1].isfinite()
    return x.masked_fill(~kept.scatter(1, order, kept), -inf)


def topk(x, k):
    values, indices = x.sort(dim=-1, descending=True, stable=True)
    return samp.TopK(values[:, :k], indices[:, :k])


def argmax(x):
    return topk(x, 1).indices[:, 0]


def log_softmax(x):
    return x.double().log_softmax(-1).float()


def entropy(x):
    return torch.special.entr(x.double().softmax(-1)).sum(-1).float()


def gather_logprobs(logits, tokens, k):
    ids = torch.cat([tokens[:, None], topk(logits, k).indices], -1)
    ranks = (logits >= logits.gather(1, ids[:, :1])).sum(-1)
    return samp.Logprobs(ids, log_softmax(logits).gather(1, ids), ranks)


def _uniforms(seed, position, cols):
    """The first word of Philox4x32-10 for each column, as docs/ops.md lays it out."""
    low, half = np.uint64(2**32 - 1), np.uint64(32)
    seed, position = (each.long().numpy().astype(np.uint64) for each in (seed, position))
    first, second = seed & low, seed >> half
    a, b, c, d = np.arange(cols, dtype=np.uint64), np.uint64(0), position & low, position >> half
    for _ in range(10):
        p, q = a * np.uint64(0xD2511F53), c * np.uint64(0xCD9E8D57)
        a, b, c, d = q >> half ^ b ^ first, q & low, p >> half ^ d ^ second, p & low
        first, second = first + np.uint64(0x9E3779B9) & low, second + np.uint64(0xBB67AE85) & low
    return torch.from_numpy((a + 0.5) / 2**32)


def sample(logits, seed, position, *, temperature=1.0, **filters):
    """Exact where a draw is one race. Elsewhere it checks the token of the unfused op."""
    scale = per_row(temperature, logits)
    is_greedy = scale < 1e-5
    x = truncate(logits.double() / scale.masked_fill(is_greedy, 1), **filters)
    valid = x.amax(-1) > -inf
    if x.shape[1] > 2048:
        tokens = samp.sample(logits, seed, position, temperature=temperature, **filters).tokens
        assert (x[range(len(x)), tokens] > -inf)[valid].all()
        return samp.Tokens(tokens, valid)
    # This holds for filters that keep all or at most 64.
    uniforms = _uniforms(per_row(seed, x), per_row(position, x), x.shape[1])
    noise = -(-(-uniforms).log1p()).log()
    return samp.Tokens(argmax(x + noise * ~is_greedy) * valid, valid)


def assert_agree(results, expected, **tolerances):
    """For nested tuples. Floats need only be close."""

    def listed(values):
        return [listed(each) for each in values] if isinstance(values, tuple | list) else values

    torch.testing.assert_close(
        listed(results), listed(expected), check_device=False, equal_nan=True, **tolerances
    )


def moved(arguments, device):
    return [each.to(device) if torch.is_tensor(each) else each for each in arguments]
