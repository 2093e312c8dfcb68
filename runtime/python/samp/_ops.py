"""The ops, one function each. docs/ops.md says what they compute."""

from typing import Any, Literal, NamedTuple, TypeVar

from samp._op import Op

# Results are of the same array library as the first operand.
Array = TypeVar("Array")
IndexType = Literal["i32", "i64"]

_topk = Op("topk").call
_argmax = Op("argmax").call
_count_ge = Op("count_ge").call
_reject_greedy = Op("reject_greedy").call
_expand = Op("expand").call
_logsumexp = Op("logsumexp").call
_log_softmax = Op("log_softmax").call
_gather = Op("gather").call
_gather_logprobs = Op("gather_logprobs").call


class TopK(NamedTuple):
    values: Any
    indices: Any


class Logprobs(NamedTuple):
    ids: Any
    logprobs: Any
    ranks: Any


def topk(
    x: Array,
    k: int,
    *,
    largest: bool = True,
    sorted: bool = True,
    index_type: IndexType = "i64",
    out: tuple[Array, Array] | None = None,
) -> TopK:
    """The first k entries of each row. NaN is above +inf, and ties go to the lower index."""
    return TopK(*_topk((x, None), (k, largest, sorted), index_type, out))


def argmax(x: Array, *, index_type: IndexType = "i64", out: Array | None = None) -> Array:
    """The index of each row's largest entry. Ties go to the lower index."""
    result: Array = _argmax((x,), (), index_type, None if out is None else (out,))[0]
    return result


def count_ge(
    x: Array, y: Array, *, index_type: IndexType = "i64", out: Array | None = None
) -> Array:
    """How many entries of each row are at least that row's y. A NaN does not count."""
    result: Array = _count_ge((x, y), (), index_type, None if out is None else (out,))[0]
    return result


def reject_greedy(
    draft: Array,
    target: Array | None = None,
    bonus: Array | None = None,
    offsets: Array | None = None,
    is_greedy: Array | None = None,
    *,
    max_draft: int,
    logits: Array | None = None,
    index_type: IndexType = "i32",
    out: Array | None = None,
) -> Array:
    """Each request's accepted tokens and the one after them, padded with -1 to max_draft + 1.

    `bonus` and `offsets` are required, as is either `target` or `logits`. `offsets` is the running
    total of draft tokens per request. Rows whose `is_greedy` is false stay untouched in `out`.
    """
    inputs = (draft, target, logits, bonus, offsets, is_greedy)
    buffers = None if out is None else (out,)
    result: Array = _reject_greedy(inputs, (max_draft,), index_type, buffers)[0]
    return result


def expand(
    x: Array,
    offsets: Array,
    num_tokens: int | None = None,
    *,
    replace_from: float | None = None,
    replace_to: float | None = None,
    out: Array | None = None,
) -> Array:
    """Repeats each request's value over its tokens. `num_tokens` or `out` gives the length."""
    attributes = (num_tokens, replace_from, replace_to)
    result: Array = _expand((x, offsets), attributes, None, None if out is None else (out,))[0]
    return result


def logsumexp(x: Array, *, out: Array | None = None) -> Array:
    """log(sum(exp(x))) of each row, as f32."""
    result: Array = _logsumexp((x,), (), None, None if out is None else (out,))[0]
    return result


def log_softmax(x: Array, *, out: Array | None = None) -> Array:
    """x - logsumexp(x), as f32."""
    result: Array = _log_softmax((x,), (), None, None if out is None else (out,))[0]
    return result


def gather(x: Array, ids: Array, *, out: Array | None = None) -> Array:
    """The entries of each row at `ids`, with NaN for an id outside the row."""
    result: Array = _gather((x, ids), (), None, None if out is None else (out,))[0]
    return result


def gather_logprobs(
    logits: Array,
    tokens: Array,
    k: int,
    *,
    normalize: bool = True,
    index_type: IndexType = "i64",
    out: tuple[Array, Array, Array] | None = None,
) -> Logprobs:
    """Each row's given token in column 0 and its top k after it, with the token's 1-based rank."""
    return Logprobs(*_gather_logprobs((logits, tokens), (k, normalize), index_type, out))
