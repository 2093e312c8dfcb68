"""The traces that a function keeps, by all that they depend on besides their arguments' types."""

import collections
import contextlib
import warnings
import weakref
from collections.abc import Callable, Iterator
from typing import Any

from samp._arguments import Values, first_tensor
from samp._call import program
from samp._call.direct import Route, Routes, route_key
from samp._call.held import Held
from samp._call.specialization import Specialization
from samp._serving import is_warming_up
from samp._torch import Tensor, torch
from samp._trace.errors import current_line
from samp._trace.trace import Trace
from samp._trace.watch import Watch, Weak, is_held_weakly, pinned, recorded, with_gradients

Statics = dict[str, Any]

MOST_TRACES = 256
# For one cause.
_TRACES_BEFORE_WARNING = 8
# Comparing them takes about half a millisecond.
_ITEMS_BEFORE_WARNING = 10_000

_is_any_autocast_on: Callable[[], bool] = torch._C._is_any_autocast_enabled if torch else bool


# The kind of device and the type, or else empty.
Autocast = Values


def autocast_of(arguments: Values) -> Autocast:
    if not _is_any_autocast_on():
        return ()
    first = first_tensor(tuple([each for each in arguments if isinstance(each, Tensor)]))
    device = "cpu" if first is None or first.is_cpu else "cuda"
    is_on = first is not None and torch.is_autocast_enabled(device)
    return (device, torch.get_autocast_dtype(device)) if is_on else ()


def _key_of(statics: Statics, autocast: Autocast) -> Values:
    key: Values = autocast
    # 1, 1.0 and True are equal, but trace differently. The watch looks inside other values.
    for name, value in statics.items():
        key += (name, value, type(value))
    return key


def _held(value: Any) -> Any:
    return Weak(value) if is_held_weakly(value) else value


class Family:
    """The specializations for one set of static values, and one state of the outside."""

    def __init__(self, statics: Statics, autocast: Autocast, watch: Watch) -> None:
        self.autocast, self.watch = autocast, watch
        self._statics = {name: _held(each) for name, each in statics.items()}
        self.key = tuple(map(_held, _key_of(statics, autocast)))
        self.by_kinds: dict[Values, list[Specialization]] = {}
        # The kinds for which a call on a shard has found no product.
        self.without_heads: set[Values] = set()
        self.routes: Routes = {}
        self.routes_on_shards: weakref.WeakKeyDictionary[Any, Routes]
        self.routes_on_shards = weakref.WeakKeyDictionary()
        # Why no earlier family would do.
        self.cause: str | None = None

    @property
    def statics(self) -> Statics:
        return {name: v() if type(v) is Weak else v for name, v in self._statics.items()}

    @property
    def specializations(self) -> list[Specialization]:
        return [each for alike in list(self.by_kinds.values()) for each in alike]

    def add_route(self, route: Route, arguments: Values, shard: Any) -> None:
        """Later calls like this one then take no more Python, if it is plain."""
        if (key := route_key(arguments)) is not None:
            routes = self.routes if shard is None else self.routes_on_shards.setdefault(shard, {})
            if route not in routes.setdefault(key, []):
                routes[key].append(route)

    def keep_programs(self) -> None:
        for each in self.specializations:
            if each.program is not None:
                program.keep(each.program)
            for derived in filter(None, (each.forward, each.backward, *each.pieces)):
                derived._families.keep_programs()

    def traced(
        self, run: Callable[[], Trace], watched: Any, device: Any
    ) -> tuple[Trace, Held | None]:
        """`run` traces a function, which is `watched` unless it is samp's own."""

        def in_own_autocast() -> Trace:
            with _autocast(self.autocast):
                return run()

        if watched is None:
            with with_gradients():
                return in_own_autocast(), None
        trace, reads = recorded(in_own_autocast, watched, self.statics, device)
        roots = trace.recipe.roots if trace.recipe else []
        getters = self.watch.add(reads, roots)
        # A later call must make the same change, even if the value is by then as it was.
        if label := self.watch.changed(self.statics):
            self.watch.end(label)
            getters = [pinned(each) for each in roots]
        return trace, trace.recipe and Held(trace.recipe, getters)


@contextlib.contextmanager
def _autocast(autocast: Autocast) -> Iterator[None]:
    """Leaves it on for the call's device alone."""
    devices = ("cpu", "cuda") if torch else ()
    before = [(torch.is_autocast_enabled(v), torch.get_autocast_dtype(v)) for v in devices]
    for each in devices:
        torch.set_autocast_enabled(each, each in autocast)
    if autocast:
        torch.set_autocast_dtype(*autocast)
    try:
        yield
    finally:
        for each, (is_on, dtype) in zip(devices, before, strict=True):
            torch.set_autocast_enabled(each, is_on)
            torch.set_autocast_dtype(each, dtype)


class Families:
    """Threads share it with no lock. At worst two of them make the same family."""

    def __init__(self, owner: str, warns: bool) -> None:
        self._owner, self._warns, self._warns_of_size = owner, warns, warns
        # For each key, the one that was used last.
        self._latest: dict[Values, Family] = {}
        self._oldest_first: collections.deque[Family] = collections.deque()
        self._causes: collections.Counter[str] = collections.Counter()

    def routes(self, statics: Statics, arguments: Values, shard: Any) -> Routes:
        """Those of the latest family, if it suits this call. Nothing has been checked yet."""
        key: Values = autocast_of(arguments) if _is_any_autocast_on() else ()
        for name, value in statics.items():
            key += (name, value, type(value))
        try:
            family = self._latest[key]
            routes = family.routes if shard is None else family.routes_on_shards[shard]
        except (KeyError, TypeError):
            return {}
        holds = family.watch.holds
        return routes if holds is None or holds(statics) else {}

    def find(self, statics: Statics, autocast: Autocast, owner: Any) -> Family:
        """`owner` is as for a Watch."""
        key = _key_of(statics, autocast)
        latest = self._latest.get(key)
        cause = latest and latest.watch.changed(statics)
        if latest and not cause:
            return latest
        kept = list(self._oldest_first)
        for family in kept if latest else ():
            if family.key == key and family.watch.holds and family.watch.holds(statics):
                self._latest[family.key] = family
                return family
        family = Family(statics, autocast, Watch(statics, owner))
        if cause:
            family.cause = f"{cause} has changed"
        elif kept and (names := _differences(statics, kept[-1].statics)):
            family.cause = f"{names} has a new value"
        if not latest and (other := self._latest.setdefault(family.key, family)) is not family:
            return other
        self._latest[family.key] = family
        self._oldest_first.append(family)
        self._forget_oldest()
        return family

    def add(self, family: Family, kinds: Values, new: Any, names: list[str]) -> None:
        cause = None if family.by_kinds else family.cause
        if alike := family.by_kinds.get(kinds):
            sizes = [at for at, n in new.fixed.items() if alike[-1].fixed.get(at) != n]
            cause = f"{names[sizes[0][0]]} has a new shape" if sizes else None
        family.by_kinds.setdefault(kinds, []).append(new)
        self._forget_oldest()
        if cause and self._warns and not is_warming_up():
            self._count(cause)
        size, label = family.watch.largest
        if size > _ITEMS_BEFORE_WARNING and self._warns_of_size:
            self._warns_of_size = False
            self._warn_once(
                f"may read any item of {label}, so every call compares them all, which is slow. "
                "Look the item up outside the traced function, or with a key that is written in "
                "the code."
            )

    def _count(self, cause: str) -> None:
        self._causes[cause] += 1
        if self._causes[cause] >= _TRACES_BEFORE_WARNING:
            self._warns = False
            self._warn_once(
                f"has been traced again {self._causes[cause]} times because {cause}, and each "
                "trace may compile a kernel. Pass a number that varies as a positional argument, "
                "and pad a width that varies."
            )

    def _warn_once(self, what: str) -> None:
        message = f"{self._owner} {what} This is said only once."
        warnings.warn_explicit(message, UserWarning, *current_line())

    def _forget_oldest(self) -> None:
        while (
            sum(len(each.specializations) or 1 for each in list(self._oldest_first)) > MOST_TRACES
        ):
            oldest = self._oldest_first.popleft()
            # Not by its key, since a static object may have a new hash by now.
            self._latest = {k: v for k, v in self._latest.copy().items() if v is not oldest}
            # Strict mode counts on the kernels of a warm-up.
            if is_warming_up():
                oldest.keep_programs()

    def keep_programs(self) -> None:
        for family in list(self._oldest_first):
            family.keep_programs()


def _differences(new: Statics, old: Statics) -> str:
    return " or ".join(name for name, value in new.items() if name not in old or old[name] != value)
