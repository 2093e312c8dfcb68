"""Finds the functions, and reads what they take and what a request gives them."""

import functools
import importlib
import inspect
import numbers
import os
import reprlib
import runpy
import typing
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

VARIABLE, _HISTORY = "SAMP_SAMPLERS", "SAMP_SAMPLER_HISTORY"
# The server fills the parameters of these names.
HISTORY, CHANCE = "history", "chance"

_LARGEST_F32 = 3.4028234e38
_MOST_TOKENS = 2**24


class Sampler:
    """One function. A request's keys for it are its name, a dot, and a name in `defaults`."""

    def __init__(self, name: str, function: Callable[..., Any]) -> None:
        # The plugin's step traces it, so its own `samp.jit` adds nothing.
        while type(function).__module__.startswith("samp."):
            function = function.__wrapped__  # type: ignore[attr-defined]
        self.name, self.function = name, function
        # Each of its numbers, with None where a request must give it.
        self.defaults: dict[str, float | None] = {}
        # For each parameter of numbers, which of those it has.
        self.columns: dict[str, range] = {}
        # For each parameter that is a set of tokens, its default.
        self.sets: dict[str, list[int]] = {}
        self.given: list[str] = []
        parameters = [*inspect.signature(function).parameters.values()]
        if not parameters or parameters[0].kind > inspect.Parameter.POSITIONAL_OR_KEYWORD:
            raise TypeError("its first parameter must take the logits")
        for each in parameters[1:]:
            self._add(each)

    def _add(self, parameter: inspect.Parameter) -> None:
        name, default = parameter.name, parameter.default
        has_default = default is not parameter.empty
        if parameter.kind == parameter.KEYWORD_ONLY and has_default:
            return
        if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
            raise TypeError(f"its parameter {name} cannot be passed by name")
        if name in (HISTORY, CHANCE):
            self.given.append(name)
        elif name == "breakers" or name.endswith("_set"):
            self.sets[name] = _tokens(f"the default of {name}", default) if has_default else []
        else:
            named = self._annotated(parameter) or {name: default if has_default else None}
            if twice := named.keys() & self.defaults.keys():
                raise TypeError(f"it has two numbers named {min(twice)}")
            self.columns[name] = range(len(self.defaults), len(self.defaults) + len(named))
            for key, value in named.items():
                label = f"the default of {key}"
                self.defaults[key] = None if value is None else _number(label, value)

    def _annotated(self, parameter: inspect.Parameter) -> Mapping[str, Any] | None:
        hint = parameter.annotation
        if isinstance(hint, str) and "Annotated" in hint:
            hint = typing.get_type_hints(self.function, include_extras=True)[parameter.name]
        extras = getattr(hint, "__metadata__", ())
        return next((each for each in extras if isinstance(each, Mapping)), None)

    def read(self, arguments: Mapping[Any, Any]) -> "Asked | None":
        prefix = f"{self.name}."
        keys = [key for key in arguments if isinstance(key, str) and key.startswith(prefix)]
        given = {key.removeprefix(prefix): arguments[key] for key in keys}
        switch = arguments.get(self.name, bool(given))
        if not isinstance(switch, numbers.Real) or switch not in (0, 1):
            raise self._error(f"{self.name}: expected 0 or 1, got {reprlib.repr(switch)}")
        if not switch:
            return None
        if unknown := given.keys() - self.defaults.keys() - self.sets.keys():
            raise self._error(f"{reprlib.repr(prefix + min(unknown))} is unknown")
        if missing := [k for k, v in self.defaults.items() if v is None and k not in given]:
            raise self._error(f"the request lacks {', '.join(prefix + each for each in missing)}")
        return Asked(
            [_number(prefix + key, given.get(key, each)) for key, each in self.defaults.items()],
            [_tokens(prefix + key, given.get(key, each)) for key, each in self.sets.items()],
        )

    def _error(self, cause: str) -> ValueError:
        keys = ", ".join(f"{self.name}.{each}" for each in (*self.defaults, *self.sets))
        return ValueError(f"{cause}; the sampler {self.name} takes {keys or 'no numbers'}")


class Asked(NamedTuple):
    """What a request gives one sampler, in the order of its `defaults` and its `sets`."""

    numbers: list[float]
    sets: list[list[int]]


class Chain:
    """The samplers in their order. It compares by identity, so it can be a static argument."""

    def __init__(self, functions: Mapping[str, Callable[..., Any]], history: int) -> None:
        self.samplers = []
        for name, function in functions.items():
            try:
                self.samplers.append(Sampler(name, function))
            except (TypeError, ValueError) as error:
                raise ValueError(f"{VARIABLE}: {name} cannot be a sampler: {error}") from error
        self.set_count = sum(len(each.sets) for each in self.samplers)
        # How many of a row's latest tokens they get.
        self.history = history if any(HISTORY in each.given for each in self.samplers) else 0

    def read(self, arguments: Any) -> list[Asked | None]:
        """For each sampler, None unless the request's extra arguments ask for it.

        A ValueError says what is wrong with them. Keys that name no sampler are someone else's.
        """
        arguments = arguments if isinstance(arguments, Mapping) else {}
        return [each.read(arguments) for each in self.samplers]


def configured() -> Chain | None:
    """The same object for as long as the variables stay the same."""
    names = os.environ.get(VARIABLE, "").strip()
    return _load(names, os.environ.get(_HISTORY, "1024").strip()) if names else None


@functools.cache
def _load(names: str, history: str) -> Chain:
    if not history.isdecimal() or not int(history):
        raise ValueError(f"{_HISTORY}: expected a positive number of tokens, got {history!r}")
    functions, run_file = {}, functools.cache(runpy.run_path)
    for entry in map(str.strip, names.split(",")):
        source, _, name = entry.rpartition(":")
        if not source or not name.isidentifier():
            raise ValueError(f"{VARIABLE}: expected module:name or file.py:name, got {entry!r}")
        if name in functions:
            raise ValueError(f"{VARIABLE}: two samplers are named {name}")
        try:
            is_file = source.endswith(".py")
            found = run_file(source) if is_file else vars(importlib.import_module(source))
        except Exception as error:
            raise ValueError(f"{VARIABLE}: cannot load {source}: {error!r}") from error
        if not callable(found.get(name)):
            raise ValueError(f"{VARIABLE}: {source} has no function {name}")
        functions[name] = found[name]
    return Chain(functions, int(history))


def _number(label: str, value: Any) -> float:
    if not isinstance(value, int | float) or not abs(value) <= _LARGEST_F32:
        raise ValueError(f"{label}: expected a finite number, got {reprlib.repr(value)}")
    return float(value)


def _tokens(label: str, value: Any) -> list[int]:
    if not isinstance(value, list | tuple | set | frozenset) or not all(
        type(each) is int and 0 <= each < _MOST_TOKENS for each in value
    ):
        raise ValueError(f"{label}: expected a list of token ids, got {reprlib.repr(value)}")
    return list(value)
