"""A walk as one PyTorch operator, since a tracer would unroll its loop for one row count."""

from typing import TYPE_CHECKING, Any

from samp._arguments import Values
from samp._call import dynamo, operators
from samp._staged import columns, sums
from samp._staged.chunks import Chunks, Gradients
from samp._torch import Tensor, is_compiling, kind_of_number, torch

if TYPE_CHECKING:
    from samp._staged.walk import Walk

_NUMBER_TYPES = {"bool": "bool", "int": "i64", "float": "f32"}


def is_needed(operands: Values) -> bool:
    """A mode that only watches, as one that counts flops does, gets to see the products."""
    if is_compiling() or torch._C._is_tracing():
        return True
    tensors = [each for each in operands if isinstance(each, Tensor)]
    is_fake = any(v.is_meta or type(v) not in (Tensor, torch.nn.Parameter) for v in tensors)
    return is_fake or torch.fx.experimental.proxy_tensor.get_proxy_mode() is not None


def _leading(walk: "Walk", operands: Values, shard: Any, wanted: tuple[int, ...]) -> Values:
    tensors = [
        v
        if isinstance(v, Tensor)
        else operators.as_input(walk.name, v, _NUMBER_TYPES[kind_of_number(v)], operands[0])
        for v in operands
    ]
    shard_key = "" if shard is None else dynamo.pin(shard._key)
    return dynamo.pin(walk.key), shard_key, tensors, list(wanted)


def forward(
    walk: "Walk", operands: Values, shard: Any, wanted: tuple[int, ...], early: tuple[int, ...]
) -> tuple[Values, Values]:
    """As `Chunks.forward`, with two tensors for each gradient."""
    operator = _forward if shard is None else _forward_on_shard
    made = tuple(operator(*_leading(walk, operands, shard, wanted), list(early)))
    end = len(made) - 2 * len(early)
    return made[:end], made[end:]


def finished(ready: Any, factor: Any) -> list[Any]:
    if not is_compiling() and isinstance(ready, Gradients):
        return ready.finished(factor)
    return [sums.finished_in_graph(ready[i], ready[i + 1], factor) for i in range(0, len(ready), 2)]


def backward(
    walk: "Walk",
    operands: Values,
    shard: Any,
    wanted: tuple[int, ...],
    saved: Values,
    seeded: tuple[int, ...],
    seeds: list[Any],
) -> list[Any]:
    """The gradients of the operands that reach the outputs `seeded`."""
    if not is_needed(operands):
        return _gradients(walk, operands, shard, wanted, saved, seeded, seeds)
    operator = _backward if shard is None else _backward_on_shard
    return list(
        operator(*_leading(walk, operands, shard, wanted), list(saved), list(seeded), seeds)
    )


def _gradients(
    walk: "Walk", operands: Values, shard: Any, wanted: Values, saved: Values, *seeds: Any
) -> list[Any]:
    asked, by_place = walk.reaching(wanted, tuple(seeds[0])), dict(zip(*seeds, strict=True))
    chunks = Chunks(walk, operands, shard, wanted)
    if shard is None and chunks.needs_wide_sum(asked) and chunks.counted() is None:
        found = columns.gradients(walk, operands, wanted, asked, saved, by_place)
        if found is not None:
            return found
    return chunks.backward(asked, saved, by_place).finished()


def _found(key: str, shard_key: str, operands: list[Any], wanted: list[int]) -> Values:
    shard = dynamo.named[shard_key] if shard_key else None
    return dynamo.named[key], tuple(each.detach() for each in operands), shard, tuple(wanted)


def _run_forward(*given: Any) -> list[Any]:
    made, gradients = Chunks(*_found(*given[:4])).forward(tuple(given[4]))
    return [*made, *(gradients.unfinished() if gradients else ())]


def _trace_forward(*given: Any) -> list[Any]:
    walk, operands, shard, wanted = _found(*given[:4])
    logits = [
        operands[v.hidden].new_empty(
            operands[0].shape[0], operands[v.weight].shape[0], dtype=v.dtype
        )
        for v in walk.heads
    ]
    inputs = *logits, *[operands[at] for at, _ in walk.others]
    spread = () if shard is None else tuple(range(len(logits)))
    outputs, saved = walk.piece.run(inputs, walk.inputs_behind(wanted), shard, spread)
    made = [*outputs, *saved]
    for at, each in zip(given[4], _like(operands, given[4]), strict=True):
        has_scales = at in [head.weight for head in walk.heads] and sums.has_steps(each)
        made += each, each.new_empty(sum(each.shape) if has_scales else 0, dtype=torch.float32)
    return made


def _run_backward(*given: Any) -> list[Any]:
    return _gradients(*_found(*given[:4]), *given[4:])


def _trace_backward(*given: Any) -> list[Any]:
    walk, operands, _, wanted = _found(*given[:4])
    return _like(operands, walk.reaching(wanted, tuple(given[5])))


def _like(operands: Values, places: Values) -> list[Any]:
    return [operands[each].new_empty(operands[each].shape) for each in places]


def _define(name: str, rest: str, run: Any, trace: Any) -> Values:
    signature = f"(str key, str shard, Tensor[] operands, int[] wanted, {rest}) -> Tensor[]"
    both = [operators.define(each, signature, run, trace) for each in (name, f"{name}_on_shard")]
    operators.keep_in_order(f"{name}_on_shard")
    return tuple(both)


_forward, _forward_on_shard = _define("_walk", "int[] early", _run_forward, _trace_forward)
_backward, _backward_on_shard = _define(
    "_walk_backward", "Tensor[] saved, int[] seeded, Tensor[] seeds", _run_backward, _trace_backward
)
