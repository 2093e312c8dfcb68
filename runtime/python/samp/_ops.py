"""The ops, one function each. docs/ops.md says what they compute."""

from typing import Any, Literal, NamedTuple, TypeVar, overload

from samp._op import Op

# Results are of the same array library as the first operand.
Array = TypeVar("Array")
IndexType = Literal["i32", "i64"]

# Makes a named tuple in a third of the time of its own constructor.
_named = tuple.__new__

_topk = Op("topk").call
_argmax = Op("argmax").call
_count_ge = Op("count_ge").call
_reject_greedy = Op("reject_greedy").call
_reject_tree_greedy = Op("reject_tree_greedy").call
_reject_random = Op("reject_random").call
_expand = Op("expand").call
_logsumexp = Op("logsumexp").call
_log_softmax = Op("log_softmax").call
_gather = Op("gather").call
_gather_logprobs = Op("gather_logprobs").call
_sample = Op("sample").call


class TopK(NamedTuple):
    values: Any
    indices: Any


class Logprobs(NamedTuple):
    ids: Any
    logprobs: Any
    ranks: Any


class Tokens(NamedTuple):
    tokens: Any
    valid: Any


class TokensWithLogprobs(NamedTuple):
    tokens: Any
    valid: Any
    ids: Any
    logprobs: Any
    ranks: Any


class TreePath(NamedTuple):
    tokens: Any
    nodes: Any


def topk(
    x: Array,
    k: int,
    *,
    lengths: Array | None = None,
    largest: bool = True,
    sorted: bool = True,
    index_type: IndexType = "i64",
    out: tuple[Array, Array] | None = None,
) -> TopK:
    """The first k entries of each row. NaN is above +inf, and ties go to the lower index.

    With `lengths` a row ends at its length, and the results that it lacks are -inf and -1.
    """
    return _named(TopK, _topk(index_type, out, x, lengths, k, largest, sorted))


def argmax(x: Array, *, index_type: IndexType = "i64", out: Array | None = None) -> Array:
    """The index of each row's largest entry. Ties go to the lower index."""
    result: Array = _argmax(index_type, None if out is None else (out,), x)[0]
    return result


def count_ge(
    x: Array, y: Array | float, *, index_type: IndexType = "i64", out: Array | None = None
) -> Array:
    """How many entries of each row are at least that row's y. A NaN does not count."""
    result: Array = _count_ge(index_type, None if out is None else (out,), x, y)[0]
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
    buffers = None if out is None else (out,)
    result: Array = _reject_greedy(
        index_type, buffers, draft, target, logits, bonus, offsets, is_greedy, max_draft
    )[0]
    return result


def reject_tree_greedy(
    draft: Array,
    target: Array,
    first_child: Array,
    next_sibling: Array,
    *,
    max_draft: int,
    index_type: IndexType = "i32",
    out: tuple[Array, Array] | None = None,
) -> TreePath:
    """Walks each request's tree from node 0, along the drafts that equal their parent's target."""
    path = _reject_tree_greedy(index_type, out, draft, target, first_child, next_sibling, max_draft)
    return _named(TreePath, path)


def reject_random(
    draft: Array,
    logits: Array,
    bonus: Array,
    offsets: Array,
    seed: Array | int,
    position: Array | int,
    *,
    max_draft: int,
    draft_probs: Array | None = None,
    temperature: Array | float | None = None,
    top_k: Array | int | None = None,
    top_p: Array | float | None = None,
    min_p: Array | float | None = None,
    joint: bool = False,
    index_type: IndexType = "i32",
    out: tuple[Array, Array] | None = None,
) -> Tokens:
    """Verifies drafts so that the tokens are distributed as `sample`'s.

    The layout is `reject_greedy`'s. The seed, position and filters have a value per request.
    """
    results = _reject_random(
        index_type,
        out,
        draft,
        logits,
        bonus,
        offsets,
        seed,
        position,
        draft_probs,
        temperature,
        top_k,
        top_p,
        min_p,
        max_draft,
        joint,
    )
    return _named(Tokens, results)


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
    buffers = None if out is None else (out,)
    result: Array = _expand(None, buffers, x, offsets, num_tokens, replace_from, replace_to)[0]
    return result


def logsumexp(x: Array, *, out: Array | None = None) -> Array:
    """log(sum(exp(x))) of each row, as f32."""
    result: Array = _logsumexp(None, None if out is None else (out,), x)[0]
    return result


def log_softmax(x: Array, *, out: Array | None = None) -> Array:
    """x - logsumexp(x), as f32."""
    result: Array = _log_softmax(None, None if out is None else (out,), x)[0]
    return result


def gather(x: Array, ids: Array, *, out: Array | None = None) -> Array:
    """The entries of each row at `ids`, with NaN for an id outside the row."""
    result: Array = _gather(None, None if out is None else (out,), x, ids)[0]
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
    return _named(Logprobs, _gather_logprobs(index_type, out, logits, tokens, k, normalize))


@overload
def sample(
    logits: Array,
    seed: Array | int,
    position: Array | int,
    *,
    temperature: Array | float | None = None,
    top_k: Array | int | None = None,
    top_p: Array | float | None = None,
    min_p: Array | float | None = None,
    bitmask: Array | None = None,
    joint: bool = False,
    logprobs: None = None,
    index_type: IndexType = "i64",
    out: tuple[Array, Array] | None = None,
) -> Tokens: ...


@overload
def sample(
    logits: Array,
    seed: Array | int,
    position: Array | int,
    *,
    temperature: Array | float | None = None,
    top_k: Array | int | None = None,
    top_p: Array | float | None = None,
    min_p: Array | float | None = None,
    bitmask: Array | None = None,
    joint: bool = False,
    logprobs: int,
    index_type: IndexType = "i64",
    out: tuple[Array, Array, Array, Array, Array] | None = None,
) -> TokensWithLogprobs: ...


def sample(
    logits: Array,
    seed: Array | int,
    position: Array | int,
    *,
    temperature: Array | float | None = None,
    top_k: Array | int | None = None,
    top_p: Array | float | None = None,
    min_p: Array | float | None = None,
    bitmask: Array | None = None,
    joint: bool = False,
    logprobs: int | None = None,
    index_type: IndexType = "i64",
    out: tuple[Array, ...] | None = None,
) -> Tokens | TokensWithLogprobs:
    """Draws a token from each row, as a function of the row, its seed and its position only.

    A temperature of 0 is greedy. `logprobs=k` adds the results of `gather_logprobs` for the token.
    """
    results = _sample(
        index_type,
        out,
        logits,
        seed,
        position,
        temperature,
        top_k,
        top_p,
        min_p,
        bitmask,
        joint,
        logprobs,
    )
    return _named(Tokens, results) if logprobs is None else _named(TokensWithLogprobs, results)
