"""The dimensions of a trace's arguments. Each stays dynamic until something needs its value."""

from collections.abc import Iterable, Sequence
from typing import Any, NoReturn

from samp._trace.errors import Line, unsupported, wrong
from samp._trace.host import Formula

# An argument's position, and one of its dimensions.
Source = tuple[int, int]


class UnknownSize(BaseException):
    """The trace must start again with this size. The user's `except` clauses let it pass."""

    def __init__(self, source: Source) -> None:
        self.source = source


class Dynamic:
    """An entry of a shape in the user's hands, which is no number yet."""

    def _refuse(self) -> NoReturn:
        raise NotImplementedError

    def _as_number(self, *_: Any) -> Any:
        self._refuse()

    __hash__ = None  # type: ignore[assignment]
    __index__ = __int__ = __float__ = __bool__ = __lt__ = __le__ = __gt__ = __ge__ = _as_number
    __add__ = __sub__ = __mul__ = __floordiv__ = __truediv__ = __mod__ = __pow__ = _as_number
    __radd__ = __rsub__ = __rmul__ = __rfloordiv__ = __rtruediv__ = __neg__ = _as_number

    @classmethod
    def __torch_function__(cls, *_: Any, **__: Any) -> Any:
        """Having it lets a size pass PyTorch's parser. The trace's mode then takes the call."""
        return NotImplemented


class Size(Dynamic):
    """Sizes that must be equal are tied, and their `root` then speaks for all."""

    def __init__(self, name: str, example: int | None = None, source: Source | None = None) -> None:
        self.name = name
        self.example = example
        self.source = source
        self.is_fixed = False
        # Set for the length of a list of ids, which the program may turn out not to need.
        self.may_stay_open = False
        # How many of its argument's dimensions it is the product of.
        self.span = 1
        # Set if these rows are the sequences of a batch: how a call counts them.
        self.sequence_count: Formula | None = None
        # Where a vector of this length was laid along the columns.
        self.columns_at: Line | None = None
        # Those that the user's code has found equal to it.
        self.compared: list[Size] = []
        self._parent: Size | None = None

    @staticmethod
    def fixed(value: int) -> "Size":
        size = Size(str(value), value)
        size.is_fixed = True
        return size

    @property
    def root(self) -> "Size":
        size = self
        while size._parent is not None:
            size = size._parent
        return size

    def value(self) -> int:
        """From here on, the trace holds for this value only."""
        root = self.root
        if root.example is None:
            if root.source is None:
                wrong(f"the number of {root.name} is not known here")
            raise UnknownSize(root.source)
        root.is_fixed = True
        return root.example

    def static(self) -> int | None:
        return self.root.example if self.root.is_fixed else None

    def tie(self, other: "Size") -> None:
        kept, merged = self.root, other.root
        if kept is merged:
            return
        if kept.is_fixed or merged.is_fixed:
            for each in kept, merged:
                if each.source is not None:
                    each.value()
        if None not in (kept.example, merged.example) and kept.example != merged.example:
            advice = "index a table by slot, as in table[slot]"
            if 1 in (kept.example, merged.example):
                advice = "pass what all rows share without the leading 1, or as a number"
            wrong(
                f"expected equal row counts, got {kept._described()} and {merged._described()}; "
                + advice
            )
        if kept.source is None and merged.source is not None:
            kept, merged = merged, kept
        merged._parent = kept
        kept.example = merged.example if kept.example is None else kept.example
        kept.is_fixed |= merged.is_fixed
        kept.columns_at = kept.columns_at or merged.columns_at
        kept.sequence_count = kept.sequence_count or merged.sequence_count

    def _described(self) -> str:
        return f"{self.example} ({self.name})" if self.source else str(self.example)

    # What follows is for `x.shape[0]` in the user's hands.

    def __repr__(self) -> str:
        return "rows"

    def __eq__(self, other: object) -> bool:
        """So that `assert x.shape[0] == y.shape[0]` holds for every call."""
        if not isinstance(other, Size):
            self._refuse()
        own, others = self.root, other.root
        examples = {own.example, others.example}
        if own.source and others.source and (None in examples or len(examples) == 1):
            own.compared.append(others)
        else:
            self.tie(other)
        return True

    def _refuse(self) -> NoReturn:
        unsupported(
            "row counts stay dynamic, so they serve only in shapes, as in x.view(x.shape[0], 8, -1)"
            "; take a column count from a matrix, or pass the number as an argument"
        )


def tie_compared(sizes: Iterable[Size]) -> list[tuple[Source, Source]]:
    """Gives the pairs that no op has tied, and that the program therefore does not check."""
    loose = []
    for size, other in [(each, other) for each in sizes for other in each.compared]:
        if size.root is not other.root and size.source and other.source:
            loose.append((size.source, other.source))
        size.tie(other)
    return loose


def _size_of_axes(tensor: Any, first: int, end: int) -> Any:
    size = 1
    for each in tensor.shape[first:end]:
        size = size * each
    return size


def count_of(rows: Size, axes: Sequence[int] | None = None) -> Formula | None:
    """How a call finds it, or else the product of these `axes` of a batch."""
    # Only an argument of the batch itself has its axes.
    rows = rows if rows.span > 1 else rows.root
    if (source := rows.source) is None or source[1] > 0 or (axes and rows.span == 1):
        return None if axes else rows.sequence_count
    first, end = (0, rows.span) if axes is None else (min(axes), max(axes) + 1)
    return Formula("rows", int, _size_of_axes, Formula("", int, None, source[0]), first, end)


def common_rows(sizes: list[Size | None]) -> Size | None:
    """None stands for a value that all rows share."""
    known = [each for each in sizes if each is not None]
    for each in known[1:]:
        known[0].tie(each)
    return known[0] if known else None
