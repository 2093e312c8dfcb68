"""What a function does with real tensors while it is traced: those from outside, and new ones.

A call that gives tensors goes on a tape, so that it can be made again. Whatever else PyTorch is
asked, as by `beta.item()` or `p.grad is None`, shapes the trace, and so becomes a read.
"""

import contextlib
import functools
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from samp._torch import Tensor, torch
from samp._trace.device import DEVICE
from samp._trace.watch.reads import Read, attempt, read_now

# These tell nothing of a tensor's contents.
_DESCRIPTIONS = ("__len__", "size", "dim", "numel", "stride", "is_floating_point")
_SHAPED_BY_DATA = (
    *("nonzero", "argwhere", "unique", "unique_consecutive", "bincount", "one_hot"),
    *("repeat_interleave", "tensor_split", "arange"),
)
_OPERATORS_IN_PLACE = tuple(
    f"__i{each}__"
    for each in "add sub mul div truediv floordiv mod pow and or xor lshift rshift".split()  # noqa: SIM905
)


class Step(NamedTuple):
    name: str
    function: Callable[..., Any]
    arguments: tuple[Any, ...]
    keywords: dict[str, Any]
    has_gradient: bool
    # The tensors that it made, or None for each that was there before.
    results: Sequence[Any]
    written: Sequence[Any] = ()

    @property
    def operands(self) -> list[Any]:
        return tensors_in((self.arguments, self.keywords))


def is_real(value: Any) -> bool:
    return issubclass(type(value), Tensor) and not type(value).__module__.startswith("samp.")


def tensors_in(nested: Any) -> list[Any]:
    found: list[Any] = []
    replaced(nested, is_real, found.append)
    return found


def replaced(nested: Any, is_leaf: Callable[[Any], bool], new: Callable[[Any], Any]) -> Any:
    """Looks wherever PyTorch takes or gives a tensor."""
    if is_leaf(nested):
        return new(nested)
    if type(nested) is slice:
        return slice(*replaced((nested.start, nested.stop, nested.step), is_leaf, new))
    if type(nested) is dict:
        return {key: replaced(each, is_leaf, new) for key, each in nested.items()}
    if isinstance(nested, (tuple, list)):
        parts = [replaced(each, is_leaf, new) for each in nested]
        return parts if isinstance(nested, list) else tuple(parts)
    return nested


@functools.cache
def has_tag(name: str, tag: str) -> bool:
    """What PyTorch says of its operator: "pointwise" or "nondeterministic_seeded"."""
    if name in ("max", "min"):
        # Only with two tensors are they pointwise.
        return False
    packet = getattr(torch.ops.aten, name, None)
    overloads = [getattr(packet, each) for each in getattr(packet, "overloads", tuple)()]
    return any(getattr(torch.Tag, tag) in each.tags for each in overloads)


def _memory_of(tensor: Any) -> Any:
    address = attempt(lambda: tensor.untyped_storage()._cdata)
    return address if isinstance(address, int) else id(tensor)


def _is_shaped_by_data(name: str, arguments: Sequence[Any], given: Sequence[Any]) -> bool:
    if name in _SHAPED_BY_DATA or (name == "where" and len(arguments) == 1):
        return True
    # A mask selects, and one integer may stand for a size.
    others = given[1:] if arguments and is_real(arguments[0]) else given
    return not has_tag(name, "pointwise") and any(
        each.dtype in (torch.bool, torch.uint8) or (each.ndim == 0 and not each.is_floating_point())
        for each in others
    )


def _written_by(name: str, arguments: Sequence[Any], keywords: dict[str, Any]) -> list[Any]:
    is_in_place = name.endswith("_") and not name.endswith("__")
    if is_in_place or name in ("__setitem__", "__set__", *_OPERATORS_IN_PLACE):
        return tensors_in(arguments[0])
    return tensors_in(arguments[0] if keywords.get("inplace") else keywords.get("out"))


class Tape:
    def __init__(self, labels: dict[int, str], device: Any) -> None:
        # For each tensor that the function can reach, by its id: the way to it.
        self.labels = labels
        self._device = device
        self._steps: list[Step] = []
        self._makers: dict[int, Step] = {}
        # For each memory, the number of steps up to the last write.
        self._writes: dict[Any, int] = {}
        self._noted: dict[tuple[int, str], tuple[weakref.ref[Any], Read]] = {}

    def __len__(self) -> int:
        return len(self._steps)

    @property
    def has_writes(self) -> bool:
        return bool(self._writes)

    def maker_of(self, tensor: Any) -> Step | None:
        return self._makers.get(id(tensor))

    def is_written_after(self, tensor: Any, steps: int) -> bool:
        return self._writes.get(_memory_of(tensor), 0) > steps

    def history(self, tensors: Sequence[Any]) -> tuple[list[Any], list[Step]]:
        """The tensors from outside that these come from, and the steps from there."""
        needed, steps = {id(each): each for each in tensors}, []
        for step in reversed(self._steps):
            memories = {_memory_of(each) for each in needed.values()} if step.written else set()
            is_write = any(_memory_of(each) in memories for each in step.written)
            if is_write or any(id(each) in needed for each in step.results):
                steps.append(step)
                needed |= {id(each): each for each in step.operands}
        return [each for at, each in needed.items() if at not in self._makers], steps[::-1]

    def call(self, function: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        name, given = getattr(function, "__name__", ""), tensors_in((arguments, keywords))
        if name == "__get__":
            name = getattr(function.__self__, "__name__", "shape")
            result = function(*arguments)
            self._note_attribute(given[0], name, result)
            function, arguments = getattr, (given[0], name)
            written = []
        else:
            written = _written_by(name, arguments, keywords)
            outside = {_memory_of(each) for each in self.history(written)[0]}
            # The next call then finds a change, and makes the write again.
            self._note_contents([each for each in written if _memory_of(each) in outside])
            result = self._run(function, arguments, keywords, given)
            if name in _DESCRIPTIONS:
                self.note_layouts(given)
            elif not (tensors_in(result) or written) or _is_shaped_by_data(name, arguments, given):
                self._note_contents(given)
        known = {*map(id, given), *self.labels, *self._makers}
        made = [None if id(each) in known else each for each in tensors_in(result)]
        if function is getattr and is_real(result) and id(result) not in self._makers:
            made = [None if result is given[0] or id(result) in self.labels else result]
        if written or any(each is not None for each in made):
            # The function may go on to change a list that it has passed.
            arguments, keywords = replaced((arguments, keywords), is_real, lambda each: each)
            step = Step(name, function, arguments, keywords, torch.is_grad_enabled(), made, written)
            self._steps.append(step)
            self._makers |= {id(each): step for each in made if each is not None}
            self._writes |= dict.fromkeys(map(_memory_of, written), len(self._steps))
        return result

    def _run(self, function: Any, arguments: Any, keywords: Any, given: Sequence[Any]) -> Any:
        if any(each is DEVICE for each in (*arguments, *keywords.values())):
            device = self._device or (given[0].device if given else "cpu")
            arguments = [device if each is DEVICE else each for each in arguments]
            keywords = {key: device if v is DEVICE else v for key, v in keywords.items()}
        # What the trace keeps must be real, even if a tracer of PyTorch's has made this call.
        with torch.utils._python_dispatch._disable_current_modes():
            return function(*arguments, **keywords)

    def _note_attribute(self, tensor: Any, name: str, value: Any) -> None:
        maker = self.maker_of(tensor)
        expression = f"type({{0}}.{name})" if is_real(value) else f"{{0}}.{name}"
        if maker is None:
            if name == "grad" or not is_real(value):
                self.note(tensor, expression)
            return
        for each in self.history([tensor])[0]:
            if not is_real(value):
                self.note_layouts([each])
            if name in ("requires_grad", "device", "is_cuda"):
                self.note(each, expression)

    def _note_contents(self, tensors: Sequence[Any]) -> None:
        roots, steps = self.history(tensors)
        gradients = [each.arguments[0] for each in steps if each.name == "grad"]
        for each in roots:
            self.note(each, "contents({0})")
            if any(each is owner for owner in gradients):
                self.note(each, "contents({0}.grad)")

    def note_layouts(self, tensors: Sequence[Any]) -> None:
        for each in self.history(tensors)[0]:
            self.note(each, "({0}.dtype, {0}.shape)")

    def note(self, root: Any, expression: str) -> None:
        if (id(root), expression) not in self._noted:
            label = self.labels.get(id(root), f"a tensor of the shape {list(root.shape)}")
            read = read_now(label, expression, root)
            self._noted[id(root), expression] = weakref.ref(root), read._replace(operands=())

    def end(self) -> list[Read]:
        """Some were the trace's own after all, such as that of `from_numpy`, and are gone."""
        self._steps.clear()
        self._makers.clear()
        found = [(reference(), read) for reference, read in self._noted.values()]
        return [read._replace(operands=(each,)) for each, read in found if each is not None]


@contextlib.contextmanager
def taping(tape: Tape) -> Iterator[None]:
    if torch is None:
        yield
        return

    class Taping(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
        def __torch_function__(
            self, function: Any, types: Any, arguments: Any = (), keywords: Any = None
        ) -> Any:
            if any(each.__module__.startswith("samp.") for each in types):
                return function(*arguments, **keywords or {})
            return tape.call(function, arguments, keywords or {})

    with Taping():
        yield
