"""The forward and the backward of a function, as functions that `samp.jit` can trace.

Each replays the function's record and derives all gradients, so the two agree on what is saved.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from samp._arguments import Values
from samp._differentiate.reverse import Reversal, Share
from samp._differentiate.saved import as_computed, from_saved, to_save
from samp._differentiate.values import identity
from samp._nested import leaves, mapped
from samp._trace.graph import Node, Value
from samp._trace.record import Record
from samp._trace.traced import Traced

Body = Callable[..., Any]


class Differentiable(NamedTuple):
    """Marks a result of the forward."""

    result: Any


class Blocked(NamedTuple):
    """Marks a result that depends on an argument in a way that has no gradient."""

    result: Any


MARKS = Differentiable, Blocked


@functools.lru_cache(1024)
def _blocked_by(why: str) -> type[Blocked]:
    """Only the types of a trace's results reach its caller, so the type has the reason."""
    return type("Blocked", (Blocked,), {"why": why, "__slots__": ()})


class Gradient(NamedTuple):
    """The parts of one argument's gradient."""

    # Shaped like the argument, or None.
    own: Any
    # To be summed over their rows.
    shared: Values
    # Pairs of rows, and the slots at which to add them.
    taken: Values


def marked_among(results: Any) -> Values:
    """What the forward's results hold in the mark `Differentiable`."""
    return tuple([v.result for v in leaves(results, MARKS) if isinstance(v, Differentiable)])


def _values_of(shares: Sequence[Share]) -> list[Value]:
    return [v for each in shares for v in (each.values, each.slots) if v is not None]


def _input_like(result: Value, position: int) -> Value:
    node = Node("argument", "gradient", attributes={"position": position})
    return node.result(result.dtype, result.rank, result.rows, result.width)


class _Derivation:
    def __init__(self, record: Record, arguments: Values, wanted: Sequence[int]) -> None:
        self.returned = record.replay(*arguments)
        self.results = [each.value for each in leaves(self.returned)]
        self.reversal = Reversal(self.results, [arguments[each].value for each in wanted])
        self.differentiable = [each for each in self.results if self.reversal.has_gradient(each)]
        seeds = [(each, _input_like(each, i)) for i, each in enumerate(self.differentiable)]
        shares = self.reversal.shares(seeds)
        self.saved = to_save(_values_of(shares), [gradient for _, gradient in seeds])

    def marked(self, name: str, leaf: Traced) -> Any:
        if why := self.reversal.why_not(name, leaf.value):
            return _blocked_by(why)(leaf)
        return Differentiable(leaf) if self.reversal.has_gradient(leaf.value) else leaf


def forward_of(record: Record, name: str) -> Body:
    def forward(*arguments: Any, _wanted: Sequence[int], _spread: Sequence[int] = ()) -> Any:
        """The function's results, and what the backward needs."""
        derivation = _Derivation(record, arguments, _wanted)
        results = mapped(functools.partial(derivation.marked, name), derivation.returned)
        return results, tuple(map(Traced, as_computed(derivation.saved, derivation.results)))

    forward.__name__ = name
    return forward


def backward_of(record: Record, name: str) -> Body:
    def backward(
        *given: Any,
        _count: int,
        _wanted: Sequence[int],
        _asked: Sequence[int],
        _spread: Sequence[int] = (),
        _in_place: bool = False,
    ) -> Any:
        """A `Gradient` for each of the arguments `_asked`, which are among the `_wanted`.

        It takes the `_count` arguments, what was saved, and each result's gradient or None. Only
        the ranks' agreement reads `_spread`, the places of the shards among those.
        """
        arguments = given[:_count]
        derivation = _Derivation(record, arguments, _wanted)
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
