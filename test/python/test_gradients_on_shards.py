"""Gradients on shards, where widths alone do not tell what is a shard and what is whole."""

import functools

import pytest

torch = pytest.importorskip("torch")

from ranks import Threads, firsts_of, piece  # noqa: E402
from shard_cases import randn  # noqa: E402
from test_gradients import gradients  # noqa: E402

import samp  # noqa: E402

SLOTS = torch.tensor([0, 1, 1])


def compare(ranks, widths, function, shards, *wholes):
    """With the unsharded call. The function takes the shards first."""
    total = shards[0].shape[-1]
    shards, wholes = ([v.to(ranks.device) for v in each] for each in (shards, wholes))
    results, expected = gradients(function, (*shards, *wholes))

    def work(group, first, width):
        call = functools.partial(function, shard=samp.Shard(group, first, total))
        # On a GPU, PyTorch's one thread for backwards would wait for the other ranks for ever.
        with torch.autograd.set_multithreading_enabled(False):
            got = gradients(call, (*[piece(v, first, width) for v in shards], *wholes))
        own = [piece(each, first, width).nan_to_num(0) for each in expected[: len(shards)]]
        torch.testing.assert_close(got, (results, (*own, *expected[len(shards) :])))

    return ranks.outcomes(work, list(zip(firsts_of(widths), widths, strict=True)))


@pytest.fixture
def ranks(device, monkeypatch):
    return Threads(device, monkeypatch)


@pytest.mark.parametrize(
    ("widths", "function"),
    [
        ([8, 8], lambda x, scale: (x * scale).log_softmax(-1).topk(8).values),
        ([1] * 3, lambda x, scale: (x * scale).logsumexp(-1, keepdim=True)),
    ],
)
def test_a_result_as_wide_as_a_shard_is_whole(ranks, widths, function):
    x = randn(3, sum(widths))
    assert not any(compare(ranks, widths, samp.jit(function), [x], torch.tensor(0.5)))


def test_an_op_called_directly(ranks):
    def call(x, **shard):
        return samp.topk(x, 8, **shard).values, samp.logsumexp(x, **shard)

    assert not any(compare(ranks, [8, 8], call, [randn(3, 16)]))


def test_a_slice_of_the_columns_gives_each_rank_its_own(ranks):
    sliced = samp.jit(lambda x, table, slot: (x + table[slot])[:, 2:12].logsumexp(-1))
    assert not any(compare(ranks, [9, 0, 9], sliced, [randn(3, 16), randn(2, 16, seed=1)], SLOTS))


@pytest.mark.parametrize(
    ("function", "wholes"),
    [
        (lambda x, bias: (x + bias).logsumexp(-1), [randn(16)]),
        (lambda x, bias: (x + bias).logsumexp(-1), [randn(3, 16)]),
        (lambda x, bias, slot: (x + bias[slot]).logsumexp(-1), [randn(2, 16), SLOTS]),
    ],
)
def test_every_rank_refuses_the_gradient_of_whole_columns(ranks, function, wholes):
    for each in compare(ranks, [16, 0], samp.jit(function), [randn(3, 16)], *wholes):
        assert isinstance(each, ValueError)
        assert "bias: on a shard, a whole tensor with a value for each column" in str(each)
