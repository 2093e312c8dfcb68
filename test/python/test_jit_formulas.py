"""Each formula gives under `samp.jit` what it gives in PyTorch: values, types and shapes."""

import inspect
from math import inf

import pytest

import samp

torch = pytest.importorskip("torch")

from plain import assert_agree, moved  # noqa: E402

F = torch.nn.functional

ROWS, COLS = 3, 24


def tensors():
    random = torch.Generator().manual_seed(0)
    x = 3 * torch.randn(ROWS, COLS, generator=random)
    odd = x.clone()
    odd[:, :4] = torch.tensor([inf, -inf, torch.nan, 0])
    return {
        "x": x,
        "odd": odd,
        "h": x.flip(1).bfloat16(),
        "half": x.flip(0).half(),
        "i": torch.randint(-9, 9, (ROWS, COLS), generator=random, dtype=torch.int32),
        "big": torch.randint(-2, 2, (ROWS, COLS), generator=random) * 2**50
        + torch.randint(2**20, (ROWS, COLS), generator=random),
        "mask": torch.rand(ROWS, COLS, generator=random) < 0.5,
        "ids": torch.randint(COLS, (ROWS, 5), generator=random),
        "t": torch.tensor([0.5, 1, 2]),
        "bias": torch.randn(COLS, generator=random),
        "order": torch.tensor([3, 1, 20, 3]),
        "slot": torch.tensor([6, 0, 6]),
        "table": torch.randn(7, COLS, generator=random),
        "scalar": torch.tensor(1.5),
        "real": 0.3,
        "whole": 3,
        "flag": True,
    }


def in_place(x, mask, t, ids, order):
    y = x.clone()
    alias = y
    y /= t[:, None]
    y[mask] = -inf
    y[:, 2] = t
    y[:, 5:9] += 1
    y[:, 20:10:1] = 4
    y[..., 10:16:2] = x[:, :3]
    y[:, [0, -1]] = 7
    y[:, order] = 8
    y.masked_fill_(x > 4, 0).mul_(2).scatter_(1, ids[:, :1], 9)
    return alias


def hugging_face_router(x, bias):
    scores = x.sigmoid() + bias.unsqueeze(0)
    group_scores = scores.view(-1, 4, 6).topk(2, dim=-1)[0].sum(dim=-1)
    group_mask = torch.zeros_like(group_scores)
    group_mask.scatter_(1, torch.topk(group_scores, k=2, dim=-1, sorted=False)[1], 1)
    mask = group_mask.unsqueeze(-1).expand(-1, 4, 6).reshape(-1, COLS)
    return scores.masked_fill(~mask.bool(), -inf).topk(3)


def groups(x):
    return x.view(x.shape[0], 4, -1)


FORMULAS = {
    "arithmetic": lambda x, t, bias: (x / t[:, None] + bias, 1 - x, 2 / x, -x * x, abs(x), +x),
    "promotion": lambda x, h, half, i, big, mask: (
        *(h + half, h * x, h * i, i + big, i / 2, i * 0.5, i + 1, h * 0.5),
        *(mask + mask, mask * 2, mask * 1.5, mask + i, i / i, mask / 2),
    ),
    "run-time numbers": lambda h, i, t, real, whole, flag: (
        *(h * real, i * real, i + whole, i * flag, t / (1 + real), i > whole, i < real),
        *(h * (whole / 2), i // whole),
    ),
    "a number beside two row counts": lambda x, table, real: (x * real, table + real),
    "a constant beside two row counts": lambda x, table: (x + 1, table + 1, x[:, 1], table[:, 1]),
    "numbers along the columns": lambda x, bias, real: x + (bias * real + torch.arange(COLS)),
    "rank 0": lambda h, i, scalar: (h * scalar, i * scalar),
    "floor division": lambda x, i: (
        *(i // 4, i // -4, i % 4, i % -4, 7 // (i * 2 + 1), x // 0.7, x % 0.7, x % -2, x % inf),
        *(torch.ones_like(x) // 0.1, i.div(4, rounding_mode="trunc")),
    ),
    "powers": lambda x, i: (x**2, x**0, x**-1, x.abs() ** 0.5, 2**x, x.abs() ** x, i**3, x**7),
    "bits": lambda i, mask: (i & 5, i | -4, i ^ i, ~i, i << 2, i >> 1, ~mask, mask ^ (i > 0)),
    "comparisons": lambda odd, h, i, mask: (
        *(odd == odd, odd != odd, odd < 0, odd >= h, i <= 2, 2 * i > 0, mask == (i > 0), mask > 0),
        *(torch.logical_and(i, odd), i.logical_not()),
    ),
    "tests": lambda odd, i: (odd.isnan(), odd.isinf(), odd.isfinite(), odd.isneginf(), i.isnan()),
    "math": lambda x: (
        *(x.exp(), x.exp2(), x.expm1(), torch.tanh(x), x.erf(), x.sigmoid(), F.softplus(x)),
        *(x.log(), x.log2(), x.log10(), x.log1p(), x.sqrt(), x.rsqrt(), x.reciprocal()),
        *(x.floor(), x.ceil(), x.round(), x.trunc(), x.sign(), x.square(), F.relu(x)),
        *(F.logsigmoid(x), torch.special.entr(x), torch.logaddexp(x, -x), torch.xlogy(x, x)),
    ),
    "math of other types": lambda h, i: (h.sigmoid(), h.tanh(), i.exp(), i.abs(), -i, i.floor()),
    "bounds": lambda odd, x, i, t: (
        *(odd.clamp(-1, 1), odd.clamp(max=t[:, None]), i.clamp(min=0), i.clamp_max(1.5)),
        *(torch.maximum(odd, x), torch.min(odd, x), torch.fmax(odd, x), odd.nan_to_num()),
    ),
    "choices": lambda x, h, i, mask: (
        *(torch.where(mask, h, -inf), torch.where(mask, 1, 0), torch.where(mask, i, 0.5)),
        *(x.where(mask, h), i.masked_fill(mask, 3), h.masked_fill(mask, torch.finfo(h.dtype).min)),
        torch.where(mask, x, torch.tensor(0.0, device=x.device)),
    ),
    "casts": lambda x, h, i, mask: (
        *(x.half(), h.half(), x.int(), h.long(), i.bool(), x.bool(), mask.bfloat16(), mask.int()),
        *(i.to(torch.float16), x.to(h.dtype), x.type_as(i), x.to(x.device, torch.int64)),
    ),
    "sums": lambda x, h, i, mask: (
        *(x.sum(-1), h.sum(1, keepdim=True), i.sum(dim=-1), mask.sum(-1), x.mean(-1)),
        *(mask.any(-1), (i < 8).all(-1), torch.count_nonzero(i, 1), h.sum(-1, dtype=torch.float32)),
    ),
    "deviations": lambda x, h: (x.var(-1), h.std(1, keepdim=True), x.std(-1, correction=0)),
    "clamps in 16 bits": lambda odd, h, half: (
        *(odd.bfloat16().clamp(-1.001, 0.3), odd.half().clamp(max=1e-9), half.clamp(min=-0.7)),
        *(odd.bfloat16().fmin(h), h.fmax(odd.bfloat16()), odd.half().maximum(half).clamp_max(2)),
        odd.bfloat16().float().minimum(odd.flip(1)).bfloat16(),
    ),
    "sums in 32 bits": lambda i, big: (
        *((i << 28).sum(-1, dtype=torch.int32), groups(big).sum(-1, dtype=torch.int32)),
    ),
    "running sums": lambda x, odd, mask: (x.softmax(-1).cumsum(-1), odd.cumsum(1), mask.cumsum(1)),
    "extremes": lambda x, odd: (x.max(-1), x.min(1, keepdim=True), odd.amax(-1), odd.argmin(-1)),
    "extremes of integers": lambda i, big, mask: (
        *(i.amax(-1), i.amin(-1), big.max(-1), big.min(-1), mask.amax(-1), big.int().amax(-1)),
    ),
    "softmax": lambda x, h: (
        *(x.softmax(-1), F.log_softmax(h, dim=-1), h.logsumexp(-1)),
        torch.softmax(h, -1, dtype=torch.float32),
    ),
    "selection": lambda x: (x.topk(3), torch.topk(x, 2, largest=False), x[:, :6].sort(-1)),
    "slices": lambda x, i, mask: (
        *(x[:, 3:9], x[..., -2:], i[:, 1::5], x[:, 4], i[:, -1], mask[:, 0, None], x[:, 9:3]),
        *(x[:, [5, 1]], x.flip(-1), x.narrow(1, 2, 3), x.chunk(5, -1), i.split([4, 20], 1)),
    ),
    "gathers": lambda x, i, ids, order, bias, whole: (
        *(x.gather(1, ids), torch.gather(i, -1, ids), x[:, order], bias[ids], x[:, whole]),
        *(x.index_select(1, order), x.gather(-1, ids[:, 0].unsqueeze(-1)).squeeze(-1)),
    ),
    "an entry of each row": lambda x, ids: x[torch.arange(x.shape[0]), ids[:, 0]],
    "tables": lambda x, table, slot, ids: (
        *(x + table[slot], table[slot, 2], table[slot, None, :3].squeeze(1), (table * 2)[slot]),
        *(table.sum(-1)[slot], table[slot, ids[:, 0]]),
    ),
    "scatters": lambda x, i, ids: (
        *(x.scatter(1, ids, -inf), x.scatter_add(1, ids, x[:, :5]), F.one_hot(ids[:, 0], COLS)),
        torch.zeros_like(ids[:, :1]).expand(-1, COLS).scatter_add(1, ids, torch.ones_like(ids)),
    ),
    "joins": lambda x, i, t: (
        *(torch.cat([x, i[:, :2], t[:, None]], dim=-1), torch.stack([t, -t], 1)),
        *(x[:, :3].repeat(1, 2), x[:, :3].repeat_interleave(2, dim=1)),
    ),
    "new tensors": lambda x, ids, bias: (
        torch.arange(5, device=x.device) < ids[:, :1],
        torch.arange(2, 12, 2, device=x.device) + ids,
        *(torch.full_like(x, 2), x.new_ones(x.shape[0], 2), bias.expand_as(x)),
        torch.zeros(x.shape, dtype=torch.bool, device=x.device),
    ),
    "arguments as results": lambda x, t: (x, [t, x], None),
    "in place": in_place,
    "groups": lambda x, i: (
        *(groups(x).sum(-1), groups(x).mean(2), groups(x).max(-1), groups(x).argmin(-1)),
        *(groups(x).logsumexp(-1), groups(i).sum(-1), groups(i).amax(-1), groups(i > 5).any(-1)),
    ),
    "back from groups": lambda x, bias: (
        (groups(x) - groups(x).amax(-1, keepdim=True)).flatten(1),
        groups(x).softmax(-1).view_as(x),
        (groups(x) * x[:, None, :6] + bias[None, :6]).reshape(x.shape),
        groups(x).gather(-1, groups(x).topk(2).indices).flatten(1),
    ),
    "across groups": lambda x: (
        *(groups(x).sum(1), groups(x).amax(1), groups(x)[:, 1], groups(x)[:, :, -1]),
        *(groups(x)[:, 1:3, ::2].flatten(1), torch.cat([groups(x)] * 2, -1).flatten(1)),
    ),
    "pairs": lambda ids: (ids[:, :, None] == ids[:, None, :]).sum(-1),
    "a router as Transformers has it": hugging_face_router,
}


@pytest.mark.parametrize("name", FORMULAS)
def test_a_formula_means_what_it_does_in_pytorch(device, name):
    formula, given = FORMULAS[name], tensors()
    arguments = [given[each] for each in inspect.signature(formula).parameters]
    assert_agree(samp.jit(formula)(*moved(arguments, device)), formula(*arguments))
