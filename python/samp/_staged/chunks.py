"""The loop of a walk: for each chunk of rows a product into one buffer, and then the kernels."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from samp._arguments import Values
from samp._differentiate import Call, on_shards
from samp._shard import peers
from samp._staged import products, sums
from samp._staged.products import ALIGNMENT
from samp._torch import torch

if TYPE_CHECKING:
    from samp._staged.walk import Walk

# For the logits of one chunk. With 151,936 columns, half as many rows take 5% to 7% longer.
BUFFER_BYTES = 600 << 20

# A slice, or the numbers of some rows.
Rows = Any


class Chunks:
    """One pass over the rows. `wanted` has the places of the operands that require a gradient."""

    def __init__(self, walk: "Walk", operands: Values, shard: Any, wanted: tuple[int, ...]) -> None:
        self._walk, self._operands, self._shard = walk, operands, shard
        self._count = operands[0].shape[0]
        self._wanted = walk.inputs_behind(wanted)
        self._spread = tuple(range(len(walk.heads))) if shard is not None else ()
        self._size = self._choose_size(bool(wanted))
        self._call: Call | None = None

    def _choose_size(self, has_gradients: bool) -> int:
        if not self._walk.is_row_wise:
            return max(self._count, 1)
        row_bytes = 0
        for head in self._walk.heads:
            weight = self._operands[head.weight]
            # All ranks must cut the rows alike.
            ranks = 1 if self._shard is None else peers.Group(self._shard.group).size
            columns = len(weight) if self._shard is None else -(-self._shard.total // ranks)
            row_bytes += columns * logit_bytes(head, weight, has_gradients)
        return min(rows_in(BUFFER_BYTES, row_bytes), max(self._count, 1))

    def needs_wide_sum(self, asked: tuple[int, ...]) -> bool:
        """Whether chunks add to the gradient of a weight in a half type."""
        weights = [self._operands[v.weight] for v in self._walk.heads if v.weight in asked]
        return self._count > self._size and any(each.itemsize == 2 for each in weights)

    def counted(self) -> Any:
        """The rows that are not ignored, or None for all. On a GPU, their count takes a wait."""
        mask, first = self._walk.mask, self._operands[0]
        if mask is None or not first.is_cpu:
            return None
        is_counted = mask.piece.run(tuple(self._operands[i] for i in mask.places), (), None, ())[0]
        return None if is_counted[0].all() else is_counted[0].nonzero()[:, 0]

    def _each(self) -> Iterator[tuple[Rows, Values]]:
        """The rows of each chunk, and the piece's inputs for them. There is at least one."""
        walk, operands, counted = self._walk, self._operands, self.counted()
        count = self._count if counted is None else len(counted)
        buffers = [
            _new_buffer(operands[head.weight], min(count, self._size), head.dtype)
            for head in walk.heads
        ]
        for start in range(0, max(count, 1), self._size):
            end = min(start + self._size, count)
            rows = slice(start, end) if counted is None else counted[start:end]
            logits = [each[: end - start] for each in buffers]
            others = [operands[at][rows] if is_cut else operands[at] for at, is_cut in walk.others]
            if start == 0:
                # What is wrong with the program comes to light before any product.
                walk.piece.prepare((*logits, *others), self._wanted, self._shard, self._spread)
            for head, out in zip(walk.heads, logits, strict=True):
                hidden, weight = operands[head.hidden][rows], operands[head.weight]
                bias = None if head.bias is None else operands[head.bias]
                products.logits_into(out, hidden, weight, bias, head.adds_later)
            yield rows, (*logits, *others)

    def _run(self, inputs: Values, out: Values | None) -> Values:
        outputs, saved = self._walk.piece.run(inputs, self._wanted, self._shard, self._spread, out)
        return *outputs, *saved

    def forward(self, asked: tuple[int, ...]) -> tuple[Values, "Gradients | None"]:
        """The outputs and what is saved, and for the operands `asked` the handle's gradients."""
        gradients = Gradients(self._walk, self._operands, asked, self._shard) if asked else None
        ones = self._operands[0].new_ones(self._size if asked else 0, dtype=torch.float32)
        whole: Values = ()
        for rows, inputs in self._each():
            if whole and isinstance(rows, slice):
                made = self._run(inputs, tuple(each[rows] for each in whole))
            else:
                made = self._run(inputs, None)
                whole = self._placed(whole, made, rows)
            if gradients is not None:
                seeds = {self._walk.handle: ones[: len(inputs[0])]}
                self._differentiate(gradients, rows, inputs, made[self._walk.output_count :], seeds)
        return whole, gradients

    def _placed(self, whole: Values, made: Values, rows: Rows) -> Values:
        if isinstance(rows, slice) and rows.stop == self._count:
            return made
        new = torch.Tensor.new_empty if isinstance(rows, slice) else torch.Tensor.new_zeros
        whole = whole or tuple(new(each, self._count, *each.shape[1:]) for each in made)
        for target, part in zip(whole, made, strict=True):
            target[rows] = part
        return whole

    def backward(self, asked: tuple[int, ...], saved: Values, seeds: dict[int, Any]) -> "Gradients":
        """`seeds` has the gradients of some outputs, by their places."""
        is_one_product = self._count <= self._size
        gradients = Gradients(self._walk, self._operands, asked, self._shard, is_one_product)
        for rows, inputs in self._each():
            # In one chunk, some may have other rows than the logits.
            part = rows if self._walk.is_row_wise else slice(None)
            own = {place: each[part] for place, each in seeds.items()}
            self._differentiate(gradients, rows, inputs, tuple(v[part] for v in saved), own)
        return gradients

    def _differentiate(
        self, gradients: "Gradients", rows: Rows, inputs: Values, saved: Values, seeds: Any
    ) -> None:
        walk, heads = self._walk, self._walk.heads
        given = *inputs, *saved, *[seeds.get(each) for each in walk.differentiable(self._wanted)]
        found = self._of_inputs(inputs, given, walk.inputs_behind(gradients.asked), tuple(seeds))
        for place, gradient in found.items():
            if place < len(heads):
                gradients.add_head(heads[place], rows, gradient)
            else:
                at, is_cut = walk.others[place - len(heads)]
                gradients.add(at, rows if is_cut else None, gradient)

    def _of_inputs(
        self, inputs: Values, given: Values, asked: tuple[int, ...], seeded: tuple[int, ...]
    ) -> dict[int, Any]:
        """The first head's gradient takes the place of its logits, if the compiler allows."""
        walk, piece, count = self._walk, self._walk.piece, len(inputs)
        if self._call is None:
            spread = self._spread
            if self._shard is not None:
                statics = {"_wanted": self._wanted, "_spread": spread}
                spread = on_shards.spread_operands(piece.forward, self._shard, inputs, statics)
            self._call = Call(piece.forward, piece.backward, self._wanted, self._shard, spread)
        case = self._wanted, asked[0], seeded
        in_place = asked[0] < len(walk.heads) and case not in walk.cannot_overwrite
        apart = asked[1:] if in_place else asked
        found = {}
        if apart:
            found = dict(zip(apart, self._call.gradients(count, given, apart), strict=True))
        if in_place:
            try:
                found[asked[0]] = self._call.overwrite(asked[0], count, given)
            except ValueError:
                # It has launched nothing. Any other cause will come up again.
                walk.cannot_overwrite.add(case)
                [found[asked[0]]] = self._call.gradients(count, given, asked[:1])
        return found


class Gradients:
    """Those of the operands `asked`, as the chunks add to them."""

    def __init__(
        self,
        walk: "Walk",
        operands: Values,
        asked: tuple[int, ...],
        shard: Any,
        is_one_product: bool = False,
    ) -> None:
        self.asked, self._operands, self._shard = asked, operands, shard
        self._sums: dict[int, Any] = {}
        # They start before there is a buffer, since that takes some memory for a moment.
        self._of_weights = {
            head.weight: sums.sum_for(operands[head.weight], operands[head.hidden], is_one_product)
            for head in walk.heads
            if head.weight in asked
        }
        # Each rank has only the share of its own columns.
        self._partial: set[int] = set()

    def add(self, at: int, rows: Rows | None, gradient: Any) -> None:
        if rows is not None:
            self._of_rows(at)[rows] = gradient
        else:
            self._sums[at] = gradient.float() + self._sums.get(at, 0)

    def _of_rows(self, at: int) -> Any:
        if at not in self._sums:
            # Only the host leaves rows out.
            like = self._operands[at]
            self._sums[at] = (like.new_zeros if like.is_cpu else like.new_empty)(like.shape)
        return self._sums[at]

    def add_head(self, head: Any, rows: Rows, of_logits: Any) -> None:
        weight = self._operands[head.weight]
        if head.bias in self.asked:
            self.add(head.bias, None, of_logits.sum(0, dtype=torch.float32))
        of_logits = of_logits.to(weight.dtype)
        if of_logits.is_cpu and not (is_used := of_logits.any(1)).all():
            rows = torch.arange(rows.start, rows.stop) if isinstance(rows, slice) else rows
            rows, of_logits = rows[is_used], of_logits[is_used]
        if head.hidden in self.asked:
            self._partial.add(head.hidden)
            if isinstance(rows, slice):
                products.multiply(of_logits, weight, self._of_rows(head.hidden)[rows])
            else:
                part = weight.new_empty(len(rows), weight.shape[1])
                products.multiply(of_logits, weight, part)
                self.add(head.hidden, rows, part)
        if head.weight in self.asked:
            self._of_weights[head.weight].add(of_logits, self._operands[head.hidden][rows])

    def finished(self, factor: Any = None) -> list[Any]:
        """Times `factor`, in the order of `asked`. They are then spent."""
        return [self._finished(at, factor) for at in self.asked]

    def _finished(self, at: int, factor: Any) -> Any:
        if at in self._of_weights:
            return self._of_weights.pop(at).finished(factor)
        total = self._sums.pop(at)
        if self._shard is not None and at in self._partial:
            peers.Group(self._shard.group).all_reduce(total)
        return sums.scaled(total, factor).to(self._operands[at].dtype)

    def unfinished(self) -> list[Any]:
        """Two tensors for each, as `sums.finished_in_graph` takes them."""
        results: list[Any] = []
        for at in self.asked:
            if isinstance(total := self._of_weights.get(at), sums.FixedPointSum):
                results += total.unfinished()
            else:
                gradient = self._finished(at, None)
                results += gradient, gradient.new_empty(0, dtype=torch.float32)
        return results


def logit_bytes(head: Any, weight: Any, has_gradients: bool) -> int:
    """A gradient that is wider than the weight is converted for the products."""
    is_copied = has_gradients and head.dtype != weight.dtype
    return int(head.dtype.itemsize + is_copied * weight.itemsize)


def rows_in(space: int, row_bytes: int) -> int:
    rows = max(space // max(row_bytes, 1), 1)
    return rows // (2 * ALIGNMENT) * (2 * ALIGNMENT) or rows


def _new_buffer(weight: Any, rows: int, dtype: Any) -> Any:
    columns = len(weight)
    return weight.new_empty(rows, -(-columns // ALIGNMENT) * ALIGNMENT, dtype=dtype)[:, :columns]
