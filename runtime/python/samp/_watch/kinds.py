"""Which objects can change, and how that shows."""

import contextvars
import functools
import io
import logging
import numbers
import os
import random
import sys
import time
from collections import deque
from collections.abc import Iterator, Mapping
from pathlib import Path
from types import BuiltinFunctionType, FunctionType, MethodType, ModuleType
from typing import Any

from samp._torch import Tensor

CONSTANTS = (type(None), numbers.Number, str, bytes, range, slice, io.IOBase, logging.Logger)
CONTAINERS = (list, set, deque, bytearray, Mapping)

_LIBRARIES = ("samp", "torch", "numpy", "tvm_ffi")
_STANDARD_FOLDER = str(Path(os.__file__).parent)
_CLOCKS = (time.time, time.time_ns, time.monotonic, time.perf_counter)


@functools.cache
def is_library(module: str | None) -> bool:
    """Whether its globals are taken to be constants."""
    package = (module or "").partition(".")[0]
    if package not in sys.stdlib_module_names:
        # The second is that of a named tuple's generated constructor.
        return package in _LIBRARIES or package.startswith("namedtuple_")
    file = getattr(sys.modules.get(package), "__file__", None)
    return file is None or str(file).startswith(_STANDARD_FOLDER)


def is_of_library(value: Any) -> bool:
    """For a module or a class. Any other object may be the user's own."""
    if isinstance(value, ModuleType):
        return is_library(value.__name__)
    return isinstance(value, type) and is_library(value.__module__)


def is_setting(function: Any) -> bool:
    """Whether it tells one of PyTorch's, such as the grad mode."""
    if not isinstance(function, BuiltinFunctionType):
        return False
    is_torch = function.__module__ in ("torch", "torch._C")
    return is_torch and function.__name__.startswith(("is_", "get_"))


def is_getter(function: Any, owner: Any) -> bool:
    """Whether it only looks something up, and so can be called again."""
    if isinstance(owner, (Mapping, contextvars.ContextVar)):
        return getattr(function, "__name__", "") == "get"
    return function is os.getenv


def never_repeats(value: Any) -> bool:
    """A clock, an iterator, or a source of random numbers."""
    owner = value.__self__ if isinstance(value, (MethodType, BuiltinFunctionType)) else value
    is_numpys = type(owner).__module__.startswith("numpy.random")
    is_clock = any(value is each for each in _CLOCKS)
    return is_clock or is_numpys or isinstance(owner, (random.Random, Iterator))


def is_array(value: Any) -> bool:
    return isinstance(value, Tensor) or hasattr(type(value), "__array_interface__")


def is_built_in(definition: Any) -> bool:
    """A method of a class that is written in C."""
    return hasattr(definition, "__objclass__") and callable(definition)


def own_attributes(value: Any) -> Any:
    """Those that it does not get from its class."""
    return getattr(value, "__dict__", {})


def classes_of(value: Any) -> tuple[type, ...]:
    return (value if isinstance(value, type) else type(value)).__mro__


def users_classes_of(value: Any) -> list[type]:
    return [each for each in classes_of(value) if not is_library(each.__module__)]


def methods_of(classes: tuple[type, ...]) -> list[tuple[FunctionType, bool]]:
    """Each comes with whether it takes an instance."""
    methods: list[tuple[Any, bool]] = []
    for each in [definition for kind in classes for definition in vars(kind).values()]:
        if isinstance(each, (staticmethod, classmethod)):
            methods.append((each.__func__, False))
        else:
            methods.append((each.fget if isinstance(each, property) else each, True))
    return [(each, takes) for each, takes in methods if isinstance(each, FunctionType)]
