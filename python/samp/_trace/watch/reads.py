"""A value that a function reads from outside, as an expression that reads it again."""

import functools
import gc
import itertools
import operator
from collections.abc import Callable, Mapping
from types import BuiltinMethodType, MemberDescriptorType, MethodType
from typing import Any, NamedTuple

from samp._torch import Tensor, torch
from samp._trace.watch.kinds import is_library, own_attributes

# Larger tensors are not read again, and count as changed when PyTorch has written to them.
MOST_COMPARED = 4096


class Read(NamedTuple):
    # As the user would write it.
    label: str
    # Python, with {0} and so on for the operands. It may use `statics`, and the names in HELPERS.
    expression: str
    operands: tuple[Any, ...]
    value: Any


class _Absent:
    """The value of what does not exist."""


ABSENT = _Absent()


def attempt(read: Callable[[], Any]) -> Any:
    try:
        return read()
    except Exception:
        return ABSENT


def is_method(value: Any) -> bool:
    """Python's own, or that of a traced function."""
    return hasattr(type(value), "__func__") and hasattr(type(value), "__self__")


def function_of(method: Any, owner: Any) -> Any:
    """Each look-up makes a new method, which would also keep its owner alive."""
    return method.__func__ if is_method(method) and method.__self__ is owner else method


def contents(holder: Any) -> tuple[Any, ...]:
    """What a container or an array holds now."""
    if isinstance(holder, Mapping):
        return *holder.keys(), *holder.values()
    if isinstance(holder, Tensor):
        if holder.numel() > MOST_COMPARED and not holder.is_inference():
            return holder._version, holder.data_ptr()
        return tuple(holder.shape), holder.dtype, repr(holder.tolist())
    if hasattr(holder, "__array_interface__"):
        return holder.shape, holder.dtype, holder.tobytes()
    return tuple(holder)


def remembered(cache: Any) -> list[Any]:
    """The keys and results in a `functools.lru_cache`, which shows them only to the collector."""
    parts = [each for each in gc.get_referents(cache) if each is not vars(cache)]
    # A bounded cache lists its entries before its table. The other kind has them only there.
    table = next(each for each in reversed(parts) if type(each) is dict)
    is_bounded = cache.cache_info().maxsize is not None
    return [each for each in parts if each is not table] if is_bounded else [*contents(table)]


def remembers(cache: Any, entries: list[Any]) -> bool:
    return set(map(id, remembered(cache))).issuperset(map(id, entries))


def is_same(new: Any, old: Any, by_value: bool = True) -> bool:
    """Whether they trace alike. 1, 1.0 and True are equal but do not, and NaN does.

    With `by_value`, so do small tensors that have equal contents.
    """
    if new is old:
        return True
    kind = type(new)
    if kind is not type(old):
        return False
    if not is_library(kind.__module__) and not _have_same_fields(new, old, by_value):
        return False
    if isinstance(new, (float, complex)):
        return repr(new) == repr(old)
    if isinstance(new, (tuple, list)):
        return len(new) == len(old) and (
            all(map(operator.is_, new, old))
            or all(map(is_same, new, old, itertools.repeat(by_value)))
        )
    if isinstance(new, (dict, set, frozenset)) or hasattr(kind, "__array_interface__"):
        return is_same(contents(new), contents(old), by_value)
    if kind in (MethodType, BuiltinMethodType):
        return bool(new == old)
    if torch is not None and isinstance(new, Tensor):
        return by_value and new.numel() <= MOST_COMPARED and is_same(contents(new), contents(old))
    return attempt(lambda: new == old) is True and (
        not is_library(kind.__module__)
        or is_same(own_attributes(new), own_attributes(old), by_value)
    )


def _have_same_fields(new: Any, old: Any, by_value: bool) -> bool:
    """A user's `__eq__` may leave out what the function reads."""
    kind: Any = type(new)
    if kind.__eq__ is object.__eq__:
        return False
    slots, derived = _layout_of(kind)
    names = {*own_attributes(new), *own_attributes(old)} - derived
    return all(
        is_same(getattr(new, v, ABSENT), getattr(old, v, ABSENT), by_value)
        for v in (*slots, *names)
    )


@functools.lru_cache(1024)
def _layout_of(kind: type) -> tuple[list[str], set[str]]:
    """Its slots, and the attributes that only remember what follows from the others."""
    defined = [each for base in kind.__mro__ for each in vars(base).items()]
    return (
        [name for name, each in defined if isinstance(each, MemberDescriptorType)],
        {name for name, each in defined if isinstance(each, functools.cached_property)},
    )


HELPERS = {
    "ABSENT": ABSENT,
    "attempt": attempt,
    "contents": contents,
    "function_of": function_of,
    "is_same": is_same,
    "remembers": remembers,
}


def read_now(label: str, expression: str, *operands: Any) -> Read:
    value = attempt(lambda: _reader(expression, len(operands))(*operands))
    if value is ABSENT:
        expression = f"attempt(lambda: {expression})"
    return Read(label, expression, operands, value)


@functools.lru_cache(1024)
def _reader(expression: str, count: int) -> Any:
    names = [f"operand{i}" for i in range(count)]
    return eval(f"lambda {', '.join(names)}: {expression.format(*names)}", dict(HELPERS))
