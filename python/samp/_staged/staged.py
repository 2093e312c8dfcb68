"""Stands for a `Specialization`, and runs the steps of a plan."""

import copy
from collections.abc import Sequence
from typing import Any

from samp import _shard
from samp._arguments import Values, first_tensor, is_tensor
from samp._call import batches, dynamo, eager
from samp._call.held import Held
from samp._call.refusal import refusing_all
from samp._call.specialization import Nesting
from samp._staged import dtensors, graphs
from samp._staged.piece import Derive
from samp._staged.plan import Plan
from samp._torch import Tensor, torch
from samp._trace.graph import Value, needed_by
from samp._trace.sizes import Source
from samp._trace.trace import Trace


class Staged:
    # Its steps have these.
    program = forward = backward = route = None
    text = ""
    # The positions of the arguments that are shards of the logits.
    spread: tuple[int, ...] = ()

    def __init__(
        self, owner: str, traced: Trace, kinds: Values, held: Held | None, derive: Derive
    ) -> None:
        self.name, self.held, count = owner, held, len(kinds)
        self.fixed = {at: size for at, size in traced.fixed.items() if at[0] < count}
        self.compared = [pair for pair in traced.compared if max(pair)[0] < count]
        self.nesting = Nesting(traced.layout)
        if held is not None:
            held.keeps_strides = True
            kinds += tuple(held.kinds)
        # The functions of all its programs.
        self.pieces: list[Any] = []

        def kept(*given: Any) -> Any:
            self.pieces.append(derive(*given))
            return self.pieces[-1]

        arguments, results = traced.record.arguments, traced.record.results()
        plan = Plan(owner, arguments, results, kept)
        self._steps, self._formulas = tuple(plan.steps), plan.formulas
        self._results, self._are_copied = plan.results, plan.are_copied
        self.has_heads = bool(plan.heads)

        self._names = tuple("" if each is None else each.node.name for each in arguments)
        rows = [None if each is None else graphs.rows_of(each) for each in arguments]
        self._same_rows = tuple(
            (rows.index(v), i) for i, v in enumerate(rows) if v in rows[:i] and v
        )
        self._batch = tuple(i for i, v in enumerate(kinds) if isinstance(v, tuple) and v[2] > 1)
        self._spans = tuple(each[2] if isinstance(each, tuple) else 1 for each in kinds)
        self._span = max(self._spans)
        of_batch = [rows[each] for each in self._batch]
        self._is_batch = tuple(graphs.rows_of(each) in of_batch for each in results)

        products = [each.node for each in needed_by(results) if each.node.kind == "product"]
        weights = needed_by(each.operands[1] for each in products)
        self._of_sequences = tuple(
            i
            for i, v in enumerate(arguments)
            if v and v.rows is not None and v.rows.root.sequence_count
        )
        # These may be matrices beside a batch.
        self.weights = (*[i for i, v in enumerate(arguments) if v in weights], *self._of_sequences)
        of_heads = list(map(graphs.rows_of, plan.heads))
        self._hidden = tuple(i for i, each in enumerate(rows) if each in of_heads)
        self._splittable = _splittable(arguments, results, plan.heads)
        self._widths = tuple(each.cols if each.rank > 1 else None for each in results)

    def on_shards(self, spread: tuple[int, ...], fixed: dict[Source, int]) -> "Staged":
        found = copy.copy(self)
        found.spread, found.fixed = spread, fixed
        return found

    def explain(self) -> str:
        return "\n".join(filter(None, (each.run.explain().rstrip() for each in self._steps))) + "\n"

    def __call__(self, arguments: Values, out: Values | None, shard: Any) -> Any:
        with _shard.sharing_errors(self.name, shard):
            self._check(arguments, shard)
        if out is None:
            return self.nesting(self._on_any_tensors(arguments, shard))
        with torch.no_grad():
            results = self._on_any_tensors(arguments, shard)
            eager.written(self.name, results, out)
        return self.nesting(refusing_all(self.name, arguments, out, is_out=True))

    def _check(self, arguments: Values, shard: Any) -> None:
        """No step sees all the arguments, and a chunk would hide a wrong row count."""
        first = first_tensor(arguments)
        for place, each in enumerate(arguments):
            where = f"{self.name}: {self._names[place]}"
            if is_tensor(each) and not isinstance(each, Tensor):
                raise TypeError(
                    f"{where}: a product or a reduction over rows needs PyTorch's tensors, got "
                    f"{type(each).__name__}"
                )
            if is_tensor(each) and each.device != first.device and (each.ndim or not each.is_cpu):
                raise ValueError(f"{where}: expected the device {first.device}, got {each.device}")
            if shard is not None and dtensors.is_dtensor(each):
                raise TypeError(f"{where}: a DTensor says itself how it is split; leave shard= out")
        for i, j in self._same_rows:
            expected, got = self._rows_of(arguments, i), self._rows_of(arguments, j)
            if got != expected:
                raise ValueError(
                    f"{self.name}: {self._names[j]}: expected {expected} rows, as "
                    f"{self._names[i]} has, got {got}"
                )
        for place in self._of_sequences:
            expected, got = arguments[self._batch[0]].shape[0], self._rows_of(arguments, place)
            if got != expected:
                raise ValueError(
                    f"{self.name}: {self._names[place]}: expected a value for each of {expected} "
                    f"sequences, got {got}"
                )
        if shard is not None and self.has_heads and not self._splittable:
            raise ValueError(
                f"{self.name}: on a shard, the function may only convert or detach a weight or a "
                "bias before its product; do the rest outside"
            )

    def _rows_of(self, arguments: Values, place: int) -> Any:
        return batches.rows_in(arguments[place].shape[: self._spans[place]])

    def _on_any_tensors(self, arguments: Values, shard: Any) -> Values:
        if not [each for each in arguments if dtensors.is_dtensor(each)]:
            return self._run(arguments, shard)
        if self.has_heads and not [i for i in self._hidden if dtensors.is_dtensor(arguments[i])]:
            return self._run(dtensors.gathered(arguments), None)
        layout = dtensors.Layout(arguments, dynamo.held_constant(self._splittable))
        results = self._run(layout.local(arguments), layout.shard)
        return tuple([layout.result(each, self._widths[i]) for i, each in enumerate(results)])

    def _run(self, arguments: Values, shard: Any) -> Values:
        slots = [*arguments, *[each.evaluate(arguments) for each in self._formulas]]
        batch = tuple(arguments[self._batch[0]].shape)[: self._span] if self._batch else ()
        for place in self._batch:
            # A program reads a slice of the logits where it is.
            if self.has_heads or arguments[place].ndim == self._span:
                slots[place] = arguments[place].flatten(0, self._span - 1)
        for step in self._steps:
            inputs, shards = dynamo.held_constant((step.inputs, self.spread))
            spread = tuple([i for i, each in enumerate(inputs) if each in shards])
            slots += step.run(tuple([slots[each] for each in inputs]), shard, spread)
        results = []
        for i, place in enumerate(self._results):
            each = slots[place].clone() if self._are_copied[i] else slots[place]
            if self._is_batch[i] and each.ndim <= 2:
                each = each.unflatten(0, batch)
            results.append(each)
        return tuple(results)


def _splittable(
    arguments: Sequence[Value | None], results: Sequence[Value], heads: Sequence[Value]
) -> tuple[tuple[int, int], ...]:
    """Each weight and bias: its position and its axis of columns. Empty if one has other uses."""
    found: dict[Value, int] = {}
    for head in heads:
        _, *parameters = map(graphs.before_casts, head.node.operands)
        found |= dict(zip(parameters, (head.node.attributes["axis"], 0), strict=False))
    others = needed_by(results, lambda v: v.node.operands[:1] if v in heads else v.node.operands)
    if any(each not in arguments or each in others for each in found):
        return ()
    return tuple((arguments.index(each), axis) for each, axis in found.items())
