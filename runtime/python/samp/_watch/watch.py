"""Tells, in as few steps as can be, whether what a function read is still the same."""

import contextlib
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from samp._torch import Tensor, torch
from samp._watch.reads import HELPERS, Read, attempt, contents
from samp._watch.search import Search

Statics = Mapping[str, Any]

# These tell nothing of a tensor's contents. Properties are `__get__`.
_DESCRIPTIONS = ("__get__", "__len__", "size", "dim", "numel", "stride", "is_floating_point")


class Watch:
    """To be made before the function runs, since that may itself change what it reads."""

    def __init__(self, function: Any, statics: Statics, owner: Callable[[], Any] | None) -> None:
        """`owner` is a weak reference to an object that the watch must not keep alive."""
        search = Search(function, statics)
        self.asks_for_grad_mode = search.asks_for_grad_mode
        # None if nothing can change. Every call asks it.
        self.holds: Callable[[Statics], bool] | None = None
        self._owner = owner
        self._names: dict[str, Any] = dict(HELPERS)
        self._tests: list[tuple[str, str]] = []
        self._add(search.reads)

    def changed(self, statics: Statics) -> str | None:
        """The name of a value that has changed."""
        if self.holds is None or self.holds(statics):
            return None
        tests = (label for label, test in self._tests if not self._compiled([test])(statics))
        return next(tests, None)

    def end(self, label: str) -> None:
        """From here on it never holds."""
        self._tests = [(label, "False")]
        self.holds = self._compiled(["False"])

    @contextlib.contextmanager
    def noting_tensors(self) -> Iterator[None]:
        """Adds the tensors whose contents are read inside, as by `beta.item()`."""
        if torch is None:
            yield
            return
        reads: dict[int, Read] = {}
        made: dict[int, Any] = {}

        class Noting(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
            def __torch_function__(
                self, function: Any, types: Any, arguments: Any = (), keywords: Any = None
            ) -> Any:
                if getattr(function, "__name__", "") in _DESCRIPTIONS:
                    return function(*arguments, **keywords or {})
                for each in _tensors_in((*arguments, *(keywords or {}).values())):
                    if id(each) not in reads and id(each) not in made:
                        label = f"a tensor of the shape {list(each.shape)}"
                        value = attempt(lambda each=each: contents(each))  # type: ignore[misc]
                        reads[id(each)] = Read(label, "contents({0})", (each,), value)
                result = function(*arguments, **keywords or {})
                made.update({id(each): each for each in _tensors_in((result,))})
                return result

        with Noting():
            yield
        self._add(list(reads.values()))

    def _add(self, reads: list[Read]) -> None:
        if reads:
            self._tests += [(each.label, self._test(each)) for each in reads]
            self.holds = self._compiled([test for _, test in self._tests])

    def _test(self, read: Read) -> str:
        expression = read.expression.format(*map(self._name_of, read.operands))
        old = self._name_of(read.value)
        ways = [f"(new := {expression}) is {old}"]
        if expression.startswith("statics") and isinstance(read.value, tuple):
            # An engine makes such a tuple for each step. The look-up has compared their lengths.
            parts = [f"new[{i}] is {self._name_of(each)}" for i, each in enumerate(read.value)]
            ways.append(" and ".join(parts) or "True")
        return " or ".join([*ways, f"is_same(new, {old})"])

    def _name_of(self, value: Any) -> str:
        if self._owner is not None and value is self._owner():
            return f"{self._name_of(self._owner)}()"
        # Its id keeps threads that add at once apart.
        self._names[f"value{id(value)}"] = value
        return f"value{id(value)}"

    def _compiled(self, tests: list[str]) -> Callable[[Statics], bool]:
        """A loop over the reads would take several times as long."""
        made: dict[str, Any] = {}
        source = f"def holds(statics):\n try: return ({') and ('.join(tests)})\n"
        exec(f"{source} except Exception: return False", self._names, made)
        holds: Callable[[Statics], bool] = made["holds"]
        return holds


def _tensors_in(values: Any) -> list[Any]:
    nested = [_tensors_in(each) for each in values if type(each) in (tuple, list)]
    found = [each for each in values if type(each) in (Tensor, torch.nn.Parameter)]
    return found + [each for part in nested for each in part]
