"""What counts as a fault in an audit's tally and in an engine's texts."""

import math
from typing import Any

from server.judge import LOGPROB_ERROR, MOST_SKEW

Texts = list[dict[str, Any]]


def audit_faults(
    tally: dict[str, Any], delivered: int, *, speculates: bool, is_mixed: bool = False
) -> list[str]:
    """`delivered` is how many tokens the requests got. Mixed traffic has every rare edit."""
    draws, by_samp = tally["draws"], tally["by_samp"]
    faults = {
        f"{tally['wrong']} wrong tokens": tally["wrong"],
        f"{tally['wrong_scores']} rows with wrong log-probabilities": tally["wrong_scores"],
        f"vLLM's own code drew {draws - by_samp} tokens": by_samp < draws,
        f"only {draws} of {delivered} tokens were audited": draws < max(delivered, 1),
        "the draws do not follow their distributions": tally["skew"] > MOST_SKEW,
        "no draft was accepted": speculates and not tally["accepted"],
        f"{tally['kernels_loaded']} kernels were not warmed up": tally["kernels_loaded"],
    }
    if is_mixed:
        faults |= {f"{name} decided no token": not n for name, n in tally["decided"].items()}
    return [fault for fault, is_found in faults.items() if is_found]


def compare_texts(off: Texts, on: Texts) -> tuple[int, float, list[str]]:
    """How many texts are equal, the largest gap in those texts' log-probabilities, and faults."""
    equal = [(a, b) for a, b in zip(off, on, strict=True) if a["tokens"] == b["tokens"]]
    rows = [pair for a, b in equal for pair in zip(a["logprobs"], b["logprobs"], strict=True)]
    # Among tokens that tie, the two may list different ones.
    gaps = [abs(a[token] - b[token]) for a, b in rows for token in a.keys() & b.keys()]
    gaps += [abs(min(a.values()) - min(b.values())) for a, b in rows]
    faults = []
    if len(equal) < len(off):
        faults.append(f"{len(off) - len(equal)} texts differ")
    if not all(gap <= LOGPROB_ERROR for gap in gaps):
        faults.append("log-probabilities differ")
    return len(equal), max(gaps, default=0.0), faults


def invariance_faults(together: Texts, alone: Texts, prefilled: Texts) -> list[str]:
    """`alone` has the first requests again, one by one. `prefilled` has each text as a prompt."""
    scores = [
        (row[token], again[token])
        for text, prompt in zip(together, prefilled, strict=True)
        # The last row is that of the one token which followed the prompt.
        for token, row, again in zip(
            text["tokens"][::-1], text["logprobs"][::-1], prompt["logprobs"][-2::-1], strict=False
        )
    ]
    texts = sum(a != b for a, b in zip(together, alone, strict=False))
    unequal = sum(a != b for a, b in scores)
    faults = {
        f"{texts} texts depend on their batch": texts,
        f"{unequal} of {len(scores)} log-probabilities differ in a prefill": unequal,
    }
    return [fault for fault, is_found in faults.items() if is_found]


def processed_faults(texts: Texts, listed: int, top_k: int) -> list[str]:
    """A list that is at least `top_k` long holds the whole distribution that was drawn from."""
    faults = set()
    for text in texts:
        for token, row in zip(text["tokens"], text["logprobs"], strict=True):
            kept = [math.exp(each) for each in row.values() if each > -math.inf]
            if len(row) < listed:
                faults.add("a list is too short")
            if not row[token] > -math.inf:
                faults.add("a drawn token has no probability")
            if len(kept) > top_k or not abs(sum(kept) - 1) <= LOGPROB_ERROR:
                faults.add("a list is not a distribution over at most top_k tokens")
    return sorted(faults)
