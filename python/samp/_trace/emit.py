"""Writes the part of a finished graph that its results need, as the text of a program."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from samp._native import library
from samp._trace.errors import Line, wrong
from samp._trace.graph import STAND_FOR, Node, Value
from samp._trace.sizes import Size

_CASTS = ("extf", "truncf", "extsi", "extui", "trunci", "sitofp", "uitofp", "fptosi", "bitcast")


class Text(NamedTuple):
    with_lines: str
    plain: str
    # For each input of the program: the position of its argument, or else its `Formula`.
    sources: tuple[Any, ...]


class _Place:
    """The rows that a value is wanted for. With `across`, a vector is wanted along the columns."""

    def __init__(self, rows: Size, across: int | None = None) -> None:
        self.rows = rows.root
        self.across = across
        self.key = id(self.rows), across


def _own_place(value: Value, user: _Place) -> _Place:
    return _Place(user.rows if value.rows is None else value.rows)


def _is_rebuilt_across(value: Value) -> bool:
    """Computing it along the columns lets numbers and `arange` take part."""
    return value.rows is not None and value.node.kind not in ("argument", "op")


def _needs(value: Value, place: _Place) -> Iterator[tuple[Value, _Place]]:
    node = value.node
    if place.across is not None and not _is_rebuilt_across(value):
        yield value, _own_place(value, place)
    elif node.name == "per_column":
        [vector] = node.operands
        cols = _static_cols(value)
        yield vector, _own_place(vector, place) if cols is None else _Place(place.rows, cols)
    elif node.kind == "op":
        for each, rows in zip(node.operands, node.operand_rows, strict=True):
            yield each, place if rows is None else _Place(rows)
    elif node.kind == "vector":
        yield node.operands[0], _Place(place.rows)
    elif node.name == STAND_FOR:
        yield node.operands[0], place
    else:
        yield from ((each, place) for each in node.operands)


def _static_cols(value: Value) -> int | None:
    return value.width if isinstance(value.width, int) else value.width.static()


def _type_of(value: Value, place: _Place) -> tuple[Any, ...]:
    if place.across is not None:
        return value.dtype, 2, place.rows.static(), place.across
    return value.dtype, value.rank, place.rows.static(), _static_cols(value)


def _in_order(pending: list[tuple[Value, _Place]]) -> list[tuple[Value, _Place]]:
    """These and all that they need, each after its operands."""
    found = {}
    while pending:
        value, place = pending.pop()
        if (value, place.key) not in found:
            found[value, place.key] = value, place
            pending += _needs(value, place)
    return sorted(found.values(), key=lambda each: (each[0].node.order, each[1].across is not None))


def _check_rows(value: Value, place: _Place) -> None:
    rows = place.rows
    if rows.columns_at and (place.across is not None or value.rank == 2):
        wrong(
            "a vector with a value for each row is broadcast along the columns; write v[:, None]",
            rows.columns_at,
        )
    if rows.source is None and not rows.is_fixed:
        wrong(
            f"no argument gives the number of {rows.name}; state it, as in num_tokens=x.shape[0]",
            value.node.line,
        )


class _Emitter:
    def __init__(
        self, arguments: Sequence[Value], results: Sequence[Value], open_lists: Sequence[Value]
    ) -> None:
        self._open_lists = open_lists
        self.steps: list[tuple[Any, ...]] = []
        self.sources: list[Any] = []
        self._names: list[str] = []
        self._count = 0
        self._taken: dict[tuple[str, int], int] = {}
        # The rows being emitted. Sharing a value with other rows would tie the two counts.
        self._rows = 0
        self._indices: dict[tuple[Value, Any], int] = {}
        # Unused tensors stay, so that the program takes what the function does.
        roots = [(v, _Place(v.rows)) for v in (*arguments, *results) if v.rows is not None]
        for value, place in _in_order(roots):
            _check_rows(value, place)
            if (value, place.key) not in self._indices:
                made = value.node.results if place.across is None else [value]
                first = self._emit(value, place, [_type_of(each, place) for each in made])
                for offset, each in enumerate(made):
                    self._indices[each, place.key] = first + offset

    def add_result(self, line: Line, name: str, value: Value) -> None:
        assert value.rows is not None
        fields = [self._indices[value, _Place(value.rows).key]]
        if value.overwrites is not None:
            fields.append(self.sources.index(value.overwrites.node.attributes["position"]))
        self._step(line, 0, "result", name, *fields)

    def _emit(self, value: Value, place: _Place, types: list[Any]) -> int:
        node, self._rows = value.node, id(place.rows)
        operands = [self._indices[each, at.key] for each, at in _needs(value, place)]
        if place.across is not None and not _is_rebuilt_across(value):
            op = "per_row" if value.rows is None else "per_column"
            return self._op(node, op, {"values": operands[0]}, types)
        if node.kind in ("argument", "number"):
            copies = self._names.count(node.name)
            self._names.append(node.name)
            self.sources.append(node.attributes["position"])
            name = f"{node.name}_{copies}" if copies else node.name
            # Even if Python has asked for the width, so that all widths share a kernel.
            kind = (*types[0][:3], None) if value in self._open_lists else types[0]
            return self._step(node.line, 1, "argument", name, kind)
        is_static_row = node.name == "per_column" and types[0][3] is not None
        if node.kind == "vector" and place.across is None:
            wrong("this vector has a value for each column, and none for a row", node.line)
        if node.kind in ("rows", "vector") or node.name == STAND_FOR or is_static_row:
            return operands[0]
        if node.kind == "constant":
            scalar = self._step(node.line, 1, "constant", value.number, value.dtype)
            return self._op(node, "splat", {"value": scalar}, types)
        if node.kind == "arange":
            if place.across is None:
                wrong("arange can number columns only; pass row numbers as an argument", node.line)
            return self._op(node, "column_index", {}, types)
        if node.kind == "elementwise":
            to = value.dtype if node.name.partition(".")[2] in _CASTS else None
            predicate = node.attributes["predicate"]
            return self._step(node.line, 1, "elementwise", node.name, operands, predicate, to)
        labelled = list(zip(node.labels, operands, strict=True))
        attributes = list(node.attributes.items())
        return self._step(node.line, len(types), "op", node.name, labelled, attributes, types)

    def _op(self, node: Node, name: str, operands: dict[str, int], types: list[Any]) -> int:
        return self._step(node.line, 1, "op", name, list(operands.items()), [], types)

    def _step(self, line: Line, results: int, *fields: Any) -> int:
        """Tracing.cpp reads these. Returns the index of the first result."""
        # As text, since 0.0 equals -0.0 and NaN equals nothing.
        key = repr(fields), self._rows
        if key not in self._taken:
            self.steps.append((line.file.encode(errors="replace").decode(), line.number, *fields))
            self._taken[key] = self._count
            self._count += results
        return self._taken[key]


def emit(
    name: str,
    line: Line,
    arguments: Sequence[Value],
    results: dict[str, Value],
    open_lists: Sequence[Value],
) -> Text:
    """The `open_lists` among the arguments get a dynamic width."""
    emitter = _Emitter(arguments, list(results.values()), open_lists)
    for label, value in results.items():
        emitter.add_result(line, label, value)
    with_lines, plain = library.build_program(name, emitter.steps)
    # A line for each argument and result.
    folded = str(plain).replace('"}, ', '"},\n    ').replace('"}) -> ', '"})\n    -> ')
    return Text(str(with_lines), folded, tuple(emitter.sources))
