"""Aliases: what a write does to the views of a tensor, and to its gradient."""

from collections.abc import Callable

from samp import _torch
from samp._trace import graph
from samp._trace.errors import Line, current_line, unsupported, wrong
from samp._trace.traced import Traced

# From a tensor, its view.
Get = Callable[[Traced], Traced]
# From a tensor and new contents for its view, the tensor's new contents.
Put = Callable[[Traced, Traced], Traced]


class Memory:
    """What tensors share in PyTorch, or may share."""

    def __init__(self, argument: str = "", is_real: bool = False) -> None:
        self.argument = argument
        # That of a tensor from outside, or of one that PyTorch has made from such tensors alone.
        self.is_real = is_real
        self.writes = 0
        self.written_at: Line | None = None


class Cell:
    """The contents of a tensor that is no view.

    Two cells have one memory where strides or the row count decide whether PyTorch makes a copy,
    and after `detach`. A write to one then outdates the other, and to use that is an error.
    """

    def __init__(
        self, content: Traced, memory: Memory | None = None, is_constant: bool | None = None
    ) -> None:
        self.memory = memory or Memory()
        # Whether it is sure to be contiguous, so that `reshape` gives a view.
        self.is_dense = True
        self._writes_seen = self.memory.writes
        self._in_doubt_at: Line | None = None
        self._hold(content, _torch.is_under_no_grad() if is_constant is None else is_constant)

    def _hold(self, content: Traced, is_constant: bool) -> None:
        self._content, self._is_constant = content, is_constant
        self._detached: Traced | None = None

    def may_be(self, other: "Cell") -> None:
        """Notes that PyTorch gives either the other tensor itself, or a copy of it."""
        if self._is_constant and not other._is_constant and self._content.is_floating_point():
            self._in_doubt_at = current_line()

    def read(self, with_gradient: bool) -> Traced:
        """Only a reader that wants a gradient sees `no_grad`, so it changes no other program."""
        self._refresh()
        if not (with_gradient and self._is_constant):
            return self._content
        if self._in_doubt_at:
            wrong(
                "under no_grad, strides decide whether contiguous() keeps a gradient; use clone()",
                self._in_doubt_at,
            )
        if self._detached is None:
            self._detached = self._content.detach()
        return self._detached

    def peek(self) -> Traced:
        """For its type and shape, which no write changes."""
        return self._content

    def _refresh(self) -> None:
        if self._writes_seen != self.memory.writes:
            wrong(
                "this changes a value in place, and another that may share its memory is used "
                "later; clone() one of them first, or compute a new one, as in x = x + y",
                self.memory.written_at,
            )

    def check_writable(self) -> None:
        if self.memory.is_real:
            unsupported(
                "this tensor holds real data, which the kernel only reads; compute a new one, as "
                "in y = y + x or y = y.masked_fill(mask, 0), and store it outside the function"
            )
        if name := self.memory.argument:
            unsupported(
                f"{name} is an argument, and those are only read; start from {name}.clone(), or "
                "write x = x + y for x += y"
            )

    def write(self, new: Traced) -> None:
        self._refresh()
        if not _torch.is_under_no_grad():
            self._hold(new, False)
        elif self._is_constant:
            self._hold(new, True)
        else:
            # Autograd has not seen the write, so the gradient goes where it went before.
            self._hold(new.like(graph.differentiated_as(new.value, self._content.value)), False)
        self.memory.writes += 1
        self.memory.written_at = current_line()
        self._writes_seen = self.memory.writes


class View(Cell):
    """It follows every write to its base, and hands its own writes on to it."""

    def __init__(self, content: Traced, base: Cell, get: Get, put: Put) -> None:
        super().__init__(content, base.memory)
        self.base, self._get, self._put = base, get, put
        self.is_dense = False

    def _refresh(self) -> None:
        if self._writes_seen != self.memory.writes:
            self._hold(self._get(self.base.read(not self._is_constant)), self._is_constant)
            self._writes_seen = self.memory.writes

    def write(self, new: Traced) -> None:
        has_gradient = not _torch.is_under_no_grad()
        if has_gradient and self._is_constant:
            unsupported(
                "this view was made under no_grad, and is changed outside it; do both on one side"
            )
        self.base.write(self._put(self.base.read(has_gradient), new))
