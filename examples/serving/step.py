"""A whole serving step in one launch. Run it to print the program as step.mlir has it."""

from typing import Any, NamedTuple

import numpy as np

import samp


class Step(NamedTuple):
    tokens: Any
    valid: Any
    top: samp.Logprobs


@samp.jit
def step(
    # A row for each token to draw.
    logits: Any,
    slot: Any,
    position: Any,
    # A row for each request that the engine has room for.
    history: Any,
    prompt_length: Any,
    output_length: Any,
    repetition: Any,
    frequency: Any,
    presence: Any,
    bias_ids: Any,
    bias: Any,
    bias_count: Any,
    temperature: Any,
    top_k: Any,
    top_p: Any,
    seed: Any,
    *,
    logprobs: int,
) -> Step:
    """Biases, penalties, filters and a draw in vLLM's order, and the raw log-probabilities."""
    cols = logits.shape[-1]
    x = samp.add_at(logits.float(), bias_ids[slot], bias[slot], lengths=bias_count[slot])

    ids, prompt, output = history[slot], prompt_length[slot], output_length[slot]
    seen = samp.occurrences(ids, cols, lengths=prompt + output) > 0
    counts = samp.occurrences(ids, cols, starts=prompt, lengths=output)
    penalty = repetition[slot, None]
    x = samp.where(seen, x * samp.where(x > 0, 1 / penalty, penalty), x)
    x = x - frequency[slot, None] * counts - presence[slot, None] * (counts > 0)

    tokens, valid = samp.sample(
        x, seed[slot], position, temperature=temperature[slot], top_k=top_k[slot], top_p=top_p[slot]
    )
    return Step(tokens, valid, samp.gather_logprobs(logits, tokens, logprobs))


def program() -> str:
    """Only types and columns count, so the arrays need no rows."""
    whole, wide, real = (np.empty(0, each) for each in (np.int32, np.int64, np.float32))
    ids, bias = np.empty((0, 64), np.int32), np.empty((0, 64), np.float32)
    batch = np.empty((0, 32000), np.float32), whole, wide
    penalties = ids, whole, whole, real, real, real
    text = step.mlir(*batch, *penalties, ids, bias, whole, real, whole, real, wide, logprobs=5)
    return f"// Printed by step.py, and run by host.cpp.\n{text}"


if __name__ == "__main__":
    print(program(), end="")
