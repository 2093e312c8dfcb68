"""Questions about a trace's graph, and copies of it."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence

from samp._differentiate.rules import is_flat_in
from samp._differentiate.values import with_operands
from samp._trace import dtypes
from samp._trace.graph import Node, Value, needed_by


def upstream(roots: Iterable[Value], stops_at: Callable[[Value], bool]) -> list[Value]:
    """These and what they need, in the order in which they were made."""
    return needed_by(roots, lambda each: () if stops_at(each) else each.node.operands)


def downstream(roots: Iterable[Value], sources: Collection[Value]) -> set[Value]:
    """Of all that `roots` need, the `sources` and what needs those."""
    found = set(sources)
    for value in needed_by(roots):
        if not found.isdisjoint(value.node.operands):
            found.add(value)
    return found


def with_gradient(roots: Iterable[Value], ends: Collection[Value] = ()) -> set[Value]:
    """The values that a gradient of `roots` may reach, without passing any of the `ends`."""

    def operands(value: Value) -> list[Value]:
        if value.dtype not in dtypes.FLOATS or value.node.is_detached or value in ends:
            return []
        return [each for i, each in enumerate(value.node.operands) if not is_flat_in(value, i)]

    return {each for each in needed_by(roots, operands) if each.dtype in dtypes.FLOATS}


def substituted(roots: Sequence[Value], replacements: Mapping[Value, Value]) -> list[Value]:
    new = dict(replacements)
    for value in upstream(roots, replacements.__contains__):
        if value not in new and any(each in new for each in value.node.operands):
            copy = with_operands(value, [new.get(each, each) for each in value.node.operands])
            for old, each in zip(value.node.results, copy.node.results, strict=True):
                new.setdefault(old, each)
    return [new.get(each, each) for each in roots]


def argument_like(value: Value, position: int) -> Value:
    node = Node("argument", value.node.name, attributes={"position": position})
    return node.result(value.dtype, value.rank, value.rows, value.width)


def is_cast(value: Value) -> bool:
    """Between floats. `detach` counts as one."""
    node = value.node
    return node.name in ("arith.extf", "arith.truncf") or (node.kind == "rows" and node.is_detached)


def before_casts(value: Value) -> Value:
    while is_cast(value):
        value = value.node.operands[0]
    return value


def rows_of(value: Value) -> int | None:
    """Equal for values with the same rows."""
    return None if value.rows is None else id(value.rows.root)


def is_done_by_torch(value: Value) -> bool:
    return value.node.kind in ("product", "across")
