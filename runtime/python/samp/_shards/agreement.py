"""The first use of a call on a Shard: the ranks compare notes, and each splits the program."""

import enum
import functools
import hashlib
from types import SimpleNamespace
from typing import Any, NamedTuple

from samp import _program
from samp._arguments import Values
from samp._native import library
from samp._shards import exchanges, peers
from samp._shards.call import Buffer, Call
from samp._shards.columns import Columns, arrange
from samp._shards.exchanges import Split
from samp._shards.shard import Shard
from samp._torch import torch
from samp._tracer.sizes import Source, UnknownSize
from samp._types import TYPE_NAMES

# Of an op's operands, these are the logits, and those that may be spread like them.
LOGITS = ("x", "logits")
_LIKE_LOGITS = ("draft_probs", "draft_logits")

_NUMBERS = {"bool": False, "int": 0, "float": 0.0}


class Request(NamedTuple):
    """A call without its values. `sizes` may lack some, which UnknownSize then asks for."""

    function: Any
    is_op: bool
    kinds: Values
    sizes: dict[Source, int]
    statics: dict[str, Any]
    device: Any

    def name_of(self, position: int) -> str:
        return str(self.function._name_of(position))

    def width_at(self, position: int) -> Source:
        return position, self.kinds[position][1] - 1

    def width_of(self, position: int) -> int:
        if self.width_at(position) not in self.sizes:
            raise UnknownSize(self.width_at(position))
        return self.sizes[self.width_at(position)]


class _Note(NamedTuple):
    facts: dict[str, Any]
    first: int
    # Of the arguments that may be shards, by position. The logits come first.
    widths: dict[int, int]


def agree(request: Request, shard: Shard) -> Call:
    """Every rank returns, or every rank raises."""
    group = peers.Group(shard.group)
    meeting = peers.Meeting(group, request.function._name, request.device)
    with meeting.sharing_errors():
        widths = {each: request.width_of(each) for each in _candidates(request)}
        notes = meeting.share("a new call of", _Note(_facts(request, shard), shard.first, widths))
        columns, positions = _read_notes(request, shard, meeting, notes)

        # Tracing needs to know which arguments are shards, so its outcome takes a second round.
        whole = request.sizes | {request.width_at(each): shard.total for each in positions}
        while True:
            try:
                trace = request.function._find(request.kinds, whole, request.statics)
            except UnknownSize:
                # Only this rank may be compiling. It will be back with the size.
                meeting.share("the trace of", None)
                raise
            call = _split(request, shard, group, trace, columns, positions)
            heard = meeting.share("the trace of", _trace_facts(request, trace))
            if None not in heard:
                meeting.expect_same_facts(heard)
                return call
            meeting.share("a new call of", notes[group.rank])


def _candidates(request: Request) -> list[int]:
    matrices = [
        i for i, kind in enumerate(request.kinds) if isinstance(kind, tuple) and kind[1] > 1
    ]
    if request.is_op:
        found = [i for i in matrices if request.name_of(i) in LOGITS + _LIKE_LOGITS]
    else:
        found = [i for i in matrices if "float" in request.kinds[i][0]]
    if not found:
        raise TypeError(
            f"{request.function._name}: shard= needs logits: a floating-point tensor with columns"
        )
    return found


def _facts(request: Request, shard: Shard) -> dict[str, Any]:
    facts = {
        "the total": shard.total,
        "max_top_k": str(shard.max_top_k),
        "the number of arguments": len(request.kinds),
        "which attributes are given": sorted(request.statics),
    }
    for position, kind in enumerate(request.kinds):
        text = f"{kind[0]} of rank {kind[1]}" if isinstance(kind, tuple) else str(kind)
        facts[f"the type of {request.name_of(position)}"] = text
    return facts | {name: _portable(value) for name, value in request.statics.items()}


def _portable(value: Any) -> str:
    """Other objects may print their addresses. The programs' texts are compared too."""
    if isinstance(value, tuple):
        return f"({', '.join(map(_portable, value))})"
    is_plain = value is None or isinstance(value, (int, float, str, enum.Enum, torch.dtype))
    return repr(value) if is_plain else f"a {type(value).__name__}"


def _read_notes(
    request: Request, shard: Shard, meeting: peers.Meeting, notes: list[_Note]
) -> tuple[Columns, list[int]]:
    """The layout, and the positions of the arguments that are shards."""
    meeting.expect_same_facts([each.facts for each in notes])
    by_position = {i: [each.widths[i] for each in notes] for i in notes[0].widths}
    widths = next(iter(by_position.values()))
    columns = arrange([each.first for each in notes], widths, shard.total)
    if isinstance(columns, str):
        raise meeting.disagreement(columns)
    for i, theirs in by_position.items():
        if theirs != widths and len(set(theirs)) > 1:
            raise meeting.disagreement(
                f"{request.name_of(i)} is neither whole nor spread like the logits: its widths on "
                f"the ranks are {theirs}, and theirs are {widths}"
            )
    return columns, [i for i, theirs in by_position.items() if theirs == widths]


def _trace_facts(request: Request, trace: Any) -> dict[str, Any]:
    facts: dict[str, Any] = {
        f"dimension {axis} of {request.name_of(i)}": size for (i, axis), size in trace.fixed.items()
    }
    return facts | {"the traced program": f"one whose hash is {_digest(trace.text)[:8]}"}


def _digest(value: Any) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()


@functools.lru_cache(256)
def split_program(
    mlir: str, sharded: tuple[int, ...], widths: tuple[int, ...], index: int, max_top_k: int
) -> Split:
    parts = library.split_program(mlir, list(sharded), list(widths), index, max_top_k)
    exchange, text, functions, state_columns, sharded_results, row_arguments, explanation = parts
    return Split(
        str(exchange),
        str(text),
        tuple(map(str, functions)),
        tuple(state_columns),
        tuple(sharded_results),
        tuple(row_arguments),
        str(explanation),
    )


def _split(
    request: Request,
    shard: Shard,
    group: peers.Group,
    trace: Any,
    columns: Columns,
    positions: list[int],
) -> Call:
    sharded = [i for at in positions for i, source in enumerate(trace.sources) if source == at]
    mlir, _, fuse = trace.program._source
    widths = tuple([columns.widths[rank] for rank in columns.order])
    layout = tuple(sharded), widths, columns.order.index(group.rank), shard.max_top_k or 0
    split = split_program(mlir, *layout)

    programs = [trace.program]
    kind: Any = exchanges.Rows if split.exchange == "rows" else exchanges.Everything
    if split.exchange == "states":
        programs = [_program.compile(split.text, function=f, fuse=fuse) for f in split.functions]
        unread = [_unread_numbers(each, _stand_ins(request, trace)) for each in programs]
        kind = functools.partial(exchanges.States, unread=unread)
    elif _is_verification(request):
        kind = functools.partial(exchanges.Drafts, max_draft=request.statics["max_draft"])

    width = columns.widths[group.rank]
    return Call(
        f"{shard._key} {_digest((mlir, fuse, layout, trace.sources, trace.layout))}",
        trace,
        trace.fixed | {request.width_at(each): width for each in positions},
        group,
        kind(programs, split, columns, sharded),
        sharded,
        _buffers(request, trace, split, width),
    )


def _is_verification(request: Request) -> bool:
    """Whether it is the op `reject_random`, with a vector of offsets."""
    if not request.is_op or request.function._name != "reject_random":
        return False
    kinds = {request.name_of(i): kind for i, kind in enumerate(request.kinds)}
    return isinstance(kinds["offsets"], tuple) and kinds["offsets"][1] > 0


def _stand_ins(request: Request, trace: Any) -> list[Any]:
    """For the whole program's inputs. Planning reads only their types and shapes."""

    def stand_in(position: int) -> Any:
        kind = request.kinds[position]
        if isinstance(kind, str):
            return _NUMBERS[kind]
        shape = [trace.fixed.get((position, axis), 2) for axis in range(kind[1])]
        return SimpleNamespace(dtype=kind[0], shape=shape)

    return [stand_in(each) for each in trace.sources]


def _unread_numbers(stage: _program.Program, inputs: list[Any]) -> list[int]:
    """A number takes its row count from the ops that read it, so without one it is refused."""
    callee = stage._function
    numbers = [i for i, each in enumerate(inputs) if not getattr(each, "shape", None)]
    states = [SimpleNamespace(dtype="int32", shape=[2, 2])] * (len(callee.inputs) - len(inputs))
    tensors = inputs + states
    for i in numbers:
        tensors[i] = SimpleNamespace(dtype=TYPE_NAMES[str(callee.inputs[i].number_type)], shape=[2])

    def is_refused(number: int) -> bool:
        try:
            callee.results.plan(
                (*tensors[:number], inputs[number], *tensors[number + 1 :], 2), None
            )
        except ValueError as error:
            return "nothing else gives its rows" in str(error)
        return False

    return list(filter(is_refused, numbers))


def _buffers(request: Request, trace: Any, split: Split, width: int) -> list[Buffer]:
    operands = *_stand_ins(request, trace), None if trace.rows_like is None else 2
    buffers = []
    for i, each in enumerate(trace.function.results.plan(operands, None)):
        sizes = (*each.sizes[:-1], width) if i in split.sharded_results else tuple(each.sizes)
        # One past the inputs is the number that sizes results which no op ties to an input.
        source = each.source
        if source == len(trace.sources):
            source = trace.sources.index(trace.rows_like)
        buffers.append(Buffer(source, sizes, getattr(torch, TYPE_NAMES[each.dtype]), each.fill))
    return buffers
