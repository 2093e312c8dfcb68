"""Tells, in as few steps as can be, whether what a function read is still the same."""

import enum
import functools
import weakref
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from samp._torch import Tensor, torch
from samp._trace.watch.kinds import CONSTANTS, users_classes_of
from samp._trace.watch.reads import HELPERS, MOST_COMPARED, Read, is_same, read_now

Statics = Mapping[str, Any]


def is_held_weakly(value: Any) -> bool:
    """Whether it may own much memory, and no other object could pass for it."""
    kind: Any = type(value)
    if issubclass(kind, Tensor):
        return bool(value.numel() > MOST_COMPARED)
    if kind.__eq__ is not object.__eq__ or issubclass(kind, (type, enum.Enum)):
        return False
    is_module = torch is not None and issubclass(kind, torch.nn.Module)
    return is_module or bool(kind.__weakrefoffset__ and users_classes_of(value))


class Weak(weakref.ref[Any]):
    """Stands for its object in a key."""

    __hash__ = weakref.ref.__hash__

    def __eq__(self, other: object) -> bool:
        held = self()
        return held is not None and held is (other() if type(other) is Weak else other)


def pinned(tensor: Any) -> Callable[[], Any]:
    return lambda: tensor


class Watch:
    def __init__(self, statics: Statics, owner: Callable[[], Any] | None) -> None:
        """`owner` is a weak reference to an object that the watch must not keep alive."""
        # None if nothing can change. Every call asks it.
        self.holds: Callable[[Statics], bool] | None = None
        self._owner = owner
        self._names: dict[str, Any] = dict(HELPERS)
        # With their labels.
        self._tests: dict[str, str] = {}
        # By the id of each object that is read: the names asked of it, or None for anything.
        self.places: dict[int, set[str | None]] = {}
        # The size and the label of the longest comparison.
        self.largest = 0, ""
        # The label of a value that has been freed.
        self._lost: str | None = None
        # The look-up of a trace has compared the static values, and their own types.
        self.add(
            [
                Read(name, "statics[{0}]", (name,), value)
                for name, value in statics.items()
                if not isinstance(value, (CONSTANTS, enum.Enum)) or repr(value) in ("0.0", "-0.0")
            ]
        )

    def add(self, reads: list[Read], fetched: Sequence[Any] = ()) -> list[Callable[[], Any]]:
        """Gives a getter for each tensor that calls fetch, which finds what is in its place."""
        ways = self._ways_to(fetched, reads)
        if fetched:
            self._names["is_same"] = functools.partial(is_same, by_value=False)
        tests = {self._test(each, ways): each.label for each in reads}
        self._tests.update({test: label for test, label in tests.items() if test})
        for each in reads:
            self._note_place(each)
        sizes = [(len(each.value), each.label) for each in reads if type(each.value) is tuple]
        self.largest = max([self.largest, *sizes])
        # Another thread may be adding too.
        count = 0
        while count != len(self._tests):
            known = list(self._tests)
            self.holds, count = self._compiled(known), len(known)
        return [self._getter(ways[id(v)]) if id(v) in ways else pinned(v) for v in fetched]

    def _note_place(self, read: Read) -> None:
        owner, name = (*read.operands, None, None)[:2]
        self.places.setdefault(id(owner), set()).add(name if type(name) is str else None)
        if isinstance(read.value, Tensor) and isinstance(owner, torch.nn.Module):
            self.places |= {id(each): {None} for each in (owner._parameters, owner._buffers)}

    def _ways_to(self, tensors: Sequence[Any], reads: list[Read]) -> dict[int, str]:
        """An expression for each that a read leads to. Others are watched by their identity."""
        ways: dict[int, str] = {}
        wanted = set(map(id, tensors))
        for label, expression, operands, value in reads:
            if id(value) in wanted and read_now(label, expression, *operands).value is value:
                names = [ways.get(id(each)) or self._name_of(label, each) for each in operands]
                ways.setdefault(id(value), expression.format(*names))
        return ways

    def _getter(self, expression: str) -> Callable[[], Any]:
        names = {name: each for name, each in self._names.copy().items() if name in expression}
        getter: Callable[[], Any] = eval(f"lambda: {expression}", names)
        return getter

    def changed(self, statics: Statics) -> str | None:
        """The name of a value that has changed."""
        if self.holds is None or self.holds(statics):
            return None
        tests = self._tests.copy()
        failed = (tests[each] for each in tests if not self._compiled([each])(statics))
        return self._lost or next(failed, None)

    def end(self, label: str) -> None:
        """From here on it never holds."""
        self.add([Read(label, "object()", (), None)])

    def _test(self, read: Read, fetched: dict[int, str]) -> str:
        def name_of(value: Any) -> str:
            return fetched.get(id(value)) or self._name_of(read.label, value)

        expression = read.expression.format(*map(name_of, read.operands))
        old = name_of(read.value)
        if expression == old:
            return ""
        ways = [f"(new := {expression}) is {old}"]
        if expression.startswith("statics") and isinstance(read.value, tuple):
            # An engine makes such a tuple for each step. The look-up has compared their lengths.
            parts = [f"new[{i}] is {name_of(each)}" for i, each in enumerate(read.value)]
            ways.append(" and ".join(parts) or "True")
        return " or ".join([*ways, f"is_same(new, {old})"])

    def _name_of(self, label: str, value: Any) -> str:
        if self._owner is not None and value is self._owner():
            return f"{self._name_of(label, self._owner)}()"
        if is_held_weakly(value):
            name = f"weak{id(value)}"
            self._names.setdefault(name, weakref.ref(value, lambda _: self._lose(label)))
            return f"{name}()"
        # Its id keeps threads that add at once apart.
        self._names[f"value{id(value)}"] = value
        return f"value{id(value)}"

    def _lose(self, label: str) -> None:
        """It can never hold again, so it lets go of everything, such as a module's parameters."""
        self._lost = label
        self._names.clear()

    def _compiled(self, tests: list[str]) -> Callable[[Statics], bool]:
        """A loop over the reads would take several times as long."""
        made: dict[str, Any] = {}
        tests = ["False"] if self._lost else tests
        source = f"def holds(statics):\n try: return ({') and ('.join(tests)})\n"
        exec(f"{source} except Exception: return False", self._names, made)
        holds: Callable[[Statics], bool] = made["holds"]
        return holds
