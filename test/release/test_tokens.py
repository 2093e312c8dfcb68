"""A seed keeps its token. docs/architecture.md lists the paths that these settings take."""

import json

import numpy as np
import pytest
from released import DATA, bits, integers, logits, run

SEEDS = 16
FILTERS = ("temperature", "top_k", "top_p", "min_p")
PATHS = {
    "greedy": (0, 0, 1, 0),
    "invalid": (1, 0, 1, 0),
    "no filter": (0.75, 0, 1, 0),
    "top_k in the best 64": (1, 20, 1, 0),
    "top_p in the best 64": (0.25, 0, 0.75, 0),
    "min_p in the best 64": (1, 0, 1, 0.25),
    "all in the best 64": (1, 40, 0.875, 0.0625),
    "wide top_k": (3, 200, 1, 0),
    "wide top_p": (3, 0, 0.5, 0),
    "wide min_p": (3, 0, 1, 0.25),
    "wide top_k and top_p": (3, 400, 0.75, 0),
    "all wide": (3, 300, 0.625, 0.125),
}
UNFILTERED = ("greedy", "invalid", "no filter")
# The op, the columns, the optional operands, and flags. Slots race above 2,048 columns, and a
# cluster shares a row of over 4,096.
CASES = [
    ("sample", 2048, (), ""),
    ("sample", 2049, ("temperature",), "--dtype bf16"),
    ("sample", 20011, ("temperature", "bitmask"), "--schedule team=64,cluster=4"),
    ("sample", 1000, (*FILTERS, "bitmask"), "--dtype f16"),
    ("sample", 1000, FILTERS, "--joint"),
    ("sample", 3001, FILTERS, "--joint --dtype bf16 --logprobs 2"),
    ("sample", 17000, FILTERS, "--schedule team=64,cluster=2"),
    ("reject_random", 1000, FILTERS, ""),
    ("reject_random", 1000, (*FILTERS, "draft_probs"), ""),
    ("reject_random", 3001, ("temperature", "draft_probs"), "--dtype bf16"),
    ("reject_random", 5000, FILTERS, "--joint --schedule team=64,cluster=2"),
    ("reject_random", 5000, (*FILTERS, "draft_probs"), "--joint --schedule team=64,cluster=2"),
]


def name_of(case):
    op, cols, optional, flags = case
    return " ".join([op, str(cols), *optional, *flags.split()])


def drafts_for(x, counts):
    """Likely drafts mostly, so that some are accepted, and a drafter that favours them."""
    rows, cols = x.shape
    best = np.argsort(-x, axis=1, kind="stable")
    draft = best[np.arange(rows), np.array([0, 0, 0, 1, 2, 9, 90, 900])[integers(5, 8, rows)]]
    weights = integers(6, 16, rows, cols)
    weights[np.arange(rows), draft] = 1 << integers(7, 15, rows)
    return {
        "draft": draft,
        "draft_probs": (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32),
        "bonus": integers(8, cols, len(counts)),
        "offsets": np.cumsum(counts),
    }


def tokens_of(case):
    """For each path, what its seeds drew. An invalid draw is marked."""
    op, cols, optional, flags = case
    paths = list(PATHS) if "top_k" in optional else UNFILTERED
    seeds = SEEDS * len(PATHS) // len(paths)
    path_of = np.repeat(paths, seeds)
    requests = len(path_of)
    counts = np.ones(requests, np.int64) if op == "sample" else 1 + integers(1, 2, requests)
    x = logits(cols, int(counts.sum()), cols)
    x[np.repeat(path_of == "invalid", counts)] = np.nan
    operands = {
        "logits": x,
        "seed": bits(2, requests).view(np.int64),
        "position": bits(3, requests).view(np.int64) >> 2 + integers(4, 60, requests),
        "bitmask": bits(9, requests, -(-cols // 32)).astype(np.uint32).view(np.int32),
    }
    for name, values in zip(FILTERS, np.array([PATHS[path] for path in path_of]).T, strict=True):
        operands[name] = values.astype(np.int32 if name == "top_k" else np.float32)
    words = [op, *flags.split()]
    if op == "reject_random":
        operands |= drafts_for(x, counts)
        words += ["--max-draft", 2]
    absent = {*FILTERS, "bitmask", "draft_probs"} - set(optional)
    results = run(words, {name: each for name, each in operands.items() if name not in absent})
    drawn = [
        ",".join(map(str, tokens[tokens >= 0])) + ("" if valid else "!")
        for tokens, valid in zip(
            results["tokens"].reshape(requests, -1), results["valid"], strict=True
        )
    ]
    return {path: " ".join(drawn[i * seeds : (i + 1) * seeds]) for i, path in enumerate(paths)}


@pytest.mark.parametrize("case", CASES, ids=name_of)
def test_seeds_keep_their_tokens(case):
    assert tokens_of(case) == json.loads((DATA / "tokens.json").read_text())[name_of(case)]
