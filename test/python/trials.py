"""Checks of one traced function that the tests of several ops share."""

from functools import partial

import eager
import torch

import samp
from samp._check.trial import Trial


def width_on(device):
    """A wide row that ends inside a chunk. The emulator gets the shortest that has three."""
    return 151936 if device == "cuda" else 8300


def rows_on(device):
    return 256 if device == "cuda" else 2


def assert_like_eager(function, arguments, device, with_gradients=False, dtype=torch.float32):
    """Gives the traced function."""
    traced = samp.jit(function)
    got = eager.outcome(traced, arguments, device, with_gradients)
    eager.assert_same(got, eager.outcome(function, arguments, "cpu", with_gradients), dtype)
    return traced


def assert_like_reference(traced, arguments, device):
    """Under every schedule, and with the same bits."""
    moved = [each.to(device) if torch.is_tensor(each) else each for each in arguments]
    assert Trial.of(partial(traced, *moved)).first_fault() is None


def summary(traced, *arguments):
    return traced.explain(*arguments).partition("\n")[0].partition(": ")[2]
