"""Finds all that a function can reach outside itself, before it runs.

It follows the paths of the function's bytecode through the real objects. Where a path ends at an
object, that *escapes*: any code may be handed it. Its items then count as read, as does each of its
attributes whose name some code uses on a value that no path leads to.
"""

import contextvars
import enum
import functools
import inspect
import io
import logging
import numbers
import os
import random
import sys
import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path as File
from types import BuiltinFunctionType, FunctionType, MethodType, ModuleType
from typing import Any

from samp._torch import Tensor, torch
from samp._watch.paths import Path, Step, reading_of
from samp._watch.reads import ABSENT, HELPERS, Read, attempt, is_method

_MOST_READS = 20_000
# Objects such as mocks make up a new attribute for every name.
_DEEPEST_MADE_UP = 4

_LIBRARIES = ("samp", "torch", "numpy")
_STANDARD_FOLDER = str(File(os.__file__).parent)
_CONSTANTS = (type(None), numbers.Number, str, bytes, range, slice, io.IOBase, logging.Logger)
_CONTAINERS = (list, set, deque, bytearray, Mapping)
_WRITERS = ("add", "append", "appendleft", "clear", "extend", "insert", "update")
_CLOCKS = (time.time, time.time_ns, time.monotonic, time.perf_counter)
_GRAD_MODES = (torch.is_grad_enabled, torch.is_inference_mode_enabled) if torch else ()
# With one of these in use, no name tells which attributes are read.
_REFLECTIVE_BUILT_INS = ("getattr", "hasattr", "vars", "eval", "globals")
_REFLECTIVE = ("__dict__", "asdict", "astuple", "attrgetter", "methodcaller")
_CONSTRUCTORS = ("__new__", "__init__", "__post_init__")
# The special methods that a formula has no use for, or that a path names if it uses them.
_UNUSED = {
    f"__{each}__"
    for each in (
        *("repr", "hash", "dir", "del", "copy", "deepcopy", "getstate", "setstate", "reduce"),
        *("reduce_ex", "getattr", "getattribute", "setattr", "delattr", "setitem", "delitem"),
        *("init_subclass", "class_getitem", "replace", "eq", "ne", "lt", "le", "gt", "ge"),
    )
}


@functools.cache
def is_library(module: str | None) -> bool:
    """Whether its globals are taken to be constants."""
    package = (module or "").partition(".")[0]
    if package not in sys.stdlib_module_names:
        return package in _LIBRARIES
    file = getattr(sys.modules.get(package), "__file__", None)
    return file is None or str(file).startswith(_STANDARD_FOLDER)


def _is_of_library(value: Any) -> bool:
    """For a module or a class. Any other object may be the user's own."""
    if isinstance(value, ModuleType):
        return is_library(value.__name__)
    return isinstance(value, type) and is_library(value.__module__)


def _is_getter(function: Any, owner: Any) -> bool:
    """Whether it only tells a setting, and so can be called again."""
    name = getattr(function, "__name__", "")
    if isinstance(owner, (Mapping, contextvars.ContextVar)):
        return name == "get"
    is_torch = getattr(function, "__module__", None) in ("torch", "torch._C")
    return function is os.getenv or (is_torch and name.startswith(("is_", "get_")))


def _is_reflective(path: Path) -> bool:
    names = [path.name, *[each.key for each in path.steps if each.kind == "attribute"]]
    is_built_in = path.scope == "global" and len(names) == 1 and path.name in _REFLECTIVE_BUILT_INS
    return is_built_in or names[-1] in _REFLECTIVE


def _never_repeats(value: Any) -> bool:
    """A clock, an iterator, or a source of random numbers."""
    owner = value.__self__ if isinstance(value, (MethodType, BuiltinFunctionType)) else value
    is_numpys = type(owner).__module__.startswith("numpy.random")
    is_clock = any(value is each for each in _CLOCKS)
    return is_clock or is_numpys or isinstance(owner, (random.Random, Iterator))


class Search:
    def __init__(self, function: Any, statics: Mapping[str, Any]) -> None:
        self.reads: list[Read] = []
        self.asks_for_grad_mode = False
        self._known: dict[Any, Any] = {}
        # By their ids. Each has its label, and the number of made-up attributes on the way to it.
        self._escaped: dict[int, tuple[Any, str, int]] = {}
        self._names: dict[str, None] = {}
        self._words: set[str] = set()
        self._is_reflective = False
        self._pending: deque[Callable[[], object]] = deque()

        for name, value in statics.items():
            # The look-up of a trace has compared their values and their own types.
            if not isinstance(value, (_CONSTANTS, enum.Enum)) or repr(value) in ("0.0", "-0.0"):
                self.reads.append(Read(name, "statics[{0}]", (name,), value))
        if is_method(function):
            self._scan(function.__func__, "self", function.__self__, statics)
        elif isinstance(function, FunctionType):
            self._scan(function, function.__name__, ABSENT, statics)
        else:
            for name, value in ("self", function), *statics.items():
                self._escape(value, name)
        self._finish()

    def _finish(self) -> None:
        done = -1
        while done != len(self._known):
            done = len(self._known)
            while self._pending:
                self._pending.popleft()()
            for value, label, depth in list(self._escaped.values()):
                for name in self._names_for(value):
                    if self._is_new("loose", value, name):
                        self._read_loosely(value, label, name, depth)

    def _is_new(self, what: str, *objects: Any) -> bool:
        key = what, *[each if isinstance(each, str) else id(each) for each in objects]
        is_new = key not in self._known
        # Holding them keeps their ids apart.
        self._known.setdefault(key, objects)
        return is_new

    def _read(self, label: str, expression: str, *operands: Any) -> Any:
        key = expression, id(operands[0]), repr(operands[1:])
        if key not in self._known:
            value = attempt(lambda: _reader(expression, len(operands))(*operands))
            if value is ABSENT:
                expression = f"attempt(lambda: {expression})"
            self._known[key] = value
            self.reads.append(Read(label, expression, operands, value))
            if len(self.reads) > _MOST_READS:
                raise TypeError(
                    f"{label} is one of over {_MOST_READS} values from outside that the function "
                    "may read, which are too many to watch; pass what it needs as arguments"
                )
        return self._known[key]

    # Code

    def _scan(self, function: Any, label: str, owner: Any, statics: Mapping[str, Any]) -> None:
        """`owner` is the first argument, if that is known."""
        while "__wrapped__" in _own(function) and not (
            isinstance(function, FunctionType) or _own_classes(function)
        ):
            function = function.__wrapped__
        if not isinstance(function, FunctionType):
            for name, value in (label, function), (label, owner), *statics.items():
                self._escape(value, name)
            return
        if not self._is_new("scan", function, owner):
            return
        code, is_theirs = function.__code__, is_library(function.__globals__.get("__name__"))
        cells = dict(zip(code.co_freevars, function.__closure__ or (), strict=True))
        if hasattr(function, "__wrapped__"):
            self._pending.append(lambda: self._scan(function.__wrapped__, label, owner, statics))
        if is_theirs and owner is ABSENT:
            return
        bound = {name: (value, name) for name, value in statics.items()}
        if owner is not ABSENT:
            bound[code.co_varnames[0] if code.co_argcount else "*"] = owner, label
        reading = reading_of(code)
        parameters = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
        for name in list(bound):
            if name in reading.assigned or name not in parameters or "__class__" in cells:
                self._escape(*bound.pop(name))
        if not is_theirs:
            self._words |= reading.words
            defaults = (*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values())
            self._escape(defaults, f"the defaults of {function.__name__}")
        for path in reading.paths:
            if not is_theirs and _is_reflective(path):
                self._is_reflective = True
                if path.name in ("eval", "globals"):
                    self._escape(function.__globals__, "the globals")
            if path.scope == "local" and path.name in bound:
                self._follow(*bound[path.name], path)
            elif path.scope in ("", "local"):
                self._use_names(path.steps, path.name if path.scope == "" else None)
            elif not is_theirs and (path.steps or not path.is_written):
                self._follow(self._root(path, function, cells), path.name, path)

    def _root(self, path: Path, function: FunctionType, cells: dict[str, Any]) -> Any:
        if path.scope == "closure":
            return self._read(path.name, "{0}.cell_contents", cells[path.name])
        if path.scope == "import":
            names = [path.name.partition(".")[0], path.name]
            names += [f"{function.__globals__.get('__package__')}.{path.name}".rstrip(".")]
            for each in names:
                if not is_library(each):
                    self._escape(self._read(each, "{0}.get({1})", sys.modules, each), each)
            return ABSENT
        if path.name not in function.__globals__:
            return ABSENT
        return self._read(path.name, "{0}[{1}]", function.__globals__, path.name)

    def _use_names(self, steps: tuple[Step, ...], name: str | None = None) -> None:
        names = [name, *[each.key for each in steps if each.kind == "attribute"]]
        self._names.update({each: None for each in names if each and each not in _UNUSED})

    # Objects

    def _follow(self, value: Any, label: str, path: Path) -> None:
        owner = None
        for place, (kind, key) in enumerate(path.steps):
            if value is ABSENT or isinstance(value, _CONSTANTS):
                return
            if kind == "attribute" and key in _WRITERS and isinstance(value, _CONTAINERS):
                return
            if kind == "attribute":
                owner, label = value, f"{label}.{key}"
                value = self._attribute(value, label, key)
            elif kind == "item" and isinstance(value, (tuple, list, Mapping)):
                # A look-up must not add to a defaultdict.
                expression = "{0}.get({1}, ABSENT)" if isinstance(value, dict) else "{0}[{1}]"
                owner, label, parent = None, f"{label}[{key!r}]", value
                value = self._read(label, expression, value, key)
                if value is ABSENT and type(parent) is not dict:
                    self._escape(type(parent), label)
            elif kind == "call" and _is_getter(value, owner):
                self._note_grad_mode(value)
                label = f"{label}({', '.join(map(repr, key))})"
                owner, value = None, self._read(label, "{0}(*{1})", value, key)
            else:
                self._use_names(path.steps[place:])
                self._escape(value, label)
                return
        if not path.is_written:
            self._escape(value, label)

    def _attribute(self, owner: Any, label: str, name: str) -> Any:
        if _is_of_library(owner):
            return attempt(lambda: getattr(owner, name))
        defined = inspect.getattr_static(type(owner), name, None)
        if isinstance(owner, Tensor) and name not in ("shape", "ndim", "dtype", "device"):
            # The trace tells which tensors' contents it reads.
            return owner
        if inspect.ismethoddescriptor(defined) and callable(defined) and _is_built_in(defined):
            return attempt(lambda: getattr(owner, name))
        value = attempt(lambda: getattr(owner, name))
        if is_method(value) and value.__self__ is owner:
            self._read(label, "function_of(getattr({0}, {1}), {0})", owner, name)
            return value
        plain = f"{{0}}.{name}" if name.isidentifier() else "getattr({0}, {1})"
        value = self._read(label, plain, owner, name)
        if isinstance(defined, property) and _is_array(value):
            # It may make a new one each time, from anything.
            self._scan(defined.fget, label.rpartition(".")[0], owner, {})
        return value

    def _note_grad_mode(self, function: Any) -> None:
        self.asks_for_grad_mode |= any(function is each for each in _GRAD_MODES)

    def _escape(self, value: Any, label: str, depth: int = 0) -> None:
        if value is ABSENT or isinstance(value, _CONSTANTS) or not self._is_new("escape", value):
            return
        self._pending.append(lambda: self._open(value, label, depth))

    def _open(self, value: Any, label: str, depth: int) -> None:
        if _never_repeats(value):
            self.reads.append(Read(label, "object()", (), None))
        elif any(value is each for each in _GRAD_MODES):
            self._note_grad_mode(value)
            self._read(f"{label}()", "{0}()", value)
        elif value is os.getenv:
            self._escape(os.environ, "os.environ")
        elif is_method(value):
            self._scan(value.__func__, label.rpartition(".")[0] or label, value.__self__, {})
        elif isinstance(value, BuiltinFunctionType):
            self._escape(value.__self__, label.rpartition(".")[0] or label)
        elif isinstance(value, FunctionType):
            if not is_library(value.__globals__.get("__name__")):
                # Notebooks reload a function by replacing its code.
                self._read(label, "{0}.__code__", value)
                self._escaped[id(value)] = value, label, depth
            self._scan(value, label, ABSENT, {})
        elif isinstance(value, functools.partial):
            self._escape((value.func, *value.args, value.keywords), label)
        elif isinstance(value, Tensor):
            self._read(label, "{0}.shape", value)
        elif _is_array(value):
            self._read(label, "contents({0})", value)
        elif not _is_of_library(value):
            self._open_object(value, label, depth)

    def _open_object(self, value: Any, label: str, depth: int) -> None:
        if isinstance(value, (*_CONTAINERS, tuple, frozenset)):
            is_mutable = isinstance(value, _CONTAINERS)
            held = self._read(label, "contents({0})", value) if is_mutable else value
            for each in () if held is ABSENT else held:
                self._escape(each, f"{label}[...]", depth)
        if type(value) in (tuple, list, dict, set, frozenset):
            return
        if "__wrapped__" in _own(value):
            self._escape(value.__wrapped__, label)
            # A cache, or another traced function.
            if not _own_classes(value):
                return
        self._escaped[id(value)] = value, label, depth
        is_class = isinstance(value, type)
        for name, each in _definitions(value if is_class else type(value)):
            is_special = name.startswith("__") and name not in _UNUSED
            if is_special and (is_class or name not in _CONSTRUCTORS):
                self._scan_definition(each, label, ABSENT if is_class else value)

    def _names_for(self, value: Any) -> list[str]:
        if not self._is_reflective:
            return list(self._names)
        holders = [] if isinstance(value, ModuleType) else [value, *_own_classes(value)]
        public = [n for each in holders for n in _own(each) if n[:1] != "_"]
        return [*self._names, *sorted(self._words), *public]

    def _read_loosely(self, value: Any, label: str, name: str, depth: int) -> None:
        kind = value if isinstance(value, type) else type(value)
        definitions = [vars(each)[name] for each in kind.__mro__ if name in vars(each)]
        is_own = name in _own(value)
        if name.startswith("__") and not is_own and not definitions:
            return
        is_users = is_own or any(name in vars(each) for each in _own_classes(value))
        # In `x.float()` or `x.to(dtype)`, x is hardly a module.
        if definitions and not is_users and (hasattr(Tensor, name) or _is_built_in(definitions[0])):
            return
        for each in definitions:
            if isinstance(each, FunctionType) or kind is value:
                self._scan_definition(each, label, ABSENT if kind is value else value)
        is_made_up = not is_own and not definitions
        if is_made_up and hasattr(kind, "__getattr__") and kind is not value:
            if isinstance(value, ModuleType) or depth >= _DEEPEST_MADE_UP:
                return
        elif is_made_up and not (self._is_reflective and name in self._words):
            return
        if not is_made_up or name in self._words or hasattr(value, name):
            label = f"{label}.{name}"
            self._escape(self._attribute(value, label, name), label, depth + is_made_up)

    def _scan_definition(self, definition: Any, label: str, owner: Any) -> None:
        for name in "fget", "func", "__func__":
            if isinstance(inner := getattr(definition, name, None), FunctionType):
                definition, owner = inner, ABSENT
        if isinstance(definition, FunctionType):
            self._pending.append(lambda: self._scan(definition, label, owner, {}))


@functools.cache
def _reader(expression: str, count: int) -> Callable[..., Any]:
    names = [f"operand{i}" for i in range(count)]
    reader: Callable[..., Any] = eval(
        f"lambda {', '.join(names)}: {expression.format(*names)}", dict(HELPERS)
    )
    return reader


def _is_array(value: Any) -> bool:
    return isinstance(value, Tensor) or hasattr(type(value), "__array_interface__")


def _is_built_in(definition: Any) -> bool:
    """A method of a class that is written in C."""
    return hasattr(definition, "__objclass__") and callable(definition)


def _own(value: Any) -> Any:
    """The names of the attributes that it does not get from its class."""
    return getattr(value, "__dict__", ())


def _own_classes(value: Any) -> list[type]:
    kind = value if isinstance(value, type) else type(value)
    return [each for each in kind.__mro__ if not is_library(each.__module__)]


def _definitions(kind: type) -> list[tuple[str, Any]]:
    return [item for each in kind.__mro__ for item in vars(each).items()]
