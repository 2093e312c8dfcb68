"""Every program in examples/ runs through sampc and agrees with NumPy."""

from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"
GPT2 = np.load(EXAMPLES / "gpt2" / "logits.npy")
WIDE = (3 * np.random.default_rng(0).standard_normal((2, 151936))).astype(np.float32)
# Multiples of 1/16 below 8 are exact in bf16.
SCORES = np.random.default_rng(1).integers(-127, 127, (5, 256)).astype(np.float32) / 16
TOKENS = np.array([6342, 11], np.int32)


def logsumexp(x):
    return np.logaddexp.reduce(x.astype(np.float64), axis=-1)


def log_softmax(x):
    return x - logsumexp(x)[:, None]


def best(x, k):
    return np.argsort(-x, axis=-1, kind="stable")[:, :k]


def take(x, ids):
    return np.take_along_axis(x, ids, -1)


def rank(x):
    return (x >= take(x, TOKENS[:, None])).sum(-1)


def gather_logprobs():
    ids = np.hstack([TOKENS[:, None], best(GPT2, 5)])
    expected = {"ids": ids, "logprobs": take(log_softmax(GPT2), ids), "ranks": rank(GPT2)}
    return {"logits": GPT2, "tokens": TOKENS}, expected


def reject_greedy():
    lists = {"draft": [4, 9, 7], "target": [4, 5, 7], "bonus": [10, 11, 12], "offsets": [2, 2, 3]}
    operands = {name: np.array(values, np.int32) for name, values in lists.items()}
    return operands, {"tokens": [[4, 5, -1], [11, -1, -1], [7, 12, -1]]}


def reject_random():
    operands = {"logits": GPT2, "bonus": 7, "seed": 1, "position": 0, "temperature": 0}
    operands |= {"draft": TOKENS, "offsets": np.array([1, 2], np.int32)}
    return operands, {"tokens": [[6342, 7, -1], [1936, -1, -1]], "valid": [True, True]}


def reject_tree_greedy():
    rows = {"draft": [0, 5, 6, 7], "target": [6, 1, 7, 8]}
    rows |= {"first_child": [1, -1, 3, -1], "next_sibling": [-1, 2, -1, -1]}
    operands = {name: np.array([row], np.int32) for name, row in rows.items()}
    return operands, {"tokens": [[6, 7, 8]], "nodes": [[0, 2, 3]]}


def sample():
    """Each row keeps one token: the first by its top_k, and the second by top_p."""
    operands = {"logits": GPT2, "seed": 1, "position": 0, "temperature": 0.8, "top_p": 0.5}
    operands["top_k"] = np.array([1, 50], np.int32)
    return operands, {"tokens": GPT2.argmax(-1), "valid": [True, True]}


def logprobs():
    return {"logits": WIDE, "tokens": TOKENS}, {
        "logprob": log_softmax(WIDE)[[0, 1], TOKENS],
        "rank": rank(WIDE),
        "top_logprobs": take(log_softmax(WIDE), best(WIDE, 20)),
        "top_ids": best(WIDE, 20),
    }


def softcap_topk():
    values = 30 * np.tanh(take(WIDE, best(WIDE, 8)) / 30) / 0.5
    return {"logits": WIDE, "temperature": 0.5}, {"values": values, "indices": best(WIDE, 8)}


def moe_router():
    weights = np.exp(log_softmax(take(SCORES, best(SCORES, 8))))
    return {"scores": SCORES}, {"weights": weights, "experts": best(SCORES, 8)}


def grouped_router():
    bias = np.random.default_rng(2).uniform(-0.1, 0.1, 256).astype(np.float32)
    scores = 1 / (1 + np.exp(-SCORES))
    biased = scores + bias
    merits = np.sort(biased.reshape(-1, 8, 32))[..., -2:].sum(-1)
    kept = (best(merits, 4)[:, :, None] == np.arange(256) // 32).any(1)
    experts = best(np.where(kept, biased, -np.inf), 8)
    weights = 2.5 * take(scores, experts) / take(scores, experts).sum(-1, keepdims=True)
    return {"logits": SCORES, "bias": bias}, {"weights": weights, "experts": experts}


def entropy():
    logs = log_softmax(WIDE)
    expected = {"entropy": -(np.exp(logs) * logs).sum(-1), "logprob": logs[[0, 1], TOKENS]}
    return {"logits": WIDE, "tokens": TOKENS}, expected


PAIRS = np.array([[0, 50256], [13, 13]], np.int32)
CASES = {
    "argmax": lambda: ({"x": GPT2}, {"indices": GPT2.argmax(-1)}),
    "count_ge": lambda: ({"x": GPT2, "y": -95}, {"counts": (GPT2 >= -95).sum(-1)}),
    "entropy": entropy,
    "expand": lambda: ({"x": 0, "offsets": 2}, {"y": [1, 1, 0]}),
    "gather": lambda: ({"x": GPT2, "ids": PAIRS}, {"y": take(GPT2, PAIRS)}),
    "gather_logprobs": gather_logprobs,
    "grouped_router": grouped_router,
    "log_softmax": lambda: ({"x": GPT2}, {"y": log_softmax(GPT2)}),
    "logprobs": logprobs,
    "logsumexp": lambda: ({"x": GPT2}, {"y": logsumexp(GPT2)}),
    "moe_router": moe_router,
    "reject_greedy": reject_greedy,
    "reject_random": reject_random,
    "reject_tree_greedy": reject_tree_greedy,
    "sample": sample,
    "softcap_topk": softcap_topk,
    "topk": lambda: ({"x": GPT2}, {"values": take(GPT2, best(GPT2, 5)), "indices": best(GPT2, 5)}),
}


@pytest.mark.parametrize("path", sorted(EXAMPLES.glob("*.mlir")), ids=lambda path: path.stem)
def test_example(sampc, path):
    operands, expected = CASES[path.stem]()
    results = sampc.run(path, **operands)
    assert results.keys() == expected.keys()
    for name, values in expected.items():
        assert_allclose(results[name], values, rtol=2e-6, atol=2e-5, err_msg=name)


def test_the_serving_step_is_precompiled(sampc):
    """examples/CMakeLists.txt runs it from C++, and test/python holds it against PyTorch."""
    sampc("bundle", EXAMPLES / "serving" / "step.mlir", "--arch", "sm_80", "-o", "step.samp")
    bundle = (sampc.folder / "step.samp").read_bytes()
    assert bundle.startswith(b"SAMPBNDL")
    assert b".entry samp_step" in bundle
