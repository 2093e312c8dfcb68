"""Filters that sort a whole row keep what eager PyTorch does, and need no sort for it."""

import functools
import math

import pytest

pytest.importorskip("torch")

import laws
import prefixes
import torch

import samp
from samp._check.trial import Trial

KINDS = 18


@functools.cache
def arguments():
    """In bf16, so that tokens tie, but no two probabilities differ by rounding alone."""
    x = laws.hard_rows(torch.bfloat16)[0][:KINDS].repeat(2, 1)
    row = torch.arange(len(x))[:, None]
    p = torch.tensor([0.9, 0.5, 0.99, 0.3, 0.7])[row % 5]
    return x, p, torch.tensor([1, 40, 300, 2000, 7, 64, laws.COLUMNS - 1])[row % 7]


def drawing(filter_):
    def program(x, p, k):
        x = x.float()
        found = filter_(x, p, k)
        logits = x.masked_fill(found, -math.inf) if found.dtype == torch.bool else found
        return found, samp.sample(logits, k[:, 0], 0).tokens

    return program


@pytest.mark.parametrize("filter_", prefixes.FILTERS)
def test_a_filter_keeps_what_pytorch_does(device, filter_):
    program, given = drawing(filter_), [each.to(device) for each in arguments()]
    function = samp.jit(program)
    assert "a prefix of the order needs no sort" in function.explain(*given)
    # PyTorch's running sums are the more exact on the CPU.
    for got, expected in zip(function(*given), program(*arguments()), strict=True):
        torch.testing.assert_close(got.cpu(), expected, rtol=0, atol=0, equal_nan=True)


@pytest.mark.parametrize("filter_", prefixes.FILTERS[:-2])
def test_a_draw_after_it_takes_one_read(filter_):
    function = samp.jit(lambda *given: drawing(filter_)(*given)[1])
    assert ": 1 launch, 1 read of " in function.explain(*arguments())


@pytest.mark.parametrize("filter_", [prefixes.top_p_ascending, prefixes.by_distance])
def test_every_schedule_finds_the_same_end(device, filter_):
    x, p, k = (each[:4].to(device) for each in arguments())
    given = torch.cat([x, *(x - step / 4 for step in range(7))], -1), p, k
    function = samp.jit(lambda *given: filter_(given[0].float(), *given[1:]))
    with samp.warm_up(1, 1000):
        function(*given)
    first, *others = [
        run.results[0] for run in Trial.of(functools.partial(function, *given)).runs()
    ]
    assert others
    assert all(torch.equal(first, each) for each in others)


@pytest.mark.parametrize("filter_", [prefixes.top_p_less_own, prefixes.top_p_by_threshold])
def test_bounds_at_and_past_the_ends(device, filter_):
    p = torch.tensor([-1, 0, 1e-9, 0.5, 1.5, math.inf, math.nan])[:, None]
    x, _, k = (each[: len(p)] for each in arguments())
    given, program = (x[:1].repeat(len(p), 1), p, k), drawing(filter_)
    dropped, _ = samp.jit(program)(*(each.to(device) for each in given))
    assert torch.equal(dropped.cpu(), program(*given)[0])


def test_a_top_p_of_one_drops_only_what_has_no_mass(device):
    x, p, k = (each[[0, 9]].to(device) for each in arguments())
    dropped, _ = samp.jit(drawing(prefixes.top_p_ascending))(x, p * 0 + 1, k)
    assert torch.equal(dropped, x.isneginf())
    x[:, 7] = 60
    assert not samp.jit(drawing(prefixes.top_p_less_own))(x, p * 0 + 1, k)[0].any()
