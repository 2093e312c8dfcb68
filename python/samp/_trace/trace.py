"""Runs a function once on traced values, and gives the program that it amounts to."""

import contextlib
import dis
import functools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from types import CodeType
from typing import Any, NamedTuple

from samp import _torch
from samp._nested import leaves
from samp._trace import (  # noqa: F401  They fill FUNCTIONS and COMPOSITES.
    across_rows,
    division,
    dtypes,
    head,
    lists,
    losses,
    norms,
    sorting,
    windows,
)
from samp._trace.emit import Text, emit
from samp._trace.errors import Line, advice_on, current_line, unsupported, users_frame, wrong
from samp._trace.graph import Node, Value, needed_by
from samp._trace.held import Holdings, Recipe
from samp._trace.record import Record
from samp._trace.scatters import MOST_COUNTED
from samp._trace.sizes import Dynamic, Size, Source, tie_compared
from samp._trace.stacked import Stacked
from samp._trace.stand_ins import StandIn, call, run_on_stand_ins
from samp._trace.traced import Traced, tracing
from samp._trace.transposed import Transposed
from samp._trace.watch import current_tape, outside_trace

# None, "bool", "int" or "float", or a tensor's type, rank, and how many dimensions its rows span.
Kind = str | tuple[str, int, int] | None

_NUMBERS = {"bool": "bool", "int": "i64", "float": "f32"}
_FACTORIES = ("arange", "zeros", "ones", "empty", "full", "tensor", "as_tensor", "scalar_tensor")
_RANDOM = ("rand", "randn", "randint")


class Layout(NamedTuple):
    """How results nest. A leaf is the place of a tensor among all of them, or None."""

    kind: Any
    parts: tuple[Any, ...]


class Trace(NamedTuple):
    # None if it is more than one program.
    text: Text | None
    # The sizes that it holds for. All others are dynamic.
    fixed: dict[Source, int]
    # It also holds only while these are equal.
    compared: list[tuple[Source, Source]]
    layout: Layout | int
    # For each result, an argument that has its rows.
    rows_like: list[int | None]
    record: Record
    # For the tensors from outside, which follow the arguments.
    recipe: Recipe | None


def trace(
    function: Callable[..., Any],
    names: Sequence[str],
    kinds: Sequence[Kind],
    sizes: Mapping[Source, int],
    statics: Mapping[str, Any],
    is_derived: bool,
) -> Trace:
    """Raises UnknownSize if it needs more than `sizes`. A derived function takes plain values."""
    name = getattr(function, "__name__", type(function).__name__)
    code = getattr(function, "__code__", None)
    line = Line(code.co_filename, code.co_firstlineno) if code else Line(name, 1)
    if (getattr(function, "__module__", None) or "").startswith("samp._"):
        # The place of a derived function or of an op's own would tell the user nothing.
        line = current_line()
    arguments = _Arguments(name, line, sizes)
    given = [arguments.add(*each) for each in enumerate(zip(names, kinds, strict=True))]
    tape = current_tape()
    span = max([each[2] for each in kinds if isinstance(each, tuple)], default=1)
    held = (
        None if tape is None else Holdings(tape, span, functools.partial(arguments.append, given))
    )
    with tracing(), _tracing_factories():
        if is_derived:
            returned = function(*given, **statics)
        else:
            returned = run_on_stand_ins(function, given, statics, held)

    compared = tie_compared(arguments.sizes.values())
    results: dict[str, Value] = {}
    layout = _flatten(returned, "", results, line)
    if not results:
        wrong(f"{name} returns no tensor", line)
    open_lists = _open_lists(arguments.values, results.values())
    _settle_widths(arguments.values, list(results.values()), open_lists)
    with outside_trace():
        recipe = held.recipe() if held else None
    is_staged = _is_staged(results.values())
    fixed = {at: n for at, size in arguments.sizes.items() if (n := size.static()) is not None}
    return Trace(
        None if is_staged else emit(name, line, arguments.values, results, open_lists),
        # In the order of `sizes`, since Dynamo must be asked for them alike when it starts again.
        {at: fixed[at] for at in [*sizes, *fixed] if at in fixed},
        compared,
        layout,
        [_argument_with(each.rows) for each in results.values()],
        Record([None if each is None else each.value for each in given], returned),
        recipe,
    )


def _is_staged(results: Iterable[Value]) -> bool:
    return any(each.node.kind in ("product", "across") for each in needed_by(results))


class _Arguments:
    def __init__(self, owner: str, line: Line, examples: Mapping[Source, int]) -> None:
        self._owner, self._line, self._examples = owner, line, dict(examples)
        self.values: list[Value] = []
        self.sizes: dict[Source, Size] = {}

    def add(self, position: int, described: tuple[str, Kind]) -> Traced | None:
        name, kind = described
        if kind is None:
            return None
        type_name, rank = (kind, 0) if isinstance(kind, str) else kind[:2]
        where = f"{self._owner}: {name}"
        assert rank <= 2, "the leading dimensions of a batch count as one"
        # Seeds and masks may be unsigned, and then stand for the signed values with their bits.
        dtype = _NUMBERS.get(type_name) or dtypes.BY_NAME.get(type_name.removeprefix("u"))
        if dtype is None:
            wrong(f"{where}: the type {type_name} is not supported", self._line)
        dimensions = []
        for axis, noun in enumerate(("rows", "columns")[:rank]):
            at = position, axis
            dimensions.append(Size(f"{noun} of {name}", self._examples.get(at), at))
            self.sizes[at] = dimensions[-1]
        if rank == 2 and dtype in dtypes.BITS:
            # A single column would broadcast.
            dimensions[1].may_stay_open = dimensions[1].example != 1
        node = Node(
            "argument", name, attributes={"position": position, "kind": kind}, line=self._line
        )
        rows = dimensions[0] if dimensions else None
        if rows is not None:
            rows.span = int(kind[2])
        self.values.append(node.result(dtype, max(rank, 1), rows, *dimensions[1:]))
        traced = Traced(self.values[-1], rank)
        traced.is_number = isinstance(kind, str)
        return traced

    def append(self, given: list[Any], name: str, kind: Kind, sizes: Sequence[int]) -> Any:
        self._examples |= {(len(given), axis): size for axis, size in enumerate(sizes)}
        given.append(self.add(len(given), (name, kind)))
        return given[-1]


def _argument_with(rows: Size | None) -> int | None:
    source = None if rows is None else rows.root.source
    return None if source is None else source[0]


def _flatten(returned: Any, name: str, results: dict[str, Value], line: Line) -> Any:
    if returned is None:
        return None
    if isinstance(returned, (tuple, list)):
        names = getattr(returned, "_fields", [""] * len(returned))
        parts = [_flatten(v, n, results, line) for v, n in zip(returned, names, strict=True)]
        return Layout(type(returned), tuple(parts))
    if isinstance(returned, (Transposed, Stacked)):
        returned.refuse()
    if not isinstance(returned, Traced):
        wrong(f"return traced values or tuples of them, not a {type(returned).__name__}", line)
    if returned.ndim == 3:
        wrong(f"{returned} is returned, but results have rank 1 or 2; use .flatten(1)", line)
    if returned.value.rows is None and not (returned.ndim == 0 and _is_staged([returned.value])):
        wrong(f"{returned} is returned, but has no rows; use .expand(x.shape[0], ...)", line)
    index = len(results)
    while not name or name in results:
        name = f"{name or 'result'}{index}"
    results[name] = returned.value
    return index


def _open_lists(arguments: list[Value], results: Iterable[Value]) -> list[Value]:
    """The lists of ids that nothing but `occurrences` reads. One kernel serves all their widths."""
    read = set(results)
    for node in {each.node for each in needed_by(read)}:
        counted = node.labels.index("ids") if node.name == "occurrences" else None
        read.update(each for place, each in enumerate(node.operands) if place != counted)
    return [
        each
        for each in arguments
        if each not in read and each.dtype in dtypes.BITS and isinstance(each.width, Size)
        if (each.width.example or 0) <= MOST_COUNTED
    ]


def _settle_widths(arguments: list[Value], results: list[Value], kept: list[Value]) -> None:
    """Only the `kept` arguments, and the ids of `occurrences`, may keep a dynamic width."""
    listed = {id(each.width) for each in kept}
    for value in needed_by(results):
        node = value.node
        if node.kind == "argument" and value not in arguments:
            unsupported("a traced value of another call is used here; pass it as an argument")
        if node.kind != "argument" and node.name not in ("take_rows", "per_column"):
            _ = value.cols
        if node.name == "occurrences":
            listed.add(id(node.operands[node.labels.index("ids")].width))
    for value in *results, *[each for each in arguments if id(each.width) not in listed]:
        _ = value.cols


def _makes_real_tensor(name: str, arguments: Sequence[Any], keywords: dict[str, Any]) -> bool:
    """`torch.tensor([1, 2])` does, which the kernel then reads as it does one from outside."""
    if current_tape() is None:
        return False
    given = leaves([arguments, *keywords.values()])
    if any(isinstance(each, (StandIn, Dynamic)) for each in given):
        return False
    frame = users_frame()
    if _is_kept(frame.f_code, frame.f_lasti):
        return True
    if name not in ("tensor", "as_tensor"):
        return False
    data = arguments[0] if arguments else keywords.get("data")
    return isinstance(data, (tuple, list, range)) or hasattr(type(data), "shape")


@functools.lru_cache(1024)
def _is_kept(code: CodeType, offset: int) -> bool:
    """Whether the call is as in `self.mask = torch.zeros(n)`, whose result outlives the trace."""
    later = [each.opname for each in dis.get_instructions(code) if each.offset > offset]
    kept = next((each for each in later if not each.startswith(("LOAD_", "EXTENDED_"))), "")
    return kept in ("STORE_ATTR", "STORE_GLOBAL")


@contextlib.contextmanager
def _tracing_factories() -> Iterator[None]:
    """Has `torch.arange` and its like, which get no traced value, give one."""
    if _torch.torch is None:
        yield
        return

    class Factories(_torch.torch.overrides.TorchFunctionMode):  # type: ignore[misc]
        def __torch_function__(
            self, function: Any, types: Any, arguments: Any = (), keywords: Any = None
        ) -> Any:
            name = getattr(function, "__name__", "")
            if name in _RANDOM:
                unsupported(advice_on(name))
            if name in _FACTORIES and not _makes_real_tensor(name, arguments, keywords or {}):
                return call(name, *arguments, **keywords or {})
            return function(*arguments, **keywords or {})

    with Factories():
        yield
