"""Runs one function in eager PyTorch and under `samp.jit`, and compares values and gradients."""

import re

import torch

# Relative, and as a share of the largest entry, since terms of that size may cancel.
_TOLERANCES = {
    torch.float32: (2e-5, 4e-6),
    torch.float16: (4e-3, 4e-3),
    torch.bfloat16: (3e-2, 3e-2),
}


def leaves(nested):
    if isinstance(nested, tuple | list):
        return [leaf for each in nested for leaf in leaves(each)]
    return [nested]


def is_refusal(error, file):
    """Whether it is an error that samp raises on purpose, with a line of this file."""
    is_documented = isinstance(error, TypeError | ValueError) or "no gradient can" in str(error)
    return is_documented and re.match(rf"{re.escape(file)}:\d+: ", str(error)) is not None


def outcome(function, arguments, device="cpu", with_gradients=True):
    """The results, and the gradients of the floats among the arguments under seeded weights."""
    given = [v.detach().to(device, copy=True) if torch.is_tensor(v) else v for v in arguments]
    floats = [v for v in given if torch.is_tensor(v) and v.is_floating_point() and with_gradients]
    for each in floats:
        each.requires_grad_()
    results = leaves(function(*given))
    random = torch.Generator().manual_seed(0)
    weights = [(torch.randint(1, 9, v.shape, generator=random) / 4).to(v) for v in results]
    used = [i for i, each in enumerate(results) if each.requires_grad]
    found = [None] * len(floats)
    if used:
        found = torch.autograd.grad(
            [results[i] for i in used], floats, [weights[i] for i in used], allow_unused=True
        )
    gradients = [
        torch.zeros_like(v) if g is None else g for v, g in zip(floats, found, strict=True)
    ]
    return [[each.detach().cpu() for each in part] for part in (results, gradients)]


def assert_same(got, expected, dtype=torch.float32):
    """For two outcomes. `dtype` is the coarsest type on the way to them."""
    for kind, ours, theirs in zip(("result", "gradient"), got, expected, strict=True):
        assert len(ours) == len(theirs)
        for index, (a, b) in enumerate(zip(ours, theirs, strict=True)):
            if kind == "gradient":
                # PyTorch's NaN is often 0 * inf, where samp keeps a gradient of zero at zero.
                a = torch.where(b.isnan(), b, a)
            rtol = atol = 0
            if b.is_floating_point() and b.numel():
                rtol, share = max(_TOLERANCES[b.dtype], _TOLERANCES.get(dtype, (0, 0)))
                atol = share * max(1, b.nan_to_num(0, 0, 0).abs().max().item())
            torch.testing.assert_close(
                a, b, rtol=rtol, atol=atol, equal_nan=True, msg=f"{kind} {index}: {{}}".format
            )
