"""GPU kernels for LLM sampling, compiled on first use. docs/python.md is the manual."""

from samp._native import NotCompiledError, ProgramError, __version__
from samp._ops import (
    Logprobs,
    Tokens,
    TokensWithLogprobs,
    TopK,
    TreePath,
    argmax,
    count_ge,
    expand,
    gather,
    gather_logprobs,
    log_softmax,
    logsumexp,
    reject_greedy,
    reject_random,
    reject_tree_greedy,
    sample,
    topk,
)
from samp._program import Program, compile
from samp._serving import Statistics, is_strict, set_strict, statistics, warm_up

__all__ = [
    "Logprobs",
    "NotCompiledError",
    "Program",
    "ProgramError",
    "Statistics",
    "Tokens",
    "TokensWithLogprobs",
    "TopK",
    "TreePath",
    "__version__",
    "argmax",
    "compile",
    "count_ge",
    "expand",
    "gather",
    "gather_logprobs",
    "is_strict",
    "log_softmax",
    "logsumexp",
    "reject_greedy",
    "reject_random",
    "reject_tree_greedy",
    "sample",
    "set_strict",
    "statistics",
    "topk",
    "warm_up",
]
