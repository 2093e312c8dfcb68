"""Finds what a function reads outside itself, as each piece of its code is about to run.

It follows the paths of that bytecode through the real objects. Where a path ends at an object, the
object *escapes*: any code may be handed it. Its items then count as read, as does each of its
attributes whose name some code uses on a value that no path leads to.
"""

import builtins
import contextvars
import functools
import gc
import inspect
import os
import sys
import weakref
from collections import deque
from collections.abc import Callable, Mapping
from types import BuiltinFunctionType, CodeType, FunctionType, ModuleType
from typing import Any, NamedTuple

from samp._torch import Tensor
from samp._trace.watch import kinds
from samp._trace.watch.kinds import CONSTANTS, CONTAINERS, is_library, own_attributes
from samp._trace.watch.paths import Path, Step, reading_of
from samp._trace.watch.reads import ABSENT, Read, attempt, is_method, read_now, remembered

_MOST_OBJECTS = 5000
# Objects such as mocks make up a new attribute for every name.
_DEEPEST_MADE_UP = 3

_WRITERS = ("add", "append", "appendleft", "clear", "extend", "insert", "update")
# With one of these in use, no name tells which attributes are read.
_REFLECTIVE_BUILT_INS = ("getattr", "hasattr", "vars", "eval", "globals")
_REFLECTIVE = ("__dict__", "asdict", "astuple", "attrgetter", "methodcaller", "__match_args__")
# A read of an attribute calls them again.
_LOOK_UPS = ("__getattr__", "__getattribute__")


class _Escaped(NamedTuple):
    value: Any
    label: str
    # The number of made-up attributes on the way to it.
    depth: int


class Search:
    def __init__(self) -> None:
        self.reads: list[Read] = []
        # PyTorch's getters, with their labels and arguments. A trace changes what they tell.
        self.settings: dict[tuple[Any, tuple[Any, ...]], str] = {}
        # The label of each tensor that some code may get, by its id.
        self.tensors: dict[int, str] = {}
        self._known: dict[Any, Any] = {}
        self._escaped: list[_Escaped] = []
        self._names: dict[str, None] = {}
        self._is_reflective = False
        self._pending: deque[Callable[[], object]] = deque()
        self._has_run: set[CodeType] = set()
        self._waiting: dict[CodeType, list[Callable[[], object]]] = {}
        self._methods_of = functools.cache(kinds.methods_of)
        self._special_methods_of = functools.cache(kinds.special_methods_of)
        # The code of the functions that those which have run can make.
        self._inner: set[CodeType] = set()
        self._caches: dict[Any, str] = {}
        self._traced: Any = None

    def start(self, function: Any, statics: Mapping[str, Any]) -> None:
        self._traced = inspect.unwrap(function.__func__ if is_method(function) else function)
        if is_method(function):
            self._expect(function.__func__, "self", function.__self__, statics)
        else:
            self._expect(function, getattr(function, "__name__", "self"), ABSENT, statics)
        self._finish()

    def enter(self, code: CodeType, its_globals: dict[str, Any]) -> None:
        """Some code is about to run for the first time."""
        self._has_run.add(code)
        self._inner.update(each for each in code.co_consts if isinstance(each, CodeType))
        scans = self._waiting.pop(code, [])
        if code.co_name in _LOOK_UPS:
            return
        if not scans and not is_library(its_globals.get("__name__")):
            # It was made during the trace, or only a library knows it.
            scans = [lambda: self._scan(code, its_globals, {}, {})]
            if set(code.co_freevars) - {"__class__"} and code not in self._inner:
                for each in gc.get_referrers(code):
                    if isinstance(each, FunctionType):
                        self._escape(each, code.co_name)
        if scans:
            self._pending += scans
            self._finish()

    def enter_native(self, function: Any) -> None:
        """The user's code is about to call it, by whatever way it was found."""
        if kinds.is_clock(function):
            self._escape(function, function.__qualname__)
        elif not self._is_reflective and kinds.is_foreign(function):
            self._is_reflective = True
        else:
            return
        self._finish()

    def end(self) -> None:
        """The trace may have added to caches. More may be added, but nothing taken out."""
        for cache, label in list(self._caches.items()):
            entries = self._open_cache(cache, label)
            self.reads.append(read_now(f"{label}()", "remembers({0}, {1})", cache, entries))
        self._finish()

    def assume_all_run(self) -> None:
        while self._waiting:
            self.enter(next(iter(self._waiting)), {})

    def _finish(self) -> None:
        done = -1
        while done != len(self._known) or self._pending:
            done = len(self._known)
            while self._pending:
                self._pending.popleft()()
            for each in list(self._escaped):
                for name in self._names_for(each.value):
                    if self._is_new("loose", each.value, name):
                        self._read_loosely(each, name)

    def _is_new(self, what: str, *objects: Any) -> bool:
        key = what, *[each if isinstance(each, str) else id(each) for each in objects]
        is_new = key not in self._known
        # Holding them keeps their ids apart.
        self._known.setdefault(key, objects)
        return is_new

    def _read(self, label: str, expression: str, *operands: Any) -> Any:
        key = expression, id(operands[0]), repr(operands[1:])
        if key not in self._known:
            self.reads.append(read_now(label, expression, *operands))
            self._known[key] = self.reads[-1].value
        return self._known[key]

    # Code

    def _expect(self, function: Any, label: str, owner: Any, statics: Mapping[str, Any]) -> None:
        """It is scanned if it runs. `owner` is its first argument, if that is known."""
        if "__wrapped__" in own_attributes(function):
            self._expect(function.__wrapped__, label, owner, statics)
            # That of `functools.singledispatch`.
            self._escape(own_attributes(function).get("registry"), f"{label}.registry")
        is_cache = isinstance(function, kinds.CACHE)
        if is_cache and not is_library(function.__module__) and function not in self._caches:
            self._caches[function] = label
            self._open_cache(function, label)
        if not isinstance(function, FunctionType):
            if "__wrapped__" not in own_attributes(function) or kinds.users_classes_of(function):
                for name, value in (label, function), (label, owner), *statics.items():
                    self._escape(value, name)
        elif self._is_new("function", function, owner):
            scan = functools.partial(self._scan_function, function, label, owner, statics)
            self._if_it_runs(function, scan)

    def _if_it_runs(self, function: FunctionType, action: Callable[[], object]) -> None:
        if function.__code__ in self._has_run:
            self._pending.append(action)
        else:
            self._waiting.setdefault(function.__code__, []).append(action)

    def _scan_function(
        self, function: FunctionType, label: str, owner: Any, statics: Mapping[str, Any]
    ) -> None:
        code, is_theirs = function.__code__, is_library(function.__globals__.get("__name__"))
        if is_theirs and (owner is ABSENT or "__wrapped__" in vars(function)):
            return
        cells = dict(zip(code.co_freevars, function.__closure__ or (), strict=True))
        bound = {name: (value, name) for name, value in statics.items()}
        if owner is not ABSENT:
            bound[code.co_varnames[0] if code.co_argcount else "*"] = owner, label
        parameters = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
        for name in list(bound):
            # `super()` takes the first argument without naming it.
            if name in reading_of(code).assigned or name not in parameters or "__class__" in cells:
                self._escape(*bound.pop(name))
        if not is_theirs:
            self._read_defaults(function, f"a default of {function.__name__}")
        self._scan(code, function.__globals__, cells, bound)

    def _read_defaults(self, function: FunctionType, label: str) -> None:
        positional, named = function.__defaults__ or (), function.__kwdefaults__ or {}
        self._escape((*positional, *named.values()), label)
        # The traced function's own are part of its signature, which is fixed.
        if function is not self._traced:
            if positional:
                self._read(label, "{0}.__defaults__", function)
            for name in named:
                self._read(label, "{0}.__kwdefaults__[{1}]", function, name)

    def _scan(
        self,
        code: CodeType,
        its_globals: dict[str, Any],
        cells: dict[str, Any],
        bound: dict[str, tuple[Any, str]],
    ) -> None:
        is_theirs = is_library(its_globals.get("__name__"))
        for path in reading_of(code).paths:
            if not is_theirs and _is_item_of_globals(path):
                self._follow(its_globals, "globals()", path._replace(steps=path.steps[1:]))
                continue
            if not is_theirs and _is_reflective(path):
                self._is_reflective = True
                self._use_names(tuple(Step("attribute", v) for v in sorted(reading_of(code).words)))
                if path.name in ("eval", "globals"):
                    self._escape(its_globals, "the globals")
            if path.scope == "local" and path.name in bound:
                self._follow(*bound[path.name], path)
            elif path.scope in ("", "local") or (path.scope == "closure" and not cells):
                self._use_names(path.steps, path.name if path.scope == "" else None)
            elif not is_theirs and (path.steps or not path.is_written):
                self._follow(self._root(path, its_globals, cells), path.name, path)

    def _root(self, path: Path, its_globals: dict[str, Any], cells: dict[str, Any]) -> Any:
        if path.scope == "closure":
            return self._read(path.name, "{0}.cell_contents", cells[path.name])
        if path.scope == "import":
            relative = f"{its_globals.get('__package__')}.{path.name}".rstrip(".")
            for each in path.name.partition(".")[0], path.name, relative:
                if not is_library(each):
                    self._escape(self._read(each, "{0}.get({1})", sys.modules, each), each)
            return ABSENT
        if path.name not in its_globals and hasattr(builtins, path.name):
            return ABSENT
        return self._read(path.name, "{0}[{1}]", its_globals, path.name)

    def _use_names(self, steps: tuple[Step, ...], name: str | None = None) -> None:
        names = [name, *[each.key for each in steps if each.kind == "attribute"]]
        self._names |= {each: None for each in names if each and not each.startswith("__")}

    # Objects

    def _follow(self, value: Any, label: str, path: Path) -> None:
        owner = None
        for place, (kind, key) in enumerate(path.steps):
            if value is ABSENT:
                # It may be made during the trace, as the result of `super()` is.
                self._use_names(path.steps[place:])
            if value is ABSENT or isinstance(value, CONSTANTS):
                return
            if kind == "attribute" and key in _WRITERS and isinstance(value, CONTAINERS):
                return
            if kind == "attribute":
                owner, label = value, f"{label}.{key}"
                value = self._attribute(value, label, key)
            elif kind == "item" and isinstance(value, (tuple, list, Mapping)):
                owner, label = None, f"{label}[{key!r}]"
                value = self._read(label, "{0}[{1}]", value, key)
            elif kind == "call" and kinds.is_setting(value):
                self.settings[value, key] = f"{label}()"
                return
            elif kind == "call" and kinds.is_getter(value, owner):
                label = f"{label}({', '.join(map(repr, key))})"
                owner, value = None, self._read(label, "{0}(*{1})", value, key)
            else:
                self._use_names(path.steps[place:])
                self._escape(value, label)
                return
        if not path.is_written:
            self._escape(value, label)

    def _attribute(self, owner: Any, label: str, name: str) -> Any:
        if isinstance(owner, Tensor) and hasattr(Tensor, name):
            # The trace tells what it asks of a tensor.
            return owner
        value = attempt(lambda: getattr(owner, name))
        defined = inspect.getattr_static(type(owner), name, None)
        if kinds.is_of_library(owner) or kinds.is_built_in(defined):
            return value
        if (
            isinstance(defined, property)
            and isinstance(value, Tensor)
            and value is not attempt(lambda: getattr(owner, name))
        ):
            # It makes a new tensor each time, as the trace will see it do.
            self._expect(defined.fget, label.rpartition(".")[0], owner, {})
            return ABSENT
        if is_method(value) and value.__self__ is owner:
            self._read(label, "function_of(getattr({0}, {1}), {0})", owner, name)
            return value
        plain = f"{{0}}.{name}" if name.isidentifier() else "getattr({0}, {1})"
        return self._read(label, plain, owner, name)

    def _escape(self, value: Any, label: str, depth: int = 0) -> None:
        if value is not ABSENT and not isinstance(value, CONSTANTS) and self._is_new("free", value):
            self._pending.append(lambda: self._open(value, label, depth))

    def _open(self, value: Any, label: str, depth: int) -> None:
        if len(self._escaped) > _MOST_OBJECTS:
            raise TypeError(
                f"{label} is one of over {_MOST_OBJECTS} objects from outside that the function "
                "may read, which are too many to watch; pass what it needs as arguments"
            )
        if kinds.never_repeats(value):
            self.reads.append(Read(label, "object()", (), None))
        elif kinds.is_setting(value):
            self.settings[value, ()] = f"{label}()"
        elif value is os.getenv:
            self._escape(os.environ, "os.environ")
        elif is_method(value):
            self._expect(value.__func__, label.rpartition(".")[0] or label, value.__self__, {})
        elif isinstance(value, BuiltinFunctionType):
            self._escape(value.__self__, label.rpartition(".")[0] or label)
        elif isinstance(value, FunctionType):
            if not is_library(value.__globals__.get("__name__")):
                # Notebooks reload a function by replacing its code.
                self._read(label, "{0}.__code__", value)
                self._escaped.append(_Escaped(value, label, depth))
            self._expect(value, label, ABSENT, {})
        elif isinstance(value, contextvars.ContextVar):
            self._escape(self._read(label, "{0}.get()", value), label)
        elif isinstance(value, weakref.ref):
            self._escape(self._read(f"{label}()", "{0}()", value), f"{label}()")
        elif isinstance(value, functools.partial):
            self._escape((value.func, *value.args, value.keywords), label)
        elif isinstance(value, Tensor):
            self.tensors.setdefault(id(value), label)
            if own_attributes(value):
                self._escaped.append(_Escaped(value, label, depth))
        elif kinds.is_array(value):
            self._read(label, "contents({0})", value)
        elif not kinds.is_of_library(value):
            self._open_object(value, label, depth)

    def _open_cache(self, cache: Any, label: str) -> list[Any]:
        """A hit runs no code that would lead to its result."""
        entries = remembered(cache)
        for each in entries:
            # A trace may have left its own values there.
            if not type(each).__module__.startswith("samp."):
                self._escape(each, f"{label}()")
        return entries

    def _open_object(self, value: Any, label: str, depth: int) -> None:
        if isinstance(value, (*CONTAINERS, tuple, frozenset)):
            is_mutable = isinstance(value, CONTAINERS)
            held = self._read(label, "contents({0})", value) if is_mutable else value
            for each in () if held is ABSENT else held:
                self._escape(each, f"{label}[...]", depth)
        if type(value) in (tuple, list, dict, set, frozenset):
            return
        if "__wrapped__" in own_attributes(value):
            self._escape(value.__wrapped__, label)
            self._expect(value, label, ABSENT, {})
            # A cache, or another traced function.
            if not kinds.users_classes_of(value):
                return
        self._escaped.append(_Escaped(value, label, depth))
        for function, takes_instance in self._methods_of(kinds.classes_of(value)):
            is_owner = takes_instance and not isinstance(value, type)
            self._expect(function, label, value if is_owner else ABSENT, {})
        # No code names `__call__` and the like.
        for name, function in self._special_methods_of(kinds.classes_of(value)):
            read = f"{label}.{name}", "getattr({0}, {1})", kinds.classes_of(value)[0], name
            self._if_it_runs(function, functools.partial(self._read, *read))

    def _names_for(self, value: Any) -> list[str]:
        holders = [value, *kinds.users_classes_of(value)] if self._is_reflective else []
        return list(self._names) + [
            name
            for holder in holders
            for name, each in list(own_attributes(holder).items())
            if name[:1] != "_"
            and not (hasattr(each, "__get__") and not inspect.ismemberdescriptor(each))
            and not isinstance(each, (type, ModuleType))
        ]

    def _read_loosely(self, escaped: _Escaped, name: str) -> None:
        value, label, depth = escaped
        defined = [vars(each)[name] for each in kinds.classes_of(value) if name in vars(each)]
        if name in own_attributes(value):
            is_read = True
        elif defined:
            is_theirs = isinstance(defined[0], FunctionType) and is_library(defined[0].__module__)
            is_read = not is_theirs and not kinds.is_built_in(defined[0])
        elif hasattr(type(value), "__getattr__"):
            depth += 1
            is_read = depth <= _DEEPEST_MADE_UP and attempt(lambda: hasattr(value, name)) is True
        else:
            # Its absence may be what `hasattr` has found.
            is_read = self._is_reflective and not isinstance(value, (ModuleType, FunctionType))
        if is_read:
            self._escape(self._attribute(value, f"{label}.{name}", name), f"{label}.{name}", depth)


def _is_item_of_globals(path: Path) -> bool:
    """As `globals()["beta"]` and `globals().get("beta")` are."""
    following = [each.kind for each in path.steps[1:3]]
    is_item = following[:1] == ["item"] or following == ["attribute", "call"]
    return (path.scope, path.name) == ("global", "globals") and is_item


def _is_reflective(path: Path) -> bool:
    names = [path.name, *[each.key for each in path.steps if each.kind == "attribute"]]
    is_built_in = path.scope == "global" and path.name in _REFLECTIVE_BUILT_INS
    return is_built_in or names[-1] in _REFLECTIVE
