"""Compares a traced function that PyTorch can also run with that: its results and gradients."""

import torch
from torch.utils._pytree import tree_leaves

import samp

ROWS, DEPTH, COLUMNS = 12, 8, 50


def problem(device="cpu", dtype=torch.float32, rows=ROWS, depth=DEPTH, columns=COLUMNS, seed=0):
    """Tensors by the names that the functions give their parameters."""
    generator = torch.Generator().manual_seed(seed)

    def normal(*shape, has_gradient=True):
        made = torch.randn(shape, generator=generator).to(device, dtype)
        return made.requires_grad_(has_gradient)

    tokens = torch.randint(columns, (rows,), generator=generator).to(device)
    mask = torch.arange(rows, device=device) % 3 > 0
    return {
        **{"h": normal(rows, depth), "w": normal(columns, depth), "b": normal(columns)},
        **{"h2": normal(rows, depth + 2), "w2": normal(columns, depth + 2)},
        **{"x": normal(rows, columns), "y": normal(rows, columns), "v": normal(rows)},
        **{"t": tokens, "labels": tokens.where(mask, -100), "mask": mask, "scale": normal()},
        "classes": normal(columns, has_gradient=False).abs(),
        "temperature": 0.7,
    }


def arguments_of(function, given):
    return [given[each] for each in function.__code__.co_varnames[: function.__code__.co_argcount]]


def as_batch(given):
    by_row = ("h", "h2", "x", "y", "v", "t", "labels", "mask")
    return given | {name: given[name].unflatten(0, (3, -1)) for name in by_row}


def run(function, arguments, used=None, leaves=None):
    """The results, and the gradients of a loss that takes those numbered `used`, or all."""
    results = tree_leaves(function(*arguments))
    leaves = leaves or [each for each in arguments if getattr(each, "requires_grad", False)]
    loss = 0
    for place, each in enumerate(results):
        if each.requires_grad and (used is None or place in used):
            weights = torch.arange(each.numel(), device=each.device).view(each.shape) % 5 + place
            loss = loss + (each * (weights - 1.7)).sum()
    return results, torch.autograd.grad(loss, leaves, allow_unused=True, materialize_grads=True)


def assert_close(got, expected):
    torch.testing.assert_close(got, expected, atol=1e-4, rtol=1e-4, equal_nan=True)


def compare(function, given, used=None):
    arguments = arguments_of(function, given)
    got, expected = run(samp.jit(function), arguments, used), run(function, arguments, used)
    assert_close(got, expected)
    assert [each.requires_grad for each in got[0]] == [each.requires_grad for each in expected[0]]
