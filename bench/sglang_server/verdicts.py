"""Judges SGLang's replies. Each function gives figures, and a list of faults."""

import runpy
from typing import Any

import torch
from server import judge
from server.traffic import BREAKERS, SAMPLERS_FILE

# Other batches round otherwise, and bf16 logits of 16 to 32 are an eighth apart.
NEAR_TIE = 0.4
DRY = {"multiplier": 3.0, "base": 1.75, "allowed": 1}
HISTORY = 1024

Verdict = tuple[dict[str, Any], list[str]]


def same_text(theirs: list[Any], ours: list[Any], *, same_batches: bool) -> Verdict:
    """`theirs` have top log-probabilities. Only in other batches may texts part, at a near tie."""
    equal = wrong = 0
    for their, our in zip(theirs, ours, strict=True):
        pairs = enumerate(zip(their["output_ids"], our["output_ids"], strict=True))
        if (step := next((step for step, (a, b) in pairs if a != b), None)) is None:
            equal += 1
            continue
        top = their["meta_info"]["output_top_logprobs"][step]
        near = [token for value, token, _ in top if value >= top[0][0] - NEAR_TIE]
        wrong += same_batches or our["output_ids"][step] not in near
    return {"texts": len(ours), "equal": equal}, [f"{wrong} texts differ"] * bool(wrong)


def same_logprobs(theirs: list[Any], ours: list[Any]) -> Verdict:
    """Of prompts and outputs. Tokens that tie may come in either order, so only values count."""
    expected, found = (torch.tensor(_logprobs(each)) for each in (theirs, ours))
    error = float((expected - found).abs().max())
    figures = {"log-probabilities": len(found), "largest error": f"{error:.1e}"}
    return figures, ["log-probabilities differ"] * (not error <= judge.LOGPROB_ERROR)


def _logprobs(replies: list[Any]) -> list[float]:
    rows = []
    for meta in (each["meta_info"] for each in replies):
        rows += [meta["input_token_logprobs"][1:], *meta["input_top_logprobs"][1:]]
        rows += [meta["output_token_logprobs"], *meta["output_top_logprobs"]]
    return [value for row in rows for value, _, _ in row]


def fair_draws(replies: list[Any], top_p: float) -> Verdict:
    """Of requests that got the log-probabilities of all their `top_k` tokens."""
    metas = [each["meta_info"] for each in replies]
    top = torch.tensor([[v for v, _, _ in row] for m in metas for row in m["output_top_logprobs"]])
    drawn = torch.tensor([[v] for m in metas for v, _, _ in m["output_token_logprobs"]])
    shares = top.double().exp()
    # SGLang takes top_p of the whole row, and not of the top k.
    kept = shares * (shares.cumsum(1) - shares <= top_p + judge.LOGPROB_ERROR)
    start, end = (kept * (top > drawn)).sum(1), (kept * (top >= drawn)).sum(1)
    wrong = int((start == end).sum())
    skew = judge.skew(start.lerp(end, torch.rand_like(start)) / kept.sum(1))
    faults = [f"{wrong} draws are outside the filters"] * bool(wrong)
    faults += ["the draws are skewed"] * (skew > judge.MOST_SKEW)
    return {"draws": len(drawn), "skew": round(skew, 2)}, faults


def follows_dry(texts: list[list[int]], scored: list[Any], count: int, vocab_size: int) -> Verdict:
    """The last `count` tokens of each text are greedy after DRY, which runs here in PyTorch.

    `scored` has the replies of a server without samp to the texts as prompts.
    """
    dry = runpy.run_path(str(SAMPLERS_FILE))["dry"]
    breakers = torch.zeros(vocab_size, dtype=torch.bool).index_fill_(0, torch.tensor(BREAKERS), 1)
    changed = wrong = 0
    for text, reply in zip(texts, scored, strict=True):
        meta, tokens = reply["meta_info"], torch.tensor(text[-count:])[:, None]
        logits = torch.full((count, vocab_size), -torch.inf)
        rows = meta["input_top_logprobs"][-count:], meta["input_token_logprobs"][-count:]
        for row, top, own in zip(logits, *rows, strict=True):
            values, ids, _ = zip(*top, own, strict=True)
            row[list(ids)] = torch.tensor(values)
        history = torch.tensor([-1] * HISTORY + text[:-1]).unfold(0, HISTORY, 1)[-count:]
        edited = dry(logits, history, breakers, **DRY)
        changed += int((logits.gather(1, tokens)[:, 0] < logits.amax(1) - NEAR_TIE).sum())
        wrong += int((edited.gather(1, tokens)[:, 0] < edited.amax(1) - NEAR_TIE).sum())
    faults = [f"{wrong} tokens are not DRY's"] * bool(wrong) + ["DRY never acted"] * (not changed)
    return {"draws": count * len(texts), "changed": changed}, faults
