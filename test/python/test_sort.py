"""`sort` of any width and type, and `topk` with NaN last."""

from math import inf, nan

import pytest

import samp

torch = pytest.importorskip("torch")

from ranks import Spread, Threads, check  # noqa: E402
from trials import assert_like_eager, assert_like_reference, summary, width_on  # noqa: E402

BITS = {torch.float32: torch.int32, torch.bfloat16: torch.int16, torch.float16: torch.int16}


def awkward(cols, dtype):
    """With ties, both zeros, infinities and NaNs of any sign and payload, signalling ones too."""
    x = (3 * torch.randn(4, cols)).to(dtype)
    x[1] = x[1].round()
    x[2] = torch.tensor([0.0, -0.0, inf, -inf, nan, 1.0])[torch.randint(6, (cols,))]
    bits = BITS[dtype]
    x[3] = torch.randint(torch.iinfo(bits).min, torch.iinfo(bits).max, (cols,), dtype=bits).view(
        dtype
    )
    x[3, 1::2] = (torch.tensor(inf, dtype=dtype).view(bits) + 1).view(dtype)
    return x


def assert_picked(values, indices, x, expected):
    assert torch.equal(indices.cpu(), expected)
    bits = BITS[x.dtype]
    assert torch.equal(values.cpu().view(bits), x.view(bits).gather(1, expected))


@pytest.mark.parametrize(("dtype", "descending"), [(torch.float32, True), (torch.bfloat16, False)])
def test_a_wide_sort_is_stable_and_keeps_bits(device, dtype, descending):
    x = awkward(width_on(device), dtype)
    traced = samp.jit(lambda x: x.sort(-1, descending=descending))
    expected = x.sort(dim=-1, descending=descending, stable=True).indices
    assert_picked(*traced(x.to(device)), x, expected)
    if device == "cuda" or dtype == torch.bfloat16:
        assert_like_reference(traced, [x[:2]], device)


def test_widening_adds_no_digits():
    x = torch.empty(1, 5000, dtype=torch.float16)
    assert summary(samp.jit(lambda x: x.float().sort(-1).values), x).startswith("4 launches")


def test_ranks_and_the_way_back(device):
    def ranked(x):
        values, order = x.float().sort(dim=-1, descending=True, stable=True)
        return order.argsort(-1), torch.zeros_like(values).scatter(
            -1, order, values.exp().cumsum(-1)
        )

    assert_like_eager(ranked, [torch.randn(2, width_on(device)).bfloat16()], device, True)


@pytest.mark.parametrize("dtype", [torch.int32, torch.int64, torch.bool])
def test_integers(device, dtype):
    extreme = 1 if dtype == torch.bool else torch.iinfo(dtype).max
    x = torch.randint(-2, 2, (3, 40)) * (extreme // 2) + torch.randint(2, (3, 40))
    assert_like_eager(lambda x: x.sort(dim=-1, descending=True, stable=True), [x.to(dtype)], device)


def test_more_than_topk_selects_in_wide_groups(device):
    x = torch.randperm(16800).view(2, -1).float()
    assert_like_eager(lambda x: x.view(-1, 2, 4200).topk(4100).indices.flatten(1), [x], device)


def first_with_nan_last(x, largest=True):
    return (-x if largest else x).sort(dim=-1, stable=True).indices


@pytest.mark.parametrize(
    ("cols", "k", "dtype"),
    [
        (40, 1, torch.float32),
        (40, 30, torch.float16),
        (5000, 8, torch.bfloat16),
        (5000, 8, torch.float32),
        (20000, 600, torch.bfloat16),
    ],
)
def test_nan_last(device, cols, k, dtype):
    x = awkward(cols, dtype)
    x[0, k // 2 :] = nan
    assert_picked(*samp.topk(x.to(device), k, nan_last=True), x, first_with_nan_last(x)[:, :k])


def test_nan_is_last_among_the_smallest_anyway(device):
    x = awkward(40, torch.float32)
    found = samp.topk(x.to(device), 30, largest=False, nan_last=True)
    assert_picked(*found, x, first_with_nan_last(x, largest=False)[:, :30])


def test_nan_last_in_unsorted_ranges(device):
    x, k = awkward(40000, torch.bfloat16), 128
    x[0, 100:] = nan
    starts, lengths = torch.tensor([5, 0, 777, 3]), torch.tensor([30000, 100, 9000, 39997])
    ranges = {"starts": starts.to(device), "lengths": lengths.to(device)}
    indices = samp.topk(x.to(device), k, sorted=False, nan_last=True, **ranges).indices.cpu()
    for row, start, length, found in zip(x, starts, lengths, indices, strict=True):
        expected = start + first_with_nan_last(row[start : start + length])[:k]
        assert sorted(found[found >= 0].tolist()) == sorted(expected.tolist())


def test_nan_last_survives_rewrites(device):
    def best(x):
        kept = samp.truncate(x, top_k=9)
        return [
            samp.topk(each, 3, nan_last=True).indices
            for each in (x / x.abs().amin(-1, keepdim=True).nan_to_num(1), kept)
        ]

    x = torch.randn(2, 5000)
    x[0, 7] = nan
    for found in samp.jit(best)(x.to(device)):
        assert torch.equal(found.cpu(), first_with_nan_last(x)[:, :3])


def test_nan_last_on_shards(device, monkeypatch):
    x, lengths = awkward(50, torch.float32), torch.tensor([50, 3, 35, 40])
    ranks = Threads(device, monkeypatch)
    check(ranks, [31, 19], samp.topk, Spread(x), 25, lengths=lengths, nan_last=True)


def test_the_operator_takes_its_released_arguments_and_then_nan_last():
    x = torch.tensor([[1.0, nan, 2.0]])
    released = x, None, 1, True, True, None
    assert torch.ops.samp.topk(*released)[1].item() == 1
    assert torch.ops.samp.topk(*released, None, True)[1].item() == 2
    compiled = torch.compile(
        lambda x: samp.topk(x, 1, nan_last=True), backend="eager", fullgraph=True
    )
    assert compiled(x).indices.item() == 2
