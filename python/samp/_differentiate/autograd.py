"""Runs a derived forward, and hands its backward to PyTorch's autograd."""

from typing import Any, NamedTuple

from samp import _torch
from samp._arguments import Values
from samp._call.dynamo import held_constant
from samp._call.refusal import refusing
from samp._differentiate import on_shards
from samp._differentiate.programs import MARKS, Blocked, Differentiable, Gradient, marked_among
from samp._nested import mapped
from samp._torch import Tensor, is_compiling, mark_written, torch


class Call(NamedTuple):
    forward: Any
    backward: Any
    # The places of the arguments that require a gradient.
    wanted: tuple[int, ...]
    shard: Any
    # The places of the operands that are shards.
    spread: tuple[int, ...] = ()

    def gradients(self, count: int, given: Values, asked: Values) -> list[Any]:
        statics = self._statics(count, asked)
        found = list(self.backward(*given, shard=self.shard, **statics))
        if self.shard is not None:
            _, are_spread = on_shards.spread_in(self.backward, self.shard, given, statics)
            for i, place in enumerate(asked):
                if place in held_constant(self.spread):
                    span = self.shard.first, given[place].shape[-1]
                    found[i] = on_shards.own_columns(found[i], are_spread[i], *span)
                else:
                    name = self.forward._name_of(place)
                    on_shards.check_whole(self.forward._name, name, are_spread[i])
        return [_added_up(given[place], found[i]) for i, place in enumerate(asked)]

    def overwrite(self, place: int, count: int, given: Values) -> Any:
        gradient, statics = given[place].detach(), self._statics(count, (place,))
        self.backward(*given, out=gradient, shard=self.shard, _in_place=True, **statics)
        mark_written([gradient])
        return gradient

    def explain(self, arguments: Values) -> str:
        """Both ways, if every result gets a gradient. It launches nothing."""
        given = [v.detach().to("meta") if isinstance(v, Tensor) else v for v in arguments]
        statics = {"_wanted": self.wanted, "_spread": self.spread}
        report: str = self.forward.explain(*given, **statics)
        results, saved = self.forward(*given, **statics)
        if marked := marked_among(results):
            statics = self._statics(len(given), self.wanted)
            report += self.backward.explain(*given, *saved, *marked, **statics)
        return report

    def _statics(self, count: int, asked: Values) -> dict[str, Any]:
        return {"_count": count, "_wanted": self.wanted, "_asked": asked, "_spread": self.spread}


def differentiable(call: Call, arguments: Values, in_place: bool) -> Any:
    """The function's results. With `in_place`, the first argument's gradient may overwrite it."""
    in_place = in_place and 0 in call.wanted and _can_overwrite(call, arguments[0])
    detached = [each.detach() if isinstance(each, Tensor) else each for each in arguments]
    statics = {"_wanted": call.wanted, "_spread": call.spread}
    results, saved = call.forward(*detached, shard=call.shard, **statics)
    sources = [arguments[each] for each in call.wanted]

    def refused(x: Any) -> Any:
        return refusing(x.result, sources, x.why) if isinstance(x, Blocked) else x  # type: ignore[attr-defined]

    results = mapped(refused, results, MARKS)
    marked = marked_among(results)
    if not marked:
        return results
    _torch.check_not_transforming(call.forward._name)
    if call.shard is not None:
        spread = on_shards.spread_operands(call.forward, call.shard, tuple(detached), statics)
        call = Call(call.forward, call.backward, call.wanted, call.shard, spread)
    attached = iter(_Attach.apply(call, in_place, marked, saved, *arguments))
    return mapped(lambda x: next(attached) if isinstance(x, Differentiable) else x, results, MARKS)


def _can_overwrite(call: Call, logits: Any) -> bool:
    # A compiled graph has no way to say that its backward writes to an input.
    if is_compiling() or type(logits) not in (Tensor, torch.nn.Parameter):
        return False
    if any(isinstance(each, torch.nn.Parameter) for each in (logits, logits._base)):
        raise ValueError(
            f"{call.forward._name}: in_place_backward would overwrite a Parameter; leave it off"
        )
    # Under such hooks, as in checkpointing, autograd would not notice that others need the logits.
    hooks = getattr(torch._C._autograd, "_top_saved_tensors_default_hooks", None)
    return hooks is not None and hooks(True) is None and not _overlaps_itself(logits)


def _overlaps_itself(tensor: Any) -> bool:
    """It errs towards yes for layouts that no slicing gives."""
    reach = 0
    for stride, size in sorted(zip(tensor.stride(), tensor.shape, strict=True)):
        if size > 1 and stride <= reach:
            return 0 not in tensor.shape
        reach += stride * (size - 1)
    return False


class _Attach(torch.autograd.Function if torch else object):  # type: ignore[misc]
    """Makes results that are already computed depend on the arguments."""

    @staticmethod
    def forward(
        context: Any, call: Call, in_place: bool, results: Values, saved: Values, *arguments: Any
    ) -> Values:
        context.call, context.in_place, context.is_spent = call, in_place, False
        context.others = tuple([None if isinstance(each, Tensor) else each for each in arguments])
        tensors = [each if isinstance(each, Tensor) else None for each in arguments]
        context.save_for_backward(*tensors, *saved)
        if is_compiling():
            # Dynamo wants new tensors. Inductor drops the copies.
            return tuple([each.clone() for each in results])
        context.set_materialize_grads(False)
        return results

    @staticmethod
    def backward(context: Any, *gradients: Any) -> Values:
        call, count = context.call, len(context.others)
        found: list[Any] = [None] * count
        if not is_compiling():
            check_first_order(call.forward._name, gradients)
            _check_not_spent(context)
        if all([each is None for each in gradients]):  # noqa: C419  Dynamo wants a list.
            return None, None, None, None, *found
        tensors = context.saved_tensors
        given: Values = (
            *[context.others[i] if tensors[i] is None else tensors[i] for i in range(count)],
            *tensors[count:],
            *[None if each is None else each.contiguous() for each in gradients],
        )
        if asked := call.wanted[1:] if context.in_place else call.wanted:
            for place, gradient in zip(asked, call.gradients(count, given, asked), strict=True):
                found[place] = gradient
        if context.in_place:
            context.is_spent = True
            found[0] = call.overwrite(0, count, given)
        return None, None, None, None, *found


def check_first_order(name: str, gradients: Values) -> None:
    if any(map(torch._C._functorch.is_legacy_batchedtensor, _torch.tensors_among(gradients))):
        raise RuntimeError(f"{name}: gradients cannot be batched; leave vectorize off")
    if torch.is_grad_enabled():
        raise RuntimeError(
            f"{name}: create_graph=True is not supported: it has no second derivative"
        )


def _check_not_spent(context: Any) -> None:
    name = context.call.forward._name
    if context.is_spent:
        raise RuntimeError(
            f"{name}: the first backward wrote over the logits, so there can be no second; leave "
            "in_place_backward off"
        )


def _added_up(argument: Any, parts: Gradient) -> Any:
    if not parts.shared and not parts.taken:
        # A batch shapes all results alike, even that of an argument whose rows are flat.
        return None if parts.own is None else parts.own.view(argument.shape)
    total = torch.zeros_like(argument, dtype=torch.float32)
    for each in parts.shared:
        total = total + each.sum_to_size(argument.shape).to(total.device)
    for values, slots in parts.taken:
        slots, rows = slots.flatten(), argument.shape[0]
        # One more row takes the slots that are outside the table.
        inside = torch.where((slots >= 0) & (slots < rows), slots, rows)
        table = total.new_zeros(rows + 1, *argument.shape[1:])
        values = values.reshape(slots.shape[0], *argument.shape[1:])
        total = total + table.index_add(0, inside, values)[:rows]
    return (total if parts.own is None else total + parts.own.view(total.shape)).to(argument.dtype)
