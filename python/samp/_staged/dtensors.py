"""A call with DTensors, as one on each rank's own tensors."""

import functools
from typing import Any

from samp._arguments import Values
from samp._shard.shard import Shard
from samp._torch import Tensor, is_compiling, torch


def is_dtensor(value: Any) -> bool:
    return isinstance(value, Tensor) and hasattr(value, "device_mesh")


def gathered(arguments: Values) -> Values:
    """For plain hidden states. As under FSDP, the gradient is the mean of those of the ranks."""
    return tuple([_gathered(each) if is_dtensor(each) else each for each in arguments])


def _gathered(x: Any) -> Any:
    summed = [torch.distributed.tensor.Partial()] * x.device_mesh.ndim
    return _Shared.apply(x.full_tensor(grad_placements=summed), x.device_mesh.size())


class _Shared(torch.autograd.Function if torch else object):  # type: ignore[misc]
    """Divides the gradient by the number of ranks. Not every backend can average."""

    @staticmethod
    def forward(context: Any, x: Any, ranks: int) -> Any:
        context.ranks = ranks
        return x.view_as(x)

    @staticmethod
    def backward(context: Any, gradient: Any) -> Values:
        return gradient / context.ranks, None


class Layout:
    """Weights that are split by vocabulary stay so, and all else becomes whole on every rank.

    `weights` has the position of each argument that may be split, and the axis of its columns.
    """

    def __init__(self, arguments: Values, weights: Values) -> None:
        self._mesh = next(iter([v.device_mesh for v in arguments if is_dtensor(v)]))
        self._weights, self._dimension = weights, None
        self.shard: Shard | None = None
        totals = [arguments[at].shape[axis] for at, axis in weights]
        for at, axis in weights if totals == totals[:1] * len(totals) else ():
            placements = arguments[at].placements if is_dtensor(arguments[at]) else ()
            for dimension, each in enumerate(placements):
                if each.is_shard(axis):
                    self._dimension = dimension
        if self._dimension is not None:
            width = -(-totals[0] // self._mesh.size(self._dimension))
            first = self._mesh.get_local_rank(self._dimension) * width
            group = self._mesh.get_group(self._dimension)
            self.shard = (Shard if is_compiling() else _kept_shard)(group, first, totals[0])

    def _placements(self, axis: int | None) -> list[Any]:
        kinds = torch.distributed.tensor
        return [
            kinds.Shard(axis) if axis is not None and i == self._dimension else kinds.Replicate()
            for i in range(self._mesh.ndim)
        ]

    def local(self, arguments: Values) -> Values:
        given, axes = list(arguments), dict(self._weights if self.shard is not None else ())
        for at, each in enumerate(given):
            if at in axes and not is_dtensor(each):
                each = self._spread(each, None)
            if is_dtensor(each):
                given[at] = each.redistribute(self._mesh, self._placements(axes.get(at))).to_local()
        return tuple(given)

    def result(self, local: Any, columns: int | None) -> Any:
        if columns is None or columns == local.shape[-1]:
            return self._spread(local, None)
        shape = *local.shape[:-1], columns
        stride = torch._prims_common.make_contiguous_strides_for(shape)
        return self._spread(local, local.ndim - 1, shape=torch.Size(shape), stride=stride)

    def _spread(self, local: Any, axis: int | None, **layout: Any) -> Any:
        new = torch.distributed.tensor.DTensor.from_local
        return new(local, self._mesh, self._placements(axis), run_check=False, **layout)


_kept_shard = functools.lru_cache(64)(Shard)
