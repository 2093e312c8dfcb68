"""The forward and the backward of a function, as functions that `samp.jit` can trace.

Each traces the function and derives all gradients, so the two agree on what is saved.
"""

import warnings
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from samp import _torch
from samp._arguments import Values
from samp._gradients.reverse import Reversal, Share
from samp._gradients.saved import from_saved, to_save
from samp._gradients.values import identity
from samp._tracer.graph import Node, Value
from samp._tracer.stand_ins import run_on_stand_ins
from samp._tracer.traced import Traced

Body = Callable[..., Any]


class Differentiable(NamedTuple):
    """Marks a result of the forward."""

    result: Any


class Gradient(NamedTuple):
    """The parts of one argument's gradient."""

    # Shaped like the argument, or None.
    own: Any
    # To be summed over their rows.
    shared: Values
    # Pairs of rows, and the slots at which to add them.
    taken: Values


def mapped(function: Callable[[Any], Any], nested: Any) -> Any:
    if isinstance(nested, Differentiable) or not isinstance(nested, (tuple, list)):
        return function(nested)
    parts = [mapped(function, each) for each in nested]
    return type(nested)(parts) if type(nested) in (tuple, list) else type(nested)(*parts)


def leaves(nested: Any) -> list[Any]:
    if isinstance(nested, Differentiable) or not isinstance(nested, (tuple, list)):
        return [nested]
    return [leaf for each in nested for leaf in leaves(each)]


def _can_be_returned(leaf: Any) -> bool:
    """The tracer will say what is wrong with any other."""
    return isinstance(leaf, Traced) and leaf.ndim < 3 and leaf.value.rows is not None


def _values_of(shares: Sequence[Share]) -> list[Value]:
    return [v for each in shares for v in (each.values, each.slots) if v is not None]


def _input_like(result: Value, position: int) -> Value:
    node = Node("argument", "gradient", attributes={"position": position})
    return node.result(result.dtype, result.rank, result.rows, result.width)


class _Derivation:
    """To be made with gradients on, so that the function's own `torch.no_grad()` shows."""

    def __init__(
        self, function: Body, arguments: Values, statics: dict[str, Any], wanted: Sequence[int]
    ) -> None:
        self.returned = run_on_stand_ins(function, arguments, statics)
        self.results = [each.value for each in leaves(self.returned) if _can_be_returned(each)]
        self.reversal = Reversal(self.results, [arguments[each].value for each in wanted])
        self.differentiable = [each for each in self.results if self.reversal.has_gradient(each)]
        seeds = [(each, _input_like(each, i)) for i, each in enumerate(self.differentiable)]
        shares = self.reversal.shares(seeds)
        self.saved = to_save(_values_of(shares), [gradient for _, gradient in seeds])

    def marked(self, leaf: Any) -> Any:
        has_gradient = _can_be_returned(leaf) and self.reversal.has_gradient(leaf.value)
        return Differentiable(leaf) if has_gradient else leaf

    def warn_of_obstacles(self, name: str) -> None:
        obstacles = self.reversal.obstacles
        for node in dict.fromkeys(obstacles[each] for each in self.results if each in obstacles):
            warnings.warn_explicit(
                f"{name}: samp's results carry no gradient if they pass through this {node.name}. "
                "Detach its operand, or call under torch.no_grad().",
                UserWarning,
                *node.line,
            )


def forward_of(function: Body, name: str) -> Body:
    def forward(*arguments: Any, _wanted: Sequence[int], **statics: Any) -> Any:
        """The function's results, and what the backward needs."""
        with _torch.torch.enable_grad():
            derivation = _Derivation(function, arguments, statics, _wanted)
        derivation.warn_of_obstacles(name)
        return mapped(derivation.marked, derivation.returned), tuple(map(Traced, derivation.saved))

    forward.__name__ = name
    return forward


def backward_of(function: Body, name: str) -> Body:
    def backward(
        *given: Any,
        _count: int,
        _wanted: Sequence[int],
        _asked: Sequence[int],
        _spread: Sequence[int] = (),
        _in_place: bool = False,
        **statics: Any,
    ) -> Any:
        """A `Gradient` for each of the arguments `_asked`, which are among the `_wanted`.

        It takes the `_count` arguments, what was saved, and each result's gradient or None. Only
        the ranks' agreement reads `_spread`, the places of the shards among those.
        """
        arguments = given[:_count]
        with _torch.torch.enable_grad():
            derivation = _Derivation(function, arguments, statics, _wanted)
            saved = list(zip(derivation.saved, given[_count:], strict=False))
            gradients = zip(derivation.differentiable, given[_count + len(saved) :], strict=True)
            seeds = [(v, _alike(v, each)) for v, each in gradients if each is not None]
            stand_ins = {identity(value): _alike(value, each) for value, each in saved}
            shares = derivation.reversal.shares(seeds)
        return tuple(
            _gradient(arguments[each].value, shares, stand_ins, _in_place) for each in _asked
        )

    backward.__name__ = f"{name}_backward"
    return backward


def _alike(value: Value, argument: Traced) -> Value:
    assert value.rows is not None
    assert argument.value.rows is not None
    value.rows.tie(argument.value.rows)
    return argument.value


def _gradient(
    argument: Value, shares: Sequence[Share], saved: dict[bytes, Value], in_place: bool
) -> Gradient:
    own, shared, taken = None, [], []
    for share in shares:
        if share.argument is argument:
            values, *slots = map(Traced, from_saved(_values_of([share]), saved))
            if slots:
                taken.append((values, slots[0].expand(values.shape[0])))
            elif share.is_shared:
                shared.append(values)
            else:
                own = values
                own.value.overwrites = argument if in_place else None
    return Gradient(own, tuple(shared), tuple(taken))
