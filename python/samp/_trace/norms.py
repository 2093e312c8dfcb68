"""Lengths of vectors, and what divides by them."""

import math
from typing import Any

from samp._trace.dtypes import FLOATS
from samp._trace.elementwise import as_type, differentiated_as, result_type, where
from samp._trace.errors import unsupported, wrong
from samp._trace.shapes import broadcast, inner_axis
from samp._trace.traced import Traced, lift, traces


def _length(x: Traced, p: float, dim: Any, keepdim: bool) -> Any:
    if p == 0:
        return differentiated_as((x != 0).sum(dim, keepdim).float(), (x * 0).sum(dim, keepdim))
    if math.isinf(p):
        return x.abs().amax(dim, keepdim) if p > 0 else x.abs().amin(dim, keepdim)
    if p == 1:
        return x.abs().sum(dim, keepdim)
    total = (x.square() if p == 2 else x.abs().pow(p)).sum(dim, keepdim)
    root = total.sqrt() if p == 2 else total.pow(1 / p)
    # The root has no slope at zero, where PyTorch gives a gradient of zero.
    return differentiated_as(root, where(total == 0, 0, root))


@traces("linalg_vector_norm", "linalg_norm")
def vector_norm(
    x: Traced, ord: Any = 2, dim: Any = None, keepdim: bool = False, *, dtype: Any = None
) -> Any:
    inner_axis(x, dim, "norm")
    if x.value.dtype not in FLOATS:
        wrong(f"norm needs floats, got {x.dtype}; use .float()")
    if isinstance(ord, str):
        unsupported(f"norm is traced for vectors, and so p is a number, got {ord!r}")
    x = x if dtype is None else x.to(dtype)
    length = _length(x.float(), 2 if ord is None else float(ord), dim, keepdim)
    return as_type(length, x.value.dtype)


@traces("norm")
def norm(
    x: Traced, p: Any = "fro", dim: Any = None, keepdim: bool = False, dtype: Any = None
) -> Any:
    return vector_norm(x, 2 if isinstance(p, str) and p == "fro" else p, dim, keepdim, dtype=dtype)


@traces("normalize")
def normalize(x: Traced, p: Any = 2.0, dim: Any = 1, eps: Any = 1e-12) -> Any:
    return x / vector_norm(x, p, dim, keepdim=True).clamp(min=eps)


@traces("cosine_similarity")
def cosine_similarity(x1: Any, x2: Any, dim: int = 1, eps: Any = 1e-8) -> Any:
    dtype = result_type(lift(x1), lift(x2))
    if dtype not in FLOATS:
        wrong("cosine_similarity needs floats; use .float()")
    x, y = broadcast(lift(x1).float(), lift(x2).float())
    # Dividing last takes one pass. PyTorch's gradient passes through the clamp.
    lengths = [vector_norm(each, 2, dim) for each in (x, y)]
    first, second = (differentiated_as(each.clamp(min=eps), each) for each in lengths)
    return as_type((x * y).sum(dim) / first / second, dtype)
