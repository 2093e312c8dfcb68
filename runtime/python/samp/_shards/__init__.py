"""Calls on logits whose columns are spread over the ranks of a process group."""

from samp._shards.functions import call_function, explain_function
from samp._shards.ops import call_op
from samp._shards.shard import Shard

__all__ = ["Shard", "call_function", "call_op", "explain_function"]
