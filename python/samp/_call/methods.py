"""A traced function as a method. Each object has a function, and so traces, of its own."""

import ctypes
import functools
import inspect
import weakref
from collections.abc import Callable
from types import MethodType
from typing import Any

from samp import _torch
from samp._arguments import Values, as_number
from samp._call import dynamo
from samp._call.families import MOST_TRACES
from samp._trace.traced import is_tracing


def has_owner(names: Values, arguments: Values) -> bool:
    """As in `Loss.of(loss, x)`, and in a class method."""
    if names[:1] not in (("self",), ("cls",)) or arguments[0] is None:
        return False
    return as_number(arguments[0]) is None and not hasattr(type(arguments[0]), "__dlpack__")


class Bound:
    """What a method is to a plain function."""

    __func__: Any = None
    __self__: Any = None

    def __init__(self, function: Any, owner: Any) -> None:
        self.__func__, self.__self__ = function, owner
        # Dynamo would call `__get__` on the function itself.
        self._parts = function, owner

    def __call__(self, /, *arguments: Any, **keywords: Any) -> Any:
        if not _torch.is_compiling() and is_tracing():
            return self.__func__(self.__self__, *arguments, **keywords)
        return self._own()(*arguments, **keywords)

    def explain(self, /, *arguments: Any, **keywords: Any) -> str:
        return str(self._own().explain(*arguments, **keywords))

    def mlir(self, /, *arguments: Any, **keywords: Any) -> str:
        return str(self._own().mlir(*arguments, **keywords))

    def __eq__(self, other: object) -> bool:
        is_alike = isinstance(other, Bound) and other.__func__ is self.__func__
        return is_alike and other.__self__ is self.__self__  # type: ignore[attr-defined]

    def __hash__(self) -> int:
        return hash((self.__func__, id(self.__self__)))

    def _own(self) -> Any:
        function, owner = self._parts
        if _torch.is_compiling():
            name = _find_outside_graph(function._key, id(owner))
            return getattr(function._in_graphs, name)
        return function._methods.of(function, owner)


class _WeaklyBound:
    """So that a model's memory is freed when its user lets go of it."""

    def __init__(self, function: Callable[..., Any], owner: Callable[[], Any]) -> None:
        functools.update_wrapper(self, function, updated=())
        self.function, self.owner = function, owner
        self.__signature__ = inspect.signature(MethodType(function, owner()))
        self.__code__ = getattr(function, "__code__", None)

    def __call__(self, /, *arguments: Any, **keywords: Any) -> Any:
        return self.function(self.owner(), *arguments, **keywords)


def unwrapped(function: Any) -> tuple[Any, Callable[[], Any] | None]:
    """The function to watch, and a weak reference to its owner."""
    if isinstance(function, _WeaklyBound):
        return MethodType(function.function, function.owner()), function.owner
    return function, None


class Methods:
    def __init__(self, traced: Callable[[Any], Any]) -> None:
        self._traced = traced
        self._by_id: dict[int, Any] = {}

    def of(self, function: Any, owner: Any) -> Any:
        if (known := self._by_id.get(id(owner))) is not None:
            return known
        key = id(owner)
        reference: Callable[[], Any]
        try:
            reference = weakref.ref(owner, lambda _: self._by_id.pop(key, None))
        except TypeError:
            reference = functools.partial(lambda kept: kept, owner)
        # Some owners never go: they take no weak reference, or what the function reads holds them.
        for oldest in list(self._by_id)[: -4 * MOST_TRACES]:
            self._by_id.pop(oldest, None)
        own = self._traced(_WeaklyBound(function._function, reference))
        own._is_eager = function._is_eager
        return self._by_id.setdefault(key, own)


@dynamo.runs_outside_graph
def _find_outside_graph(key: str, address: int) -> str:
    """Dynamo can hand over no object but by its id. The frame that it compiles holds this one."""
    function = dynamo.named[key]
    own = function._methods.of(function, ctypes.cast(address, ctypes.py_object).value)
    setattr(function._in_graphs, f"method{id(own)}", own)
    return f"method{id(own)}"
