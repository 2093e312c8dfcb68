"""What one run of a function computed. Its gradients start from a copy of that."""

import copy
import dataclasses
from collections.abc import Sequence
from typing import Any

from samp._nested import leaves, mapped
from samp._trace import graph
from samp._trace.graph import Node, Value
from samp._trace.sizes import Size
from samp._trace.traced import Traced


class Record:
    """Nothing changes it, so any number of threads may replay it."""

    def __init__(self, arguments: Sequence[Value | None], returned: Any) -> None:
        self.arguments = arguments
        self._returned = mapped(lambda each: each.like(each.value), returned)

    def results(self) -> list[Value]:
        return [each.value for each in leaves(self._returned)]

    def nodes(self) -> list[Node]:
        """Those that the results need, in the order in which they were made."""
        needed = graph.needed_by(self.results())
        return list(dict.fromkeys(each.node for each in needed))

    def replay(self, *given: Traced | None) -> Any:
        """What the function would return for these arguments of another trace."""
        pairs = zip(self.arguments, given, strict=True)
        values = {old: new.value for old, new in pairs if old is not None and new is not None}
        sizes = _matched_sizes(values)

        def renewed(old: Any) -> Any:
            is_size = isinstance(old, Size)
            return sizes.setdefault(id(old.root), copy.copy(old.root)) if is_size else old

        for old in self.nodes():
            if old.results[0] not in values:
                node = dataclasses.replace(
                    old,
                    operands=[values[each] for each in old.operands],
                    operand_rows=[renewed(each) for each in old.operand_rows],
                    attributes=dict(old.attributes),
                    results=[],
                    order=graph.next_order(),
                )
                for each in old.results:
                    rows, width = renewed(each.rows), renewed(each.width)
                    values[each] = node.result(each.dtype, each.rank, rows, width)
        return mapped(lambda each: each.like(values[each.value]), self._returned)


def _matched_sizes(arguments: dict[Value, Value]) -> dict[int, Size]:
    """Ties and fixes the new arguments' sizes as the old ones are. Gives each old root's match."""
    pairs = [
        (old, new)
        for before, after in arguments.items()
        for old, new in ((before.rows, after.rows), (before.width, after.width))
        if isinstance(old, Size) and isinstance(new, Size)
    ]
    matches: dict[int, Size] = {}
    # Roots come first, so that they stay roots.
    for old, new in sorted(pairs, key=lambda pair: pair[0].root is not pair[0]):
        if old.static() is not None:
            new.value()
        matches.setdefault(id(old.root), new).tie(new)
        new.root.columns_at = old.root.columns_at
    return matches
