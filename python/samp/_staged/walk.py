"""The step that starts at one or more heads: what is known of it, and its place in autograd."""

import hashlib
from collections.abc import Sequence
from typing import Any, NamedTuple

from samp import _torch
from samp._arguments import Values, wanted_among
from samp._call import dynamo
from samp._call.refusal import refusing
from samp._differentiate.autograd import check_first_order
from samp._differentiate.reverse import Reversal
from samp._staged import graphs, opaque
from samp._staged.chunks import Chunks
from samp._staged.columns import on_some_columns
from samp._staged.piece import Derive, Piece, with_dense_columns
from samp._staged.skipping import counted_rows
from samp._torch import Tensor, is_compiling, torch
from samp._trace.graph import Node, Value, needed_by
from samp._trace.traced import public_type
from samp._types import TYPE_NAMES


class Head(NamedTuple):
    # Places among the walk's operands.
    hidden: int
    weight: int
    bias: int | None
    # That of the weight along which the columns lie.
    axis: int
    adds_later: bool
    dtype: Any


class Mask(NamedTuple):
    """Tells the rows that count, from the operands at these `places`."""

    piece: Piece
    places: tuple[int, ...]


class Walk:
    """Its operands are those of each head, and then the piece's inputs after the logits.

    `handle` is the place among the outputs of what loss.py describes.
    """

    def __init__(
        self, owner: str, piece: Piece, heads: Sequence[Node], handle: int | None, derive: Derive
    ) -> None:
        self.name, self.piece, self.handle = owner, piece, handle
        self.output_count = len(piece.outputs)
        self.heads: list[Head] = []
        # For each operand, the input of the piece that it is or helps to make.
        self._behind: list[int] = []
        for place, node in enumerate(heads):
            at, options = len(self._behind), node.attributes
            bias = at + 2 if len(node.operands) > 2 else None
            dtype = public_type(TYPE_NAMES[node.results[0].dtype])
            self.heads.append(Head(at, at + 1, bias, options["axis"], options["adds_later"], dtype))
            self._behind += [place] * len(node.operands)
        rows, rest = graphs.rows_of(piece.inputs[0]), piece.inputs[len(heads) :]
        # The place of each further operand, and whether it has a row for each of the logits.
        self.others = [
            (len(self._behind) + i, graphs.rows_of(v) == rows) for i, v in enumerate(rest)
        ]
        self._behind += range(len(heads), len(piece.inputs))
        self.is_row_wise = _is_row_wise(piece.outputs, rows)
        self.mask = self._mask(derive)
        # For each input, the outputs that depend on it, and why some of those have no gradient.
        self._reach = [_reach_of(owner, piece.outputs, each) for each in piece.inputs]
        self._columns = [node.attributes["columns"] for node in heads]
        narrowed = on_some_columns(piece.backward._function, piece.inputs[0].cols)
        self.backward_on_columns = derive(narrowed, piece.backward._names)
        # The backwards that have turned out to need the slower way.
        self.cannot_overwrite: set[Values] = set()
        self.needs_whole_rows: set[Values] = set()
        # A compiled graph names it by this in any process.
        recipe = repr((owner, piece.digest(), self.heads, handle))
        self.key = f"{owner} {hashlib.sha256(recipe.encode()).hexdigest()}"
        self._namesake = dynamo.named.setdefault(self.key, self)

    def _mask(self, derive: Derive) -> Mask | None:
        inputs, count = self.piece.inputs, len(self.heads)
        # The handle is made of the other outputs.
        outputs = [each for i, each in enumerate(self.piece.outputs) if i != self.handle]
        if not self.is_row_wise or (mask := counted_rows(outputs, inputs[:count])) is None:
            return None
        needed = set(needed_by([mask]))
        used = [
            (v, at) for v, (at, _) in zip(inputs[count:], self.others, strict=True) if v in needed
        ]
        values, places = zip(*used, strict=True)
        return Mask(Piece(self.name, values, [mask], derive), places)

    def inputs_behind(self, operands: tuple[int, ...]) -> tuple[int, ...]:
        behind = dynamo.held_constant(tuple([self._behind[each] for each in operands]))
        return tuple([each for each in range(len(self._reach)) if each in behind])

    def differentiable(self, inputs: tuple[int, ...]) -> tuple[int, ...]:
        """The outputs that have a gradient, if these inputs require one."""
        return tuple([i for i in range(self.output_count) if self._obstacle(i, inputs) == ""])

    def _obstacle(self, output: int, inputs: tuple[int, ...]) -> str | None:
        """Empty if it has a gradient, and None if it does not depend on them."""
        found = None
        for each in inputs:
            if not found and self._reach[each][output] is not None:
                found = self._reach[each][output]
        return found

    def reaching(self, operands: tuple[int, ...], outputs: tuple[int, ...]) -> tuple[int, ...]:
        """Those of the operands that get a gradient from these outputs."""
        reach = [[self._reach[self._behind[at]][each] for each in outputs] for at in operands]
        return tuple([at for i, at in enumerate(operands) if "" in reach[i]])

    def explain(self) -> str:
        lines = [
            f"PyTorch: a product with {each} columns, "
            + ("in chunks of rows" if self.is_row_wise else "whole, since its rows need each other")
            for each in self._columns
        ]
        if self.handle is not None:
            lines.append("the loss's gradient is taken in the same walk")
        return "\n".join([*lines, self.piece.explain()])

    def __call__(self, given: Values, shard: Any, spread: tuple[int, ...]) -> Values:
        operands = self._arranged(given, shard)
        wanted = wanted_among(operands)
        inputs = self.inputs_behind(wanted)
        outputs = self.differentiable(inputs)
        early: tuple[int, ...] = ()
        if self.handle is not None and self._is_early(operands, outputs):
            early = self.reaching(wanted, (self.handle,))
        detached = tuple([v.detach() if isinstance(v, Tensor) else v for v in operands])
        ready: Any
        if opaque.is_needed(operands):
            made, ready = opaque.forward(self, detached, shard, wanted, early)
        else:
            made, ready = Chunks(self, detached, shard, wanted).forward(early)

        results = list(made[: self.output_count])
        if self.handle is not None:
            results[self.handle] = results[self.handle].new_zeros(())
        for i in range(self.output_count):
            if why := self._obstacle(i, inputs):
                results[i] = refusing(results[i], [operands[each] for each in wanted], why)
        if outputs:
            _torch.check_not_transforming(self.name)
            job = _Job(self, shard, wanted, outputs, early)
            chosen, saved = tuple([results[i] for i in outputs]), made[self.output_count :]
            if is_compiling():
                # Dynamo refuses a tensor that comes twice.
                operands = tuple([v.view_as(v) if isinstance(v, Tensor) else v for v in operands])
            attached = _Attach.apply(job, chosen, saved, ready, *operands)
            for i, place in enumerate(outputs):
                results[place] = attached[i]
        return tuple(results)

    def _arranged(self, given: Values, shard: Any) -> Values:
        """Each weight gets a row for each real column."""
        operands = list(given)
        for head in self.heads:
            weight = given[head.weight].T if head.axis else given[head.weight]
            real = None if shard is None else max(shard.total - shard.first, 0)
            is_padded = real is not None and real < weight.shape[0]
            operands[head.weight] = weight[:real] if is_padded else weight
            if is_padded and head.bias is not None:
                operands[head.bias] = given[head.bias][:real]
        for at, _ in self.others:
            operands[at] = with_dense_columns(given[at])
        return tuple(operands)

    def _is_early(self, operands: Values, outputs: tuple[int, ...]) -> bool:
        """Whether the forward takes the handle's gradients."""
        if dynamo.held_constant(self.handle) not in outputs:
            return False
        # In f16 they would underflow, since a loss's scale comes only with the backward.
        if torch.float16 in [operands[each.weight].dtype for each in self.heads]:
            return False
        if is_compiling():
            # A compiled backward cannot tell that the other outputs are unused.
            return len(outputs) == 1
        # Checkpointing would take them twice.
        hooks = getattr(torch._C._autograd, "_top_saved_tensors_default_hooks", None)
        return hooks is None or hooks(True) is None


def _is_row_wise(outputs: Sequence[Value], rows: int | None) -> bool:
    """Whether it can run on some of these rows at a time."""
    for each in needed_by(outputs):
        node = each.node
        others = [id(v.root) for v in node.operand_rows if v is not None]
        if rows in others or "offsets" in node.labels:
            return False
    return all(graphs.rows_of(each) == rows for each in outputs)


def _reach_of(owner: str, outputs: Sequence[Value], source: Value) -> list[str | None]:
    reversal = Reversal(outputs, [source])
    return [
        "" if reversal.has_gradient(each) else reversal.why_not(owner, each) for each in outputs
    ]


class _Job(NamedTuple):
    walk: Walk
    shard: Any
    wanted: tuple[int, ...]
    # Those with a gradient.
    outputs: tuple[int, ...]
    # The operands whose gradients the forward has taken.
    early: tuple[int, ...]


class _Attach(torch.autograd.Function if torch else object):  # type: ignore[misc]
    """Makes outputs that are already computed depend on the operands."""

    @staticmethod
    def forward(
        context: Any, job: _Job, outputs: Values, saved: Values, ready: Any, *operands: Any
    ) -> Values:
        context.job = job
        context.numbers = tuple([None if isinstance(v, Tensor) else v for v in operands])
        tensors = [each if isinstance(each, Tensor) else None for each in operands]
        if is_compiling():
            context.save_for_backward(*tensors, *(ready if job.early else saved))
            return tuple([each.clone() for each in outputs])
        context.save_for_backward(*tensors, *saved)
        context.ready = ready
        context.set_materialize_grads(False)
        return outputs

    @staticmethod
    def backward(context: Any, *gradients: Any) -> Values:
        walk, shard, wanted, outputs, early = context.job
        count, tensors = len(context.numbers), context.saved_tensors
        seeded = tuple([at for i, at in enumerate(outputs) if gradients[i] is not None])
        seeds = [each for each in gradients if each is not None]
        ready = tensors[count:]
        if not is_compiling():
            check_first_order(walk.name, gradients)
            # They are scaled in place, so a second backward starts anew.
            ready, context.ready = context.ready, None

        asked, found = walk.reaching(wanted, seeded), []
        if early and ready is not None and seeded == dynamo.held_constant((walk.handle,)):
            found = opaque.finished(ready, seeds[0])
        elif asked:
            del ready
            given = [context.numbers[i] if tensors[i] is None else tensors[i] for i in range(count)]
            for i, place in enumerate(seeded):
                whole = seeds[i].expand(given[0].shape[0]) if place == walk.handle else seeds[i]
                seeds[i] = whole.contiguous()
            operands = tuple([v.detach() if isinstance(v, Tensor) else v for v in given])
            found = opaque.backward(walk, operands, shard, wanted, tensors[count:], seeded, seeds)
        by_place = [found[asked.index(i)] if i in asked else None for i in range(count)]
        return None, None, None, None, *by_place
