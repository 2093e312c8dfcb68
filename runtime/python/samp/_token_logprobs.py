"""The log-probabilities and entropies that a trainer needs."""

import math
from typing import Any

from samp import _ops
from samp._arguments import Values, is_tensor
from samp._functions import arange, where
from samp._jit import jit
from samp._shards import Shard
from samp._shards.lookup import checked_together
from samp._torch import is_compiling
from samp._tracer import graph
from samp._tracer.stand_ins import call_op
from samp._tracer.traced import Traced, is_tracing

# At most one token of a row lies above it.
_NEAR_ZERO = -0.25


def _formula(logits: Any, tokens: Any, temperature: Any, *, entropy: bool) -> Any:
    if not logits.is_floating_point() or tokens.is_floating_point():
        raise ValueError(
            "token_logprobs: expected floating-point logits and integer tokens, got "
            f"{logits.dtype} and {tokens.dtype}"
        )
    if temperature is not None:
        scale = 1 / temperature.float()
        logits = logits.float() * (scale[..., None] if scale.ndim == logits.ndim - 1 else scale)
    logprobs = _ops.gather(_ops.log_softmax(logits), tokens)
    logprobs = where(tokens >= 0, _refined(logprobs, logits, tokens), 0.0)
    return (logprobs, _ops.entropy(logits)) if entropy else logprobs


def _refined(logprobs: Any, logits: Any, tokens: Any) -> Any:
    """Near 0 they follow from the mass of the other tokens, which a sum with the token's loses."""
    cols, has_lists = logits.shape[-1], tokens.ndim == logits.ndim
    if cols == 0 or (has_lists and tokens.shape[-1] == 0):
        return logprobs
    likeliest = tokens[..., 0] if has_lists else tokens
    if has_lists and tokens.shape[-1] > 1:
        listed = _ops.gather(logits, tokens).nan_to_num(-math.inf)
        likeliest = _ops.gather(tokens, _ops.argmax(listed))
    # Narrowed once a row, so that no column compares 64 bits.
    is_other = arange(cols).int() != likeliest.int()[..., None]
    [rest] = call_op(_mean_under_softmax, logits, is_other.float())
    exact = (-rest[..., None] if has_lists else -rest).log1p()
    is_near = logprobs > _NEAR_ZERO
    # The first two cancel exactly, and leave the gradient.
    return logprobs - where(is_near, logprobs, 0.0).detach() + where(is_near, exact, 0.0).detach()


def _mean_under_softmax(_: Any, logits: Traced, values: Traced) -> tuple[Traced]:
    """It shares the log-sum's read and exponentials."""
    return (Traced(graph.apply("softmax_mean", x=logits.value, values=values.value)),)


_formula.__name__ = "token_logprobs"
_function = jit(_formula)


def token_logprobs(
    logits: Any,
    tokens: Any,
    *,
    temperature: Any = None,
    entropy: bool = False,
    in_place_backward: bool = False,
    shard: Shard | None = None,
) -> Any:
    """The f32 log-probabilities of `tokens`, shaped like them. It is differentiable in PyTorch.

    Args:
        logits: [..., V] in f32, f16 or bf16.
        tokens: [...] or [..., n]. A negative one, such as -100, gives 0 and no gradient. One of
            V or more gives NaN.
        temperature: Divides the logits. A number, or a tensor with one for each row.
        entropy: Whether to return a pair, with the f32 entropy of each row.
        in_place_backward: Lets the backward write the logits' gradient over them.
        shard: Says that these logits are one rank's columns.
    """
    statics = {"entropy": bool(entropy)}
    if not is_compiling() and is_tracing():
        return _function(logits, tokens, temperature, shard=shard, **statics)
    given = logits, tokens, temperature
    logits, tokens, temperature = (
        _checked(given)
        if shard is None
        else checked_together("token_logprobs", shard, lambda: _checked(given))
    )
    if len(logits.shape) == 1:
        results = token_logprobs(
            logits[None],
            tokens[None],
            temperature=temperature,
            entropy=entropy,
            in_place_backward=in_place_backward,
            shard=shard,
        )
        return (results[0][0], results[1][0]) if entropy else results[0]
    if in_place_backward:
        return _function._call_slowly((logits, tokens, temperature), statics, None, shard, True)
    return _function(logits, tokens, temperature, shard=shard, **statics)


def _checked(given: Values) -> Values:
    logits, tokens, temperature = _function._checked(given)
    for name, each in ("logits", logits), ("tokens", tokens):
        if not is_tensor(each):
            raise TypeError(f"token_logprobs: {name}: expected a tensor, got {type(each).__name__}")
    if len(logits.shape) == 0:
        raise ValueError("token_logprobs: logits: expected rank 1 or more, got rank 0")
    rows = tuple(logits.shape)[:-1]
    if len(tokens.shape) > len(rows) + 1 or tuple(tokens.shape)[: len(rows)] != rows:
        raise ValueError(
            "token_logprobs: tokens: expected one or a list for each row of logits, whose shape is "
            f"{list(logits.shape)}, got the shape {list(tokens.shape)}"
        )
    if is_tensor(temperature):
        shape = tuple(temperature.shape)
        if shape != () and shape != rows and shape != (*rows, 1):
            raise ValueError(
                "token_logprobs: temperature: expected a number, or one for each row of logits, "
                f"whose shape is {list(logits.shape)}, got the shape {list(shape)}"
            )
    elif temperature is not None and not is_compiling() and not temperature > 0:
        raise ValueError(f"token_logprobs: temperature: expected more than 0, got {temperature}")
    return logits, tokens, temperature
