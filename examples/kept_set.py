"""Training on what the sampler kept.

A rollout with top-k and top-p draws from fewer tokens than the trainer's softmax has, so the two
disagree on every log-probability. Here the rollout returns its kept set, and the trainer normalises
over that. Both start at the head. Needs torch.
"""

import math
from typing import Any, NamedTuple

import torch

import samp

TEMPERATURE, TOP_K, TOP_P = 0.8, 50, 0.9


class Rollout(NamedTuple):
    tokens: Any
    logprobs: Any
    # TOP_K ids a row, padded with -1.
    kept: Any


def logits_of(hidden: Any, weight: Any) -> Any:
    return (hidden @ weight.T).float() / TEMPERATURE


@samp.jit
def roll_out(hidden: Any, weight: Any, seeds: Any, positions: Any) -> Rollout:
    values, ids = logits_of(hidden, weight).topk(TOP_K)
    values = samp.truncate(values, top_p=TOP_P)
    place = samp.sample(values, seeds, positions).tokens[..., None]
    logprobs = values.log_softmax(-1).gather(-1, place)
    kept = ids.masked_fill(values == -math.inf, -1)
    return Rollout(ids.gather(-1, place)[..., 0], logprobs[..., 0], kept)


def logprobs_over(kept: Any, logits: Any, tokens: Any) -> Any:
    among = logits.gather(-1, kept.clamp(min=0)).masked_fill(kept < 0, -math.inf)
    return logits.gather(-1, tokens[..., None])[..., 0] - among.logsumexp(-1)


@samp.jit
def policy_loss(hidden: Any, weight: Any, tokens: Any, old: Any, kept: Any, advantages: Any) -> Any:
    logprobs = logprobs_over(kept, logits_of(hidden, weight), tokens)
    ratio = (logprobs - old).exp()
    gain = torch.minimum(ratio * advantages, ratio.clamp(0.8, 1.2) * advantages)
    return -gain.mean(), logprobs.detach()


def main() -> None:
    torch.manual_seed(0)
    device = "cuda" if torch.cuda.is_available() else "cpu"
    hidden = torch.randn(64, 32, device=device)
    weight = (0.3 * torch.randn(1000, 32, device=device)).requires_grad_()
    with torch.no_grad():
        rollout = roll_out(hidden, weight, torch.arange(64, device=device), 0)
        whole = samp.token_logprobs(logits_of(hidden, weight), rollout.tokens)

    loss, logprobs = policy_loss(hidden, weight, *rollout, torch.randn(64, device=device))
    loss.backward()
    for name, each in ("the whole vocabulary", whole), ("the kept set", logprobs):
        print(f"over {name}, the trainer is off by {(each - rollout.logprobs).abs().max():.1e}")
    print(f"{weight.grad.any(-1).sum()} of {len(weight)} rows of the weight have a gradient")


if __name__ == "__main__":
    main()
