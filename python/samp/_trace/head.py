"""The product of hidden states and a weight. It is a node that PyTorch computes, in `_staged`."""

import contextlib
import threading
from collections.abc import Iterator
from typing import Any

from samp._trace import dtypes, modes
from samp._trace.errors import unsupported, wrong
from samp._trace.graph import Node, Value
from samp._trace.stand_ins import TensorStandIn, call_op, plain
from samp._trace.traced import Traced, composes
from samp._trace.transposed import Transposed


class Vocabulary:
    """For a call on a shard, whose weights have only some of the `total` columns."""

    def __init__(self, total: int) -> None:
        self.total = total
        # Whether the trace has come to a product.
        self.is_met = False


class _State(threading.local):
    vocabulary: Vocabulary | None = None


_state = _State()


@contextlib.contextmanager
def on_shard(vocabulary: Vocabulary | None) -> Iterator[None]:
    before, _state.vocabulary = _state.vocabulary, vocabulary
    try:
        yield
    finally:
        _state.vocabulary = before


@composes("matmul", "mm")
def matmul(hidden: Any, other: Any = None, out_dtype: Any = None, *, mat2: Any = None) -> Any:
    weight = mat2 if other is None else other
    if type(weight) is Transposed:
        return _head(hidden, weight.source, 0, None, out_dtype)
    return _head(hidden, weight, 1, None, out_dtype)


@composes("addmm")
def addmm(bias: Any, mat1: Any, mat2: Any, out_dtype: Any = None) -> Any:
    if type(mat2) is Transposed:
        return _head(mat1, mat2.source, 0, bias, out_dtype)
    return _head(mat1, mat2, 1, bias, out_dtype)


@composes("linear")
def linear(hidden: Any, weight: Any, bias: Any = None) -> Any:
    if type(weight) is Transposed:
        return _head(hidden, weight.source, 1, bias, None)
    return _head(hidden, weight, 0, bias, None)


@composes("add")
def add(x: Any, other: Any, **options: Any) -> Any:
    """In `hidden @ weight.T + bias` the bias is the head's, which sums its gradient for less."""
    for logits, bias in (x, other), (other, x):
        if not options and type(logits) is type(bias) is TensorStandIn and bias.ndim == 1:
            node, vector = plain(logits).value.node, plain(bias).value
            is_bare = node.kind == "product" and len(node.operands) == 2 and logits.ndim > 1
            if is_bare and logits.dtype == bias.dtype and _fits_as_bias(node, vector):
                return call_op(lambda _, *given: ([_biased(*given)], False), logits, bias)[0]
    return NotImplemented


def _fits_as_bias(product: Node, vector: Value) -> bool:
    if vector.rows is None or vector.rows.root is product.results[0].rows.root:  # type: ignore[union-attr]
        return False
    return bool(vector.rows.value() == product.attributes["columns"])


def _biased(logits: Traced, bias: Traced) -> Traced:
    old = logits.value
    # As written, the product is rounded before the bias is added.
    attributes = old.node.attributes | {"adds_later": True}
    node = Node("product", "product", [*old.node.operands, bias.value], attributes=attributes)
    return logits.like(node.result(old.dtype, 2, old.rows, old.width))


def _head(hidden: Any, weight: Any, axis: int, bias: Any, out_dtype: Any) -> Any:
    """The logits' columns lie along the weight's `axis`."""
    if (vocabulary := _state.vocabulary) is not None:
        vocabulary.is_met = True
    given = {"the hidden states": hidden, "the weight": weight}
    given |= {} if bias is None else {"the bias": bias}
    for what, each in given.items():
        if type(each) is Transposed:
            each.refuse()
        if type(each) is not TensorStandIn or not each.is_floating_point():
            wrong(f"expected a floating-point tensor as {what}, got {each!r}")
    if out_dtype is None and (narrow := modes.autocast_type()):
        hidden, weight, bias = (v if v is None else v.to(narrow) for v in (hidden, weight, bias))
    dtype = hidden.dtype if out_dtype is None else out_dtype
    if hidden.dtype != weight.dtype or (
        bias is not None and bias.dtype not in (hidden.dtype, dtype)
    ):
        wrong(
            f"expected one type for a product, got {', '.join(map(repr, given.values()))}; "
            "convert one with .to(dtype), or use autocast"
        )
    if dtypes.named(dtype) not in ("f32", dtypes.named(hidden.dtype)):
        wrong(f"out_dtype: expected float32 or {hidden.dtype}, got {dtype}")
    if plain(hidden).ndim != 2 or plain(hidden).value.rows is None:
        unsupported(f"a product takes hidden states with a row for each token, got {hidden}")
    if weight.ndim == 1 or (weight.ndim == 2 and axis == 0 and plain(weight).value.rows is None):
        # One number a row, as from a value head, needs no matrix product.
        _check_depth(hidden, weight, plain(weight[None] if weight.ndim == 1 else weight).inner[0])
        total = (hidden.float() * weight.float()).sum(-1, keepdim=weight.ndim == 2)
        return (total if bias is None else total + bias).to(dtype)
    if weight.ndim != 2 or plain(weight).ndim != 2 or plain(weight).value.rows is None:
        unsupported(f"a product takes one matrix as the weight of all rows, got {weight}")
    if bias is not None and (bias.ndim != 1 or plain(bias).value.rows is None):
        return _head(hidden, weight, axis, None, out_dtype) + bias

    def product(_: Any, *operands: Traced) -> tuple[list[Traced], bool]:
        values = [each.value for each in operands if each is not None]
        sizes = values[1].rows.value(), values[1].cols  # type: ignore[union-attr]
        _check_depth(hidden, weight, sizes[1 - axis])
        columns = sizes[axis]
        if bias is not None and values[2].rows.value() != columns:  # type: ignore[union-attr]
            wrong(f"expected a bias for each of {columns} columns, got {bias}")
        attributes = {"axis": axis, "columns": columns, "adds_later": False}
        columns = columns if vocabulary is None else vocabulary.total
        node = Node("product", "product", values, attributes=attributes)
        return [Traced(node.result(dtypes.named(dtype), 2, values[0].rows, columns))], False

    return call_op(product, hidden, weight, bias)[0]


def _check_depth(hidden: Any, weight: Any, depth: int) -> None:
    if hidden.shape[-1] != depth:
        wrong(
            f"cannot multiply {hidden} by {weight}: {hidden.shape[-1]} is not {depth}. For a "
            "weight of [columns, hidden size], write hidden @ weight.T or F.linear(hidden, weight)"
        )
