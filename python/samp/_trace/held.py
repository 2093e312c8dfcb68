"""Real tensors that meet traced values, such as `self.weight`. Each becomes a further argument.

What the function first does with them alone, as in `self.bias.float()`, is traced too if it is
elementwise. Each call has PyTorch do the rest again, before the launch.
"""

import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from samp._torch import torch
from samp._trace import dtypes
from samp._trace.errors import Line, current_line, unsupported, wrong
from samp._trace.indexing import is_all
from samp._trace.sizes import Size
from samp._trace.traced import FUNCTIONS, Traced, among
from samp._trace.watch.tensors import Step, Tape, has_tag, is_real, replaced

# Besides those that PyTorch calls pointwise.
_FUSED = ("to", "type_as", "float", "half", "bfloat16", "int", "long", "bool", "detach")
_FUSED_VIEWS = ("unsqueeze", "T", "t")


class Slot(NamedTuple):
    """Stands for a tensor in a recipe."""

    place: int


class Recipe(NamedTuple):
    """How a call gets the further arguments. Each root, and then each result, takes a slot."""

    roots: list[Any]
    # How many of them, at the end, the trace has made itself.
    constants: int
    steps: list[Step]
    # For each argument: its slot, and a new shape or None.
    arguments: list[tuple[int, tuple[int, ...] | None]]
    names: list[str]
    kinds: list[Any]


class _Use(NamedTuple):
    tensor: Any
    shape: tuple[int, ...] | None
    traced: Traced
    line: Line
    # How long the tape was.
    steps: int


class Holdings:
    def __init__(
        self, tape: Tape, span: int, add: Callable[[str, Any, Sequence[int]], Traced]
    ) -> None:
        """`span` is that of the call's batch. `add` takes a new argument's name, kind and sizes."""
        self._tape, self._span, self._add = tape, span, add
        self._uses: dict[tuple[int, Any], _Use] = {}

    def fused_step(self, tensor: Any) -> Step | None:
        """The one that made it, if the kernel can take it in PyTorch's place."""
        step = self._tape.maker_of(tensor)
        if step is None or self._tape.has_writes or self._is_constant(tensor):
            return None
        is_known = step.name in FUNCTIONS and (
            step.name in _FUSED + _FUSED_VIEWS or has_tag(step.name, "pointwise")
        )
        if step.name == "__getitem__":
            is_known = all(v is None or v is ... or is_all(v) for v in among(step.arguments[1]))
        are_plain = all(
            _type_name(each) in dtypes.BY_NAME and each.ndim <= 2 and each.shape[:1] != (1,)
            for each in (tensor, *step.operands)
        )
        _check_gradient(tensor)
        return step if is_known and are_plain and len(step.results) == 1 else None

    def argument_for(self, tensor: Any, in_groups: bool) -> Traced:
        """A leading 1 is left for the caller to add, so that it broadcasts. So are groups."""
        shape: tuple[int, ...] | None = None
        span = 1
        if (
            self._span > 1
            and tensor.ndim == self._span + 1
            and tensor.shape[: self._span] != (1,) * self._span
        ):
            span = self._span
        elif in_groups or tensor.shape[:1] == (1,):
            shape = () if tensor.numel() == 1 else (tensor.numel(),)
        elif tensor.ndim > 2:
            unsupported(
                f"{self._label_of(tensor)} has the shape {list(tensor.shape)}, but only a batch's "
                "tensors have over 2 dimensions; flatten it"
            )
        if (id(tensor), shape) not in self._uses:
            sizes = tuple(tensor.shape) if shape is None else shape
            sizes = sizes if span == 1 else (tensor.shape[:-1].numel(), sizes[-1])
            name = re.sub(r"\W+", "_", self._label_of(tensor).removeprefix("self.")).strip("_")
            traced = self._add(name, (_type_name(tensor), len(sizes), span), sizes)
            use = _Use(tensor, shape, traced, current_line(), len(self._tape))
            self._uses[id(tensor), shape] = use
        return self._uses[id(tensor), shape].traced

    def recipe(self) -> Recipe | None:
        """For a finished trace."""
        uses = list(self._uses.values())
        if not uses:
            return None
        for each in uses:
            self._check(each)
        tensors = {id(each.tensor): each.tensor for each in uses}.values()
        roots, steps = self._tape.history([v for v in tensors if not self._is_constant(v)])
        if not self._tape.has_writes:
            steps = [v for v in steps if not all(map(self._is_constant, _made_by(v)))]
        made = [each for step in steps for each in _made_by(step)]
        known = {*map(id, roots), *map(id, made)}
        needed = [*tensors, *[each for step in steps for each in step.operands]]
        constants = [*{id(each): each for each in needed if id(each) not in known}.values()]
        slots = {id(each): Slot(i) for i, each in enumerate([*roots, *constants, *made])}

        def in_slots(step: Step) -> Step:
            given = step.arguments, step.keywords
            arguments, keywords = replaced(given, is_real, lambda each: slots[id(each)])
            is_new = [each is not None for each in step.results]
            return Step(step.name, step.function, arguments, keywords, step.has_gradient, is_new)

        nodes = [each.traced.value.node for each in uses]
        return Recipe(
            [*roots, *constants],
            len(constants),
            [in_slots(each) for each in steps],
            [(slots[id(each.tensor)].place, each.shape) for each in uses],
            [each.name for each in nodes],
            [each.attributes["kind"] for each in nodes],
        )

    def _check(self, use: _Use) -> None:
        """Also has the watch hold what the trace relies on."""
        tape, label = self._tape, self._label_of(use.tensor)
        roots, steps = tape.history([use.tensor])
        if tape.is_written_after(use.tensor, use.steps) or any(
            tape.is_written_after(each, 0) for each in roots
        ):
            wrong(
                f"{label} is read here, when the kernel runs, but the function also changes it in "
                "place; return the new value, and store it outside the function",
                use.line,
            )
        for each in roots:
            # NumPy's memory cannot grow, and its arrays are watched.
            if id(each) not in tape.labels and each.untyped_storage().resizable():
                wrong(
                    "this tensor comes from code that the trace cannot follow; make it with "
                    "torch.tensor, or pass it as an argument",
                    use.line,
                )
        for step in steps:
            for each in _made_by(step):
                _check_gradient(each)
        rows: Size | None = use.traced.value.rows
        if steps or use.shape is not None or rows is None or rows.static() is not None:
            tape.note_layouts([use.tensor])
        else:
            tape.note(use.tensor, "({0}.dtype, {0}.shape[1:], {0}.shape[0] == 1)")

    def _is_constant(self, tensor: Any) -> bool:
        roots, steps = self._tape.history([tensor])
        return not roots and not any(has_tag(v.name, "nondeterministic_seeded") for v in steps)

    def _label_of(self, tensor: Any) -> str:
        roots = self._tape.history([tensor])[0]
        return next(filter(None, (self._tape.labels.get(id(v)) for v in roots)), "constant")


def _check_gradient(made: Any) -> None:
    """The tape has only the steps of such a function's forward."""
    if isinstance(made.grad_fn, torch.autograd.function.BackwardCFunction):
        unsupported("the backward of a torch.autograd.Function cannot be traced; apply it outside")


def _type_name(tensor: Any) -> str:
    return str(tensor.dtype).rpartition(".")[2]


def _made_by(step: Step) -> list[Any]:
    return [each for each in step.results if each is not None]
