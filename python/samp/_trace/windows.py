"""Columns that move along their row: padding, rotation, differences and sliding windows."""

import functools
import operator
from collections.abc import Sequence
from typing import Any

from samp._trace.elementwise import where
from samp._trace.errors import unsupported, wrong
from samp._trace.indexing import narrow
from samp._trace.reductions import along
from samp._trace.shapes import cat, columns, inner_axis, pick, shaped, with_adjoint
from samp._trace.traced import Traced, among, lift, traces


@traces("pad")
def pad(x: Traced, pad: Sequence[int], mode: str = "constant", value: Any = None) -> Traced:
    if len(pad) % 2 or len(pad) > 2 * x.ndim:
        wrong(f"pad: expected a pair of widths for each of the last dimensions of {x}, got {pad}")
    if mode not in ("constant", "reflect", "replicate", "circular"):
        wrong(f"pad: there is no mode {mode!r}")
    x = x.like(x.value)
    for place in range(0, len(pad), 2):
        before, after = map(operator.index, pad[place : place + 2])
        if before or after:
            axis = inner_axis(x, -1 - place // 2, "pad")
            x = along(x, axis, "pad", lambda v: _padded(v, before, after, mode, value))  # noqa: B023
    return x


def _padded(x: Traced, before: int, after: int, mode: str, value: Any) -> Any:
    """Along the last dimension. A negative width cuts."""
    count = x.inner[-1]
    if mode == "constant":
        start, end = max(-before, 0), count + min(after, 0)
        if end < start:
            wrong(f"pad: {before} and {after} cut more than the {count} columns of {x}")
        left, right = (
            [x.new_full((1, *x.inner[:-1], n), 0 if value is None else value)] if n > 0 else []
            for n in (before, after)
        )
        return cat([*left, x if end - start == count else x[..., start:end], *right], -1)
    most = {"reflect": count - 1, "circular": count}.get(mode)
    if count + before + after < 1 or (most is not None and max(before, after) > most):
        wrong(f"pad: the mode {mode} cannot add {before} and {after} columns to {x}")
    if min(before, after) < 0:
        unsupported(f"pad: the mode {mode} takes no negative width; slice the result")
    if mode == "circular":
        return cat([x[..., count - before :], x, x[..., :after]], -1)
    if mode == "reflect":
        left, right = x[..., 1 : before + 1], x[..., count - 1 - after : count - 1]
        return cat([v for v in (left.flip(-1), x, right.flip(-1)) if v.inner[-1]], -1)
    edges = (x[..., :1], before), (x, 1), (x[..., -1:], after)
    return cat([each.repeat_interleave(n, -1) for each, n in edges if n], -1)


@traces("roll")
def roll(x: Traced, shifts: Any, dims: Any = None) -> Traced:
    shifts, dims = among(shifts), among(dims) or [None]
    axes = [inner_axis(x, each, "roll") for each in dims]
    if len(shifts) != len(axes):
        wrong(f"roll: expected a shift for each of the dimensions {dims}, got {shifts}")
    x = x.like(x.value)
    for shift, axis in zip(shifts, axes, strict=True):
        count = x.shape[axis]
        if moved := count and operator.index(shift) % count:
            x = cat(
                [narrow(x, axis, count - moved, moved), narrow(x, axis, 0, count - moved)], axis
            )
    return x


@traces("diff")
def diff(x: Traced, n: int = 1, dim: int = -1, prepend: Any = None, append: Any = None) -> Traced:
    axis = inner_axis(x, dim, "diff")
    parts = [lift(each) for each in (prepend, x, append) if each is not None]
    x = cat(parts, axis) if n and len(parts) > 1 else x.like(x.value)
    for _ in range(min(n, x.shape[axis])):
        later, earlier = (narrow(x, axis, each, x.shape[axis] - 1) for each in (1, 0))
        x = later ^ earlier if x.value.dtype == "bool" else later - earlier
    return x


@traces("unfold")
def unfold(x: Traced, dimension: int, size: int, step: int) -> Traced:
    inner_axis(x, dimension, "unfold")
    if x.ndim != 2:
        unsupported(f"unfold adds a dimension, and so takes a matrix, got {x}")
    size, step = operator.index(size), operator.index(step)
    if not 0 <= size <= x.inner[0] or step < 1:
        wrong(f"unfold: {x} has no windows of {size} columns at steps of {step}")
    count = (x.inner[0] - size) // step + 1
    if size == step:
        return shaped(x[:, : count * size].value, (count, size))
    index, divisor = columns(count * size), max(size, 1)
    windows = shaped(pick(x.value, index // divisor * step + index % divisor), (count, size))
    return with_adjoint(windows, functools.partial(_folded, cols=x.inner[0], step=step))


def _folded(windows: Traced, cols: int, step: int) -> Any:
    """For each column, the sum of its entries in all windows."""
    count, size = windows.inner
    overlap = -(-size // step)
    index = columns(cols * overlap)
    window = index // overlap // step - index % overlap
    place = index // overlap - window * step
    is_inside = (window >= 0) & (window < count) & (place < size)
    entries = where(is_inside, Traced(pick(windows.value, window * size + place)), 0.0)
    return shaped(entries.value, (cols, overlap)).sum(-1)
