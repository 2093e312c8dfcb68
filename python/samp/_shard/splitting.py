"""Has the compiler split a program for this rank, and picks the exchange that runs it."""

import functools
from typing import Any

from samp._arguments import Values
from samp._call import program
from samp._call.results import Result
from samp._native import library
from samp._shard import exchanges, operands, peers
from samp._shard.call import Bound, Call, InSteps, digest
from samp._shard.columns import Columns
from samp._shard.exchanges import Split
from samp._shard.request import Request
from samp._shard.shard import Shard


@functools.lru_cache(256)
def split_program(
    mlir: str, sharded: tuple[int, ...], widths: tuple[int, ...], index: int, max_top_k: int
) -> Split:
    parts = library.split_program(mlir, list(sharded), list(widths), index, max_top_k)
    return Split._make(str(each) if isinstance(each, str) else tuple(each) for each in parts)


def split_call(
    request: Request,
    shard: Shard,
    group: peers.Group,
    trace: Any,
    columns: Columns,
    positions: list[int],
) -> Any:
    own = {request.width_at(each): columns.widths[group.rank] for each in positions}
    if trace.program is None:
        return InSteps(trace.fixed | own, trace.fixed, tuple(positions))
    sharded = [i for at in positions for i, source in enumerate(trace.sources) if source == at]
    mlir, _, fuse = trace.program._source
    widths, width = tuple([columns.widths[v] for v in columns.order]), columns.widths[group.rank]

    def with_bound(bound: int) -> Call:
        layout = tuple(sharded), widths, columns.order.index(group.rank), bound
        split = split_program(mlir, *layout)
        programs = [trace.program]
        kind: Any = exchanges.Rows if split.exchange == "rows" else exchanges.Everything
        if split.exchange == "states":
            programs = [program.while_used(split.text, each, fuse) for each in split.functions]
            kind = exchanges.States
        elif _is_verification(request):
            kind = functools.partial(exchanges.Drafts, max_draft=request.statics["max_draft"])
        return Call(
            f"{shard._key} {digest((mlir, fuse, layout, trace.sources, trace.nesting.layout))}",
            trace,
            trace.fixed | own,
            group,
            kind(programs, split, columns, sharded),
            sharded,
            split.sharded_results,
            _own_results(trace, split, width),
            _unrelated(request, trace, columns, positions),
        )

    bound = shard.max_top_k or 0
    numbers = operands.numbers_for_top_k(trace.record, request.kinds, bound) if bound else ()
    call = with_bound(0 if numbers is None else bound)
    if numbers:
        call.beyond_bound = Bound(numbers, bound, with_bound(0))
    return call


def _unrelated(request: Request, trace: Any, columns: Columns, positions: list[int]) -> Values:
    """Sets of inputs that only their widths mark as shards. A backward's are known to be."""
    if len(set(columns.widths)) > 1 or len(columns.widths) == 1 or "_count" in request.statics:
        return ()
    groups = operands.sharing_columns(trace.record, positions, columns.widths[0])
    return tuple(tuple(map(trace.sources.index, each)) for each in groups) if groups[1:] else ()


def _is_verification(request: Request) -> bool:
    """Whether it is the op `reject_random`, with a vector of offsets."""
    if not request.is_op or request.function._name != "reject_random":
        return False
    kinds = {request.name_of(i): kind for i, kind in enumerate(request.kinds)}
    return isinstance(kinds["offsets"], tuple) and kinds["offsets"][1] > 0


def _own_results(trace: Any, split: Split, width: int) -> list[Result]:
    """As this rank has them, each with the rows of an input."""
    results = list(trace.results)
    for i, each in enumerate(results):
        if i in split.sharded_results:
            results[i] = each = each._replace(sizes=(*each.sizes[:-1], width))
        if each.source == len(trace.sources):
            results[i] = each._replace(source=trace.sources.index(trace.rows_like), dimensions=1)
    return results
