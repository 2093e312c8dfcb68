"""`weight.T`, which no kernel can compute. Only a product or a loss takes it."""

from collections.abc import Sequence
from typing import Any, NoReturn

from samp import _torch
from samp._trace import stand_ins
from samp._trace.errors import current_line, wrong
from samp._trace.traced import ARITHMETIC, OTHER_OPERATORS, composes

# These mean the same before and after it.
_ENTRYWISE = ("to", "type", "type_as", "float", "half", "bfloat16", "detach", "contiguous", "clone")


class Transposed:
    """`source`, with its dimensions in another `order`."""

    def __init__(self, source: Any, order: Sequence[int]) -> None:
        self.source, self.order, self._line = source, tuple(order), current_line()

    @property
    def shape(self) -> tuple[Any, ...]:
        return tuple(self.source.shape[each] for each in self.order)

    def __repr__(self) -> str:
        return f"the transpose of {self.source}"

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if name in ("ndim", "dtype", "device"):
            return getattr(self.source, name)
        if name in _ENTRYWISE:
            method = getattr(self.source, name)
            return lambda *given, **named: Transposed(method(*given, **named), self.order)
        if name in ("T", "mT"):
            return stand_ins.call(name, self)
        if name in ("t", "transpose", "permute"):
            return lambda *given, **named: stand_ins.call(name, self, *given, **named)
        return self.refuse()

    def __rmatmul__(self, hidden: Any) -> Any:
        return stand_ins.call("matmul", hidden, self)

    @classmethod
    def __torch_function__(cls, *given: Any) -> Any:
        return stand_ins.StandIn.__torch_function__(*given)

    def refuse(self, *_: Any) -> NoReturn:
        raise TypeError(
            f"{self._line}: T cannot be traced here: a kernel handles each row alone, so {self} "
            "serves only as the weight in hidden @ weight.T, or as the logits of cross_entropy"
        )


for _name in *ARITHMETIC, *[f"r{v}" for v in ARITHMETIC if v != "matmul"], *OTHER_OPERATORS:
    setattr(Transposed, f"__{_name}__", Transposed.refuse)


@composes("permute")
def permute(x: Any, *order: Any, dims: Any = None) -> Any:
    given = dims or (order[0] if order and isinstance(order[0], (tuple, list)) else order)
    axes = [each + x.ndim * (each < 0) for each in given]
    if sorted(axes) != list(range(x.ndim)):
        wrong(f"expected an order of the dimensions of {x}, got {list(given)}")
    if type(x) is Transposed:
        x, axes = x.source, [x.order[each] for each in axes]
    x = x.detach() if _torch.is_under_no_grad() else x
    return x if axes == sorted(axes) else Transposed(x, axes)


@composes("transpose", "swapaxes")
def transpose(x: Any, dim0: int, dim1: int) -> Any:
    order = list(range(x.ndim))
    order[dim0], order[dim1] = order[dim1], order[dim0]
    return permute(x, order)


composes("T", "t")(lambda x: permute(x, [*reversed(range(x.ndim))]))
composes("mT")(lambda x: transpose(x, -1, -2))
