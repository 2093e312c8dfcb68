"""A stack in front of the rows, as in `torch.stack([a, b]).logsumexp(0)`. It stays a list."""

import functools
from collections.abc import Sequence
from typing import Any, NoReturn

from samp._trace.errors import unsupported, wrong
from samp._trace.stand_ins import TensorStandIn, call
from samp._trace.traced import ARITHMETIC, composes
from samp._trace.watch.tensors import has_tag

_REDUCTIONS = ("sum", "mean", "amax", "amin", "max", "min", "logsumexp", "var", "std", "any", "all")
# These take a dimension too, and keep it.
_ALONG = ("softmax", "log_softmax")
_CASTS = ("float", "half", "bfloat16", "to", "detach")


class Stacked:
    def __init__(self, parts: Sequence[Any]) -> None:
        self.parts = list(parts)
        self.ndim, self.dtype, self.device = parts[0].ndim + 1, parts[0].dtype, parts[0].device

    @property
    def shape(self) -> tuple[Any, ...]:
        return len(self.parts), *self.parts[0].shape

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return functools.partial(self._apply, name)

    @classmethod
    def __torch_function__(
        cls, function: Any, types: Any, arguments: Any = (), keywords: Any = None
    ) -> Any:
        if not arguments or type(arguments[0]) is not cls:
            cls.refuse()
        return arguments[0]._apply(function.__name__, *arguments[1:], **keywords or {})

    def _apply(self, name: str, *given: Any, **named: Any) -> Any:
        if name in _REDUCTIONS or name in _ALONG:
            dim, *rest = given or [named.pop("dim", None)]
            if type(dim) is not int or not -self.ndim <= dim < self.ndim:
                self.refuse()
            if dim % self.ndim:
                dim = dim % self.ndim - 1
                return _stacked([call(name, each, dim, *rest, **named) for each in self.parts])
            if name in _ALONG or rest or named.pop("keepdim", False):
                self.refuse()
            return call(name, call("stack", self.parts, -1), -1, **named)
        are_numbers = all(isinstance(each, (int, float)) for each in (*given, *named.values()))
        if name in _CASTS or (
            are_numbers and not name.endswith("_") and has_tag(name, "pointwise")
        ):
            return _stacked([call(name, each, *given, **named) for each in self.parts])
        return self.refuse()

    @staticmethod
    def refuse(*_: Any) -> NoReturn:
        unsupported(
            "a stack along dimension 0 would work across the rows, so it serves only to be reduced "
            "again, as in torch.stack([a, b]).logsumexp(0); stack along dim=-1"
        )


def _stacked(parts: Sequence[Any]) -> Stacked:
    if any(type(each) is not TensorStandIn for each in parts):
        Stacked.refuse()
    if len({(each.ndim, each.dtype) for each in parts}) > 1:
        wrong(f"stack: expected tensors of one rank and type, got {', '.join(map(repr, parts))}")
    return Stacked(parts)


def _define_operator(method: str) -> None:
    def operate(self: Stacked, *numbers: Any) -> Stacked:
        if not all(isinstance(each, (int, float)) for each in numbers):
            self.refuse()
        return _stacked([getattr(type(each), method)(each, *numbers) for each in self.parts])

    setattr(Stacked, method, operate)


for _name in *ARITHMETIC, *[f"r{each}" for each in ARITHMETIC], "neg", "lt", "le", "gt", "ge":
    _define_operator(f"__{_name}__")
for _name in "getitem", "setitem", "iter", "eq", "ne", "bool":
    setattr(Stacked, f"__{_name}__", Stacked.refuse)


@composes("stack")
def stack(tensors: Sequence[Any], dim: Any = 0) -> Any:
    if not tensors or any(type(each) is not TensorStandIn for each in tensors):
        return NotImplemented
    if type(dim) is not int or dim not in (0, -1 - tensors[0].ndim):
        return NotImplemented
    # A later write to one of them must not reach the stack.
    return _stacked([each.clone() for each in tensors])
