"""Between a value for each token of `[batch, time]`, and one for each sequence.

A kernel handles each row alone, so these are nodes that PyTorch computes, in `_staged`.
"""

from samp._trace.errors import unsupported
from samp._trace.graph import Node, Value
from samp._trace.sizes import Size, count_of
from samp._trace.traced import from_host

SPREAD = "spread"


def over_time(name: str, of_tokens: Value, dtype: str) -> Value:
    """`name` is a method of PyTorch's that reduces a dimension."""
    assert of_tokens.rows is not None
    sequences, shape = _axes_of(of_tokens.rows)
    return Node("across", name, [of_tokens, *shape]).result(dtype, 1, sequences)


def spread(of_sequences: Value, tokens: Size) -> Value:
    """Each token gets the value of its sequence."""
    assert of_sequences.rows is not None
    sequences, shape = _axes_of(tokens)
    of_sequences.rows.tie(sequences)
    return Node("across", SPREAD, [of_sequences, *shape]).result(of_sequences.dtype, 1, tokens)


def _axes_of(tokens: Size) -> tuple[Size, list[Value]]:
    counts = [each for axis in (0, 1) if (each := count_of(tokens, [axis]))]
    if not counts:
        unsupported("no argument's shape tells the sequences of these rows; do this outside")
    sequences = Size("sequences")
    sequences.sequence_count = counts[0]
    return sequences, [from_host(each).value for each in counts]
