"""How `torch.compile` finds a trace, and a graph what it runs.

Only constants pass between Dynamo and code that runs outside its graph, so objects go by names.
These are strings, since it may make a symbol of a number.
"""

import functools
import itertools
import operator
import weakref
from collections.abc import Callable
from types import ModuleType
from typing import TYPE_CHECKING, Any

from samp._arguments import Values, is_tensor
from samp._torch import is_compiling, torch
from samp._trace.sizes import Source, UnknownSize
from samp._trace.watch.reads import attempt

if TYPE_CHECKING:
    from samp._call.families import Family

# Traced functions, programs, shards and their calls.
named: weakref.WeakValueDictionary[str, Any] = weakref.WeakValueDictionary()
pinned: dict[str, Any] = {}
_numbers = itertools.count()
_BREAK = "break"


def held_constant(value: Any) -> Any:
    """Dynamo may make a symbol of any number, and `in` then does not find it."""
    if not is_compiling():
        return value
    if isinstance(value, tuple):
        return tuple([held_constant(each) for each in value])
    if isinstance(value, (int, float)):
        return torch.fx.experimental.symbolic_shapes.guard_scalar(value)
    return value


def runs_outside_graph(function: Callable[..., Any]) -> Callable[..., Any]:
    """Has Dynamo call it: `torch.compiler.assume_constant_result` without its slow import."""

    @functools.wraps(function)
    def run(*given: Any) -> Any:
        # For a process group, newer versions of Dynamo pass a stand-in.
        return function(*[getattr(each, "real_obj", each) for each in given])

    run._dynamo_marked_constant = True  # type: ignore[attr-defined]
    return run


class Attributes:
    """Dynamo would copy a dict when it first meets it, and miss what is added later."""


def register(label: str, value: Any) -> str:
    key = f"{label} {next(_numbers)}"
    named[key] = value
    return key


@runs_outside_graph
def pin(key: str) -> str:
    """A graph may outlive the caller's last reference."""
    pinned[key] = named[key]
    return key


def find(
    outside: Callable[..., Any], arguments: Values, statics: dict[str, Any], *rest: Any
) -> str:
    """`outside` takes the known sizes, the static values and `rest`, and calls `keep`."""
    constants = tuple([(name, held_constant(each)) for name, each in statics.items()])
    is_static = torch.fx.experimental.symbolic_shapes.has_static_value
    sizes: Values = ()
    for i, each in enumerate(arguments):
        for axis, size in enumerate(each.shape if is_tensor(each) else ()):
            if is_static(size):
                sizes += (((i, axis), operator.index(size)),)
    # Of the others, Dynamo must hold constant exactly those that the trace asks for.
    while isinstance(found := outside(sizes, constants, *rest), tuple):
        sizes += ((found, operator.index(arguments[found[0]].shape[found[1]])),)
    if found == _BREAK:
        torch._dynamo.graph_break(msg="a traced function reads what was assigned in this graph")
        found = outside(sizes, constants, *rest)
    name: str = found
    return name


class _Check(ModuleType):
    """Dynamo looks into other objects. Of a module it reads the attribute before each call."""

    family: "Family"

    def __getattr__(self, name: str) -> bool:
        if name != "holds":
            raise AttributeError(name)
        holds = self.family.watch.holds
        return holds is None or holds(self.family.statics)


def _has_pending_write(places: dict[int, set[str | None]]) -> bool:
    """Dynamo makes a function's assignments only after its graph, so the watch cannot see them."""
    effects = torch._dynamo.symbolic_convert.InstructionTranslator.current_tx().output.side_effects
    for address, variable in effects.id_to_variable.items():
        assigned = effects.store_attr_mutations.get(variable, {}).keys()
        if type(variable).__name__ == "NewGlobalVariable":
            if any(assigned & names for names in places.values()):
                return True
        elif address in places and effects.is_modified(variable):
            names = places[address]
            if not assigned or None in names or assigned & names:
                return True
    return False


def keep(
    holder: Any, family_now: Callable[[], "Family"], find: Callable[["Family"], Any]
) -> str | Source:
    """The name in `holder` of what `find` gives, or else the size that is needed next."""
    # The first trace may fill a cache of the user's.
    for _ in range(2):
        family = family_now()
        try:
            found = find(family)
        except UnknownSize as unknown:
            return unknown.source
        if not (label := family.watch.changed(family.statics)):
            break
    else:
        raise TypeError(
            f"{label} is new in each call, which torch.compile cannot follow; read it outside the "
            "traced function, and pass it as an argument"
        )
    if attempt(lambda: _has_pending_write(family.watch.places)) is True:
        return _BREAK
    name = f"found{id(found)}_{id(family)}"
    if not hasattr(holder, name):
        entry: Any = Attributes()
        entry.found, entry.check = found, _Check("samp's watch")
        entry.check.family = family
        setattr(holder, name, entry)
    return name


def kept(holder: Any, name: str) -> Any:
    """From here on, the graph holds only while the trace does."""
    entry = getattr(holder, name)
    return entry.found if entry.check.holds else None
