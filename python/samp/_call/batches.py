"""Rows that span several dimensions, as those of `[batch, time, V]` do."""

from collections.abc import Callable
from typing import Any

from samp._arguments import Values, is_tensor


class _Flattened:
    """The type and shape of a tensor, with its rows as one dimension."""

    def __init__(self, dtype: Any, shape: Values, row_rank: int) -> None:
        self.dtype = dtype
        self.shape = shape
        self.row_rank = row_rank


def row_rank(tensor: Any) -> int:
    """How many of the caller's dimensions its rows span."""
    return tensor.row_rank if isinstance(tensor, _Flattened) else 1


def rows_in(batch: Values) -> Any:
    rows = 1
    for each in batch:
        rows = rows * each
    return rows


def batch_among(values: Values) -> Values:
    """The leading dimensions of the first tensor of the highest rank, if that is over 2."""
    batch: Values = ()
    for each in values:
        if is_tensor(each) and len(each.shape) > max(2, len(batch) + 1):
            batch = tuple(each.shape)[:-1]
    return batch


def is_in_batch(value: Any, batch: Values) -> bool:
    return is_tensor(value) and tuple(value.shape)[: len(batch)] == batch


def rows_of(tensor: Any, batch: Values) -> Values:
    """The dimensions that are its rows."""
    return batch if batch and is_in_batch(tensor, batch) else (tensor.shape[0],)


def batch_of(
    owner: str, name_of: Callable[[int], str], arguments: Values, weights: Values | None = None
) -> Values:
    """For a traced function. Were a table allowed too, its size could change its meaning.

    `weights` has the places of the weights of products. Before the trace, any matrix of floats may
    be one.
    """
    batch = batch_among(arguments)
    for place, each in enumerate(arguments if batch else ()):
        if is_tensor(each) and len(each.shape) > 1 and not is_in_batch(each, batch):
            may_be_weight = len(each.shape) == 2 and "float" in str(each.dtype)
            if may_be_weight and (weights is None or place in weights):
                continue
            raise ValueError(
                f"{owner}: {name_of(place)}: expected rank 0 or 1, or the leading dimensions "
                f"{list(batch)} that another argument has, got the shape {list(each.shape)}"
            )
    return batch


def flattened(value: Any, batch: Values) -> Any:
    if not is_in_batch(value, batch):
        return value
    return _Flattened(value.dtype, (rows_in(batch), *tuple(value.shape)[len(batch) :]), len(batch))


def folded(value: Any, batch: Values) -> Any:
    """With the batch as one dimension. It is a copy if no one stride steps through the rows."""
    if not is_in_batch(value, batch):
        return value
    return value.reshape(rows_in(batch), *value.shape[len(batch) :])


def without_slices(values: Values, batch: Values) -> Values:
    """With a copy of each tensor through whose rows no one stride steps."""
    return tuple(folded(v, batch).reshape(v.shape) if is_in_batch(v, batch) else v for v in values)
