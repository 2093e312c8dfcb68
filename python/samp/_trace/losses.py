"""The losses of `torch.nn.functional`. They compute in f32, and round once."""

from typing import Any

from samp._trace import modes
from samp._trace.errors import unsupported, wrong
from samp._trace.stand_ins import TensorStandIn
from samp._trace.traced import composes
from samp._trace.transposed import Transposed


@composes("cross_entropy")
def cross_entropy(
    logits: Any,
    target: Any,
    weight: Any = None,
    size_average: bool | None = None,
    ignore_index: Any = -100,
    reduce: bool | None = None,
    reduction: str = "mean",
    label_smoothing: Any = 0.0,
) -> Any:
    reduction = _reduction(reduction, size_average, reduce)
    logits = _classes_last(logits)
    # A run-time number cannot be looked at.
    is_known = type(label_smoothing) in (int, float)
    if is_known and not 0 <= label_smoothing <= 1:
        wrong(f"label_smoothing: expected 0 to 1, got {label_smoothing}")
    is_smoothed = not is_known or label_smoothing > 0
    x, classes = logits.float(), logits.shape[-1]
    logprobs = x.log_softmax(-1)

    if type(target) is Transposed or target.is_floating_point():
        if type(target) is Transposed or target.ndim == x.ndim:
            target = _classes_last(target)
        if target.ndim != x.ndim or target.shape[-1] != classes:
            wrong(f"expected probabilities like {logits}, or integer targets, got {target}")
        shares = target.float()
        if is_smoothed:
            shares = shares * (1 - label_smoothing) + label_smoothing / classes
        losses = -_weighted(shares * logprobs, weight).sum(-1)
        return _rounded(_reduced(losses, reduction), logits, target)

    losses, is_counted, weights = _picked(logprobs, target, weight, ignore_index)
    if is_smoothed:
        # The first spelling need not wait for the log-sum.
        plain = x.logsumexp(-1) - x.mean(-1)
        uniform = plain if weight is None else -_weighted(logprobs, weight).mean(-1)
        mixed = losses * (1 - label_smoothing) + uniform * label_smoothing
        losses = mixed if is_known else mixed.where(label_smoothing > 0, losses)
    return _rounded(_over_targets(losses, is_counted, weights, reduction), logits)


@composes("nll_loss")
def nll_loss(
    logprobs: Any,
    target: Any,
    weight: Any = None,
    size_average: bool | None = None,
    ignore_index: Any = -100,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Any:
    reduction = _reduction(reduction, size_average, reduce)
    logprobs = _classes_last(logprobs)
    picked = _picked(logprobs.float(), target, weight, ignore_index)
    return _rounded(_over_targets(*picked, reduction), logprobs)


@composes("kl_div")
def kl_div(
    logprobs: Any,
    target: Any,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    log_target: bool = False,
) -> Any:
    reduction = _reduction(reduction, size_average, reduce, "batchmean")
    if not logprobs.is_floating_point() or not target.is_floating_point():
        wrong(f"expected floats, got {logprobs} and {target}")
    x, y = logprobs.float(), target.float()
    terms = y.exp() * (y - x) if log_target else y.xlogy(y) - y * x
    if reduction == "batchmean":
        return _rounded(terms.sum() / logprobs.shape[0], logprobs, target)
    return _rounded(_reduced(terms, reduction), logprobs, target)


def _reduction(reduction: str, size_average: bool | None, reduce: bool | None, *more: str) -> str:
    if size_average is not None or reduce is not None:
        return "none" if reduce is False else "sum" if size_average is False else "mean"
    if reduction not in (known := ("none", "sum", "mean", *more)):
        wrong(f"reduction: expected one of {', '.join(known)}, got {reduction!r}")
    return reduction


def _classes_last(x: Any) -> Any:
    """PyTorch has them in dimension 1."""
    if type(x) is Transposed:
        if x.order != (0, x.ndim - 1, *range(1, x.ndim - 1)):
            x.refuse()
        x = x.source
    elif type(x) is not TensorStandIn or x.ndim != 2:
        unsupported(
            f"the classes are dimension 1, so expected a matrix, got {x!r}; for a batch write "
            "logits.flatten(0, -2) and target.flatten(), or logits.transpose(1, 2)"
        )
    if not x.is_floating_point():
        wrong(f"expected floats, got {x}")
    return x


def _weighted(x: Any, weight: Any) -> Any:
    return x if weight is None else x * weight.float()


def _picked(logprobs: Any, target: Any, weight: Any, ignore_index: Any) -> tuple[Any, Any, Any]:
    """Each row's loss, whether it counts, and its weight or None."""
    if target.ndim != logprobs.ndim - 1 or "int" not in str(target.dtype):
        wrong(f"expected an integer target for each row of {logprobs}, got {target}")
    losses = -logprobs.gather(-1, target[..., None])[..., 0]
    if weight is None:
        return losses, target != ignore_index, None
    if weight.ndim != 1 or weight[None].shape[-1] != logprobs.shape[-1]:
        wrong(f"expected a weight for each class of {logprobs}, got {weight}")
    weights = weight.float()[target]
    return losses * weights, target != ignore_index, weights


def _over_targets(losses: Any, is_counted: Any, weights: Any, reduction: str) -> Any:
    losses = losses.where(is_counted, 0.0)
    if reduction != "mean":
        return _reduced(losses, reduction)
    return losses.sum() / (is_counted if weights is None else weights.where(is_counted, 0.0)).sum()


def _reduced(x: Any, reduction: str) -> Any:
    return x if reduction == "none" else getattr(x, reduction)()


def _rounded(result: Any, first: Any, *others: Any) -> Any:
    is_wide = modes.autocast_type() or any(each.dtype != first.dtype for each in others)
    return result if is_wide else result.to(first.dtype)
