"""`cumsum` and `cumprod` of any width, in rows and in groups."""

import pytest

import samp

torch = pytest.importorskip("torch")

from ranks import Spread, Threads, check  # noqa: E402
from trials import (  # noqa: E402
    assert_like_eager,
    assert_like_reference,
    rows_on,
    summary,
    width_on,
)


def running(x, whole, groups):
    x, whole = (each.view(each.shape[0], groups, -1) for each in (x, whole))
    return x.cumsum(-1).flatten(1), (1 + x / 64).cumprod(-1).flatten(1), whole.cumsum(-1).flatten(1)


# Around the lengths of the tree's levels, and of a chunk.
@pytest.mark.parametrize(
    ("groups", "size"), [(1, 1), (3, 17), (1, 35), (2, 290), (1, 4096), (300, 19), (2, 4097)]
)
def test_sizes(device, groups, size):
    x = torch.randn(3, groups * size)
    arguments = x, torch.randint(-(2**62), 2**62, x.shape)
    traced = assert_like_eager(lambda x, whole: running(x, whole, groups), arguments, device)
    if device == "cuda" or size == 290:
        assert_like_reference(traced, arguments, device)


def test_a_short_row_takes_one_launch():
    traced = samp.jit(lambda x: (x.topk(300).values.softmax(-1).cumsum(-1) < 0.9).sum(-1))
    assert summary(traced, torch.empty(1, 32000)) == "1 launch, 1 read of x"


def test_a_distribution_never_falls_and_stands_still_at_masked_tokens(device):
    cols = 151936 if device == "cuda" else 75000
    x = 3 * torch.randn(rows_on(device) // 2, cols).bfloat16()
    x[torch.rand(x.shape) < 0.5] = -torch.inf
    traced = samp.jit(lambda x: x.float().softmax(-1).cumsum(-1))
    sums = traced(x.to(device)).cpu()
    torch.testing.assert_close(sums, x.double().softmax(-1).cumsum(-1).float(), rtol=2e-5, atol=0)
    assert (sums.diff() >= 0).all()
    assert (sums.diff()[x[:, 1:].isinf()] == 0).all()


def test_wide_sums_have_the_same_bits_under_every_schedule(device):
    x = torch.randn(2, width_on(device))
    x[1, 5000], x[1, 8000] = torch.inf, torch.nan
    assert_like_reference(samp.jit(lambda x: x.cumsum(-1)), [x], device)


def test_gradients_around_zeros(device):
    x = 1 + torch.randn(4, 80) / 8
    x[1, 0], x[2, 25], x[3, [3, 9, 79]] = 0, 0, 0
    assert_like_eager(lambda x: (x.cumsum(-1), x.cumprod(-1)), [x], device, True)
    assert_like_eager(
        lambda x: x.view(-1, 2, 40).cumprod(-1).cumsum(-1).flatten(1), [x], device, True
    )


def test_the_lengths_of_many_matches_take_one_launch(device):
    def lengths(x):
        holds = (x > 0).view(x.shape[0], -1, 20)
        return holds.cumprod(-1).sum(-1), holds.flip(-1).float().cumprod(-1).sum(-1)

    x = torch.randn(2, 6000) + 1.5
    assert summary(assert_like_eager(lengths, [x], device), x).startswith("1 launch,")


def test_shards_exchange_whole_rows(device, monkeypatch):
    x = torch.randn(3, 4200)
    traced = samp.jit(lambda x: x.cumsum(-1).amax(-1))
    check(Threads(device, monkeypatch), [2100, 2100], traced, Spread(x))
