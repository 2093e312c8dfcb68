"""Sums, and the ops that sum exponentials. All add in f64."""

import dataclasses
import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from samp._check.reference import integers
from samp._check.reference.movement import concat, gather
from samp._check.reference.selection import as_index, count_ge, select
from samp._check.reference.value import (
    Op,
    Value,
    columns_of,
    each,
    exact,
    rounded,
    settled,
    spanning,
)

_LARGEST = torch.finfo(torch.float32).max
# Of a tree of f32 additions, relative to the sum of the terms' sizes.
_SUM_ERROR = 2e-6
# Of a normal f32, without its sign.
_LEAST_EXPONENT = 126


def _sum_floats(x: Value, error: float, dtype: torch.dtype) -> Value:
    x = each(Tensor.double, x)
    sizes = x.mid.abs() if x.is_exact else torch.maximum(x.low.abs(), x.high.abs())
    size = torch.where(sizes < math.inf, sizes, 0).sum(-1)
    total = rounded(settled(each(lambda y: y.sum(-1), x)), lambda _: error * size, dtype)
    # The order of the additions decides whether they overflow.
    return total.doubted(size > _LARGEST)


def _sum_integers(x: Value, dtype: torch.dtype) -> Value:
    total = each(lambda y: integers.wrapped(y.sum(-1), dtype), x)
    if x.is_exact:
        return total
    # Bounds that wrap around say nothing.
    low, high = x.low.double().sum(-1), x.high.double().sum(-1)
    wraps = (total.low.double() != low) | (total.high.double() != high)
    return total.doubted(x.unknown().any(-1), wraps & x.loose().any(-1))


def _sum(op: Op, x: Value, error: float = _SUM_ERROR) -> Value:
    if x.mid.is_floating_point():
        return _sum_floats(x, error, op.types[0])
    return _sum_integers(x, op.types[0])


def group_sum(op: Op, x: Value) -> Value:
    (rows, cols), groups = x.mid.shape, op.attributes["groups"]
    size = cols // max(groups, 1)
    # One thread may add up a whole group.
    error = _SUM_ERROR + 2.0**-24 * math.sqrt(size)
    return _sum(op, each(lambda y: y.reshape(rows, groups, size), x), error)


def _running(op: Op, x: Value, function: Callable[[Value], Value]) -> Value:
    (rows, cols), groups = x.mid.shape, op.attributes.get("groups", 1)
    grouped = each(lambda y: y.reshape(rows * groups, cols // groups), x)
    return each(lambda y: y.reshape(rows, cols), function(grouped))


def _from_first(mask: Tensor) -> Tensor:
    return mask.cumsum(1) > 0


def cumsum(op: Op, x: Value) -> Value:
    def of_integers(y: Value) -> Value:
        total = exact(integers.wrapped(y.mid.cumsum(1), op.types[0]))
        return total if y.is_exact else total.doubted(_from_first(y.loose()))

    def of_floats(y: Value) -> Value:
        y = each(Tensor.double, y)
        sizes = torch.maximum(y.low.abs(), y.high.abs())
        size = torch.where(sizes < math.inf, sizes, 0).cumsum(1)
        total = settled(each(lambda z: z.cumsum(1), y))
        return rounded(total, lambda _: _SUM_ERROR * size, op.types[0]).doubted(size > _LARGEST)

    return _running(op, x, of_floats if x.mid.is_floating_point() else of_integers)


def cumprod(op: Op, x: Value) -> Value:
    def of_integers(y: Value) -> Value:
        product = exact(integers.wrapped(y.mid.cumprod(1), op.types[0]))
        return product if y.is_exact else product.doubted(_from_first(y.loose()))

    def of_floats(y: Value) -> Value:
        y = each(Tensor.double, y)
        product, sizes = y.mid.cumprod(1), torch.maximum(y.low.abs(), y.high.abs())
        largest = sizes.cumprod(1)
        spread = torch.where(largest < math.inf, largest - product.abs(), 0)
        slack = torch.where(y.loose(), (y.high - y.low) / sizes, 0).cumsum(1) * largest
        roundings = columns_of(product) * 2.0**-24
        result = rounded(
            exact(product), lambda size: spread + slack.nan_to_num() + roundings * size, op.types[0]
        )
        # The order of the factors decides whether a part of them leaves the range of f32.
        logs = torch.where((sizes > 0) & (sizes < math.inf), sizes, 1).log2().cumsum(1)
        span = logs.cummax(1).values.clamp(min=0) - logs.cummin(1).values.clamp(max=0)
        return result.doubted(span > _LEAST_EXPONENT, _from_first(y.unknown()))

    return _running(op, x, of_floats if x.mid.is_floating_point() else of_integers)


def _log_error(size: Tensor) -> Tensor:
    return 1e-5 + 1e-6 * size


def _shift_of(x: Tensor) -> Tensor:
    if x.shape[1] == 0:
        return x.new_zeros((len(x), 1))
    top = x.amax(1, keepdim=True)
    return torch.where(top.abs() < math.inf, top, 0)


def _log_sum(x: Tensor) -> tuple[Tensor, Tensor]:
    """In two parts, since even f64 cannot add a small log to a logit of 1e38."""
    shift = _shift_of(x)
    return shift, (x - shift).exp().sum(1, keepdim=True).log()


def _normalized(x: Tensor, row: Tensor) -> Tensor:
    shift, log = _log_sum(row)
    return (x - shift) - torch.where(log < math.inf, log, math.nan)


def _log_probabilities(x: Value) -> Value:
    x = each(Tensor.double, x)
    mid = _normalized(x.mid, x.mid)
    if x.is_exact:
        return exact(mid)
    bounds = _normalized(x.low, x.high), _normalized(x.high, x.low).clamp(max=0)
    return spanning(mid, *bounds).doubted(x.unknown().any(1))


def logsumexp(op: Op, x: Value) -> Value:
    total = each(lambda y: torch.add(*_log_sum(y.double()))[:, 0], x)
    return rounded(settled(total), _log_error, op.types[0])


def log_softmax(op: Op, x: Value) -> Value:
    y = rounded(_log_probabilities(x), _log_error, torch.float32)
    # Widening a row changes nothing of its log-sum.
    return dataclasses.replace(y, raw=x.ranked, normalizer=x if x.normalizer else x.ranked)


def entropy(op: Op, x: Value) -> Value:
    logs = _log_probabilities(x)
    y = exact(-torch.where(logs.mid == -math.inf, 0, logs.mid.exp() * logs.mid).sum(1))
    if x.mid.shape[1] == 0:
        y = exact(y.mid + math.nan)
    if not logs.is_exact:
        # The slope of p log p, on average over a range that ends at p, is at most 2 - log p.
        change = (logs.high.exp() - logs.low.exp()) * (2 - logs.high)
        margin = torch.where(logs.high == -math.inf, 0, change).sum(1)
        y = spanning(y.mid, y.mid - margin, y.mid + margin).doubted(logs.unknown().any(1))
    return rounded(y, lambda size: 1e-5 + 1e-5 * size, op.types[0])


def softmax_mean(op: Op, x: Value, values: Value) -> Value:
    logs = _log_probabilities(x)

    def terms(log: Tensor, value: Tensor) -> Tensor:
        return torch.where(log == -math.inf, 0, log.exp() * value.double())

    y = exact(terms(logs.mid, values.mid))
    if not (logs.is_exact and values.is_exact):
        corners = [terms(a, b) for a in (logs.low, logs.high) for b in (values.low, values.high)]
        y = spanning(y.mid, *corners)
    # A weight may underflow in f32, which shows beside a huge value, and makes NaN of an infinite.
    is_lost = (logs.mid < -80) & (x.mid > -math.inf)
    sizes = values.mid.double().abs()
    is_huge = (is_lost & (sizes == math.inf)).any(1)
    lost = torch.where(is_lost & (sizes < math.inf), y.mid.abs(), 0).sum(1)
    size = torch.where(y.mid.abs() < math.inf, y.mid.abs(), 0).sum(1)
    # The kernel divides by the mass only after it has added.
    overflows = torch.where(sizes < math.inf, sizes, 0).sum(1) > _LARGEST
    mean = settled(each(lambda z: z.sum(1), y))
    if x.mid.shape[1] == 0:
        mean = exact(mean.mid + math.nan)
    mean = rounded(mean, lambda _: 2e-5 * size + lost, op.types[0])
    return mean.doubted(is_huge | (overflows & (size * x.mid.shape[1] > _LARGEST)))


def gather_logprobs(op: Op, logits: Value, tokens: Value) -> tuple[Value, Value, Value]:
    """Also for `sample`, whose last three results these are."""
    k, id_type = op.shapes[-3][1] - 1, op.types[-3]
    everything = log_softmax(op, logits) if op.attributes.get("normalize", True) else logits
    values, columns = select(op, everything, k)
    chosen = gather(op, everything, tokens)
    ids = concat(op, as_index(tokens, id_type)[:, None], as_index(columns, id_type))
    logprobs = each(Tensor.float, concat(op, chosen[:, None], values))
    return ids, logprobs, count_ge(op, everything, chosen)


OPS: dict[str, Callable[..., Any]] = {
    "sum": _sum,
    "group_sum": group_sum,
    **dict.fromkeys(["cumsum", "group_cumsum"], cumsum),
    **dict.fromkeys(["cumprod", "group_cumprod"], cumprod),
    "logsumexp": logsumexp,
    "log_softmax": log_softmax,
    "entropy": entropy,
    "softmax_mean": softmax_mean,
    "gather_logprobs": gather_logprobs,
}
