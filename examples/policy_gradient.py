"""Policy-gradient steps that teach distilgpt2 to use commas, with samp's sampler and gradients.

Needs torch and transformers. With no GPU, the kernels run on the emulator.
"""

import argparse
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from transformers import AutoModelForCausalLM, AutoTokenizer

import samp

MODEL = "distilbert/distilgpt2"
IGNORED = -100


@dataclass(frozen=True)
class Settings:
    steps: int = 8
    completions: int = 8
    new_tokens: int = 8
    temperature: float = 0.8
    entropy_bonus: float = 0.01
    learning_rate: float = 5e-5


@torch.no_grad()  # type: ignore[untyped-decorator]
def complete(model: Any, prompt: list[int], settings: Settings, step: int) -> Tensor:
    """The prompt and a completion in each row. Each row has a seed of its own."""
    text = torch.tensor([prompt] * settings.completions, device=model.device)
    seeds = torch.arange(settings.completions, device=model.device) + step * settings.completions
    for position in range(settings.new_tokens):
        # A real trainer would keep a KV cache.
        logits = model(text).logits[:, -1]
        drawn = samp.sample(logits, seeds, position, temperature=settings.temperature)
        text = torch.cat([text, drawn.tokens[:, None]], 1)
    return text


def train(
    model: Any, prompt: list[int], reward_of: Callable[[Tensor], Tensor], settings: Settings
) -> Iterator[tuple[float, float]]:
    """Takes the steps, and gives each one's mean reward and entropy."""
    # Without dropout, the policy that is trained is the one that was sampled.
    model.eval()
    optimizer = torch.optim.Adam(model.parameters(), lr=settings.learning_rate)
    for step in range(settings.steps):
        text = complete(model, prompt, settings, step)
        rewards = reward_of(text[:, len(prompt) :])
        advantages = (rewards - rewards.mean()) / (rewards.std() + 1e-4)
        labels = text.clone()
        labels[:, : len(prompt)] = IGNORED

        logprobs, entropies = samp.token_logprobs(
            model(text).logits[:, :-1],
            labels[:, 1:],
            temperature=settings.temperature,
            entropy=True,
            in_place_backward=True,
        )
        entropy = entropies[labels[:, 1:] != IGNORED].mean()
        gain = (advantages * logprobs.sum(1)).mean() / settings.new_tokens
        optimizer.zero_grad()
        (-gain - settings.entropy_bonus * entropy).backward()
        optimizer.step()
        yield rewards.mean().item(), entropy.item()


def main(words: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prompt", nargs="?", default="At the market she bought apples")
    for name, default in vars(Settings()).items():
        parser.add_argument(f"--{name.replace('_', '-')}", type=type(default), default=default)
    arguments = vars(parser.parse_args(words))

    tokenizer = AutoTokenizer.from_pretrained(MODEL)
    device = "cuda" if torch.cuda.is_available() else "cpu"
    model = AutoModelForCausalLM.from_pretrained(MODEL).to(device)
    prompt, [comma] = tokenizer.encode(arguments.pop("prompt")), tokenizer.encode(",")
    steps = train(model, prompt, lambda new: (new == comma).float().sum(1), Settings(**arguments))
    for step, (reward, entropy) in enumerate(steps, 1):
        print(f"step {step}: {reward:.2f} commas a completion, entropy {entropy:.2f}", flush=True)


if __name__ == "__main__":
    main()
