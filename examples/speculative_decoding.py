"""Speculative decoding: distilgpt2 drafts, gpt2 verifies, and samp picks every token.

Needs torch and transformers. With no GPU, the kernels run on the emulator.
"""

import argparse
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from transformers import AutoModelForCausalLM, AutoTokenizer

import samp

TARGET = "openai-community/gpt2"
DRAFTER = "distilbert/distilgpt2"


@dataclass(frozen=True)
class Settings:
    new_tokens: int = 32
    draft_length: int = 4
    # 0 is greedy.
    temperature: float = 0.0
    top_k: int = 0
    top_p: float = 1.0
    seed: int = 0


@dataclass
class Generation:
    tokens: list[int]
    drafted: int = 0
    accepted: int = 0
    target_passes: int = 0


def last_logits(model: Any, tokens: Tensor, rows: int) -> Tensor:
    """A real engine would keep a KV cache; the sampling is the same without one."""
    return model(tokens[None], use_cache=False, logits_to_keep=rows).logits[0]


def draw_drafts(drafter: Any, context: Tensor, settings: Settings) -> tuple[Tensor, Tensor]:
    """The drafts, and the logits that each was drawn from."""
    tokens, rows = context, []
    for _ in range(settings.draft_length):
        rows.append(last_logits(drafter, tokens, 1))
        token, _ = samp.sample(
            rows[-1], settings.seed, len(tokens), temperature=settings.temperature
        )
        tokens = torch.cat([tokens, token])
    return tokens[len(context) :], torch.cat(rows)


def verify(
    draft: Tensor, draft_logits: Tensor, logits: Tensor, position: int, settings: Settings
) -> Tensor:
    """The accepted drafts and one more token. `logits` has a row for each draft and one after."""
    offsets = draft.new_tensor([len(draft)])
    if settings.temperature == 0:
        bonus = samp.argmax(logits[-1:])
        tokens = samp.reject_greedy(
            draft, logits=logits[:-1], bonus=bonus, offsets=offsets, max_draft=len(draft)
        )
        return tokens[tokens >= 0]

    filters: dict[str, Any] = {
        "temperature": settings.temperature,
        "top_k": settings.top_k,
        "top_p": settings.top_p,
    }
    bonus, _ = samp.sample(logits[-1:], settings.seed, position + len(draft), **filters)
    tokens, _ = samp.reject_random(
        draft,
        logits[:-1],
        bonus,
        offsets,
        settings.seed,
        position,
        draft_probs=samp.log_softmax(draft_logits / settings.temperature).exp(),
        max_draft=len(draft),
        **filters,
    )
    return tokens[tokens >= 0]


def generate(target: Any, drafter: Any, prompt: list[int], settings: Settings) -> Generation:
    result = Generation([])
    while len(result.tokens) < settings.new_tokens:
        context = torch.tensor(prompt + result.tokens, device=target.device)
        with torch.no_grad():
            draft, draft_logits = draw_drafts(drafter, context, settings)
            logits = last_logits(target, torch.cat([context, draft]), len(draft) + 1)
        emitted = verify(draft, draft_logits, logits, len(context), settings)
        result.tokens += emitted.tolist()
        result.drafted += len(draft)
        result.accepted += len(emitted) - 1
        result.target_passes += 1
    del result.tokens[settings.new_tokens :]
    return result


def main(words: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prompt", nargs="?", default="The best way to learn a language is")
    for name, default in vars(Settings()).items():
        flag = "--" + name.replace("_", "-")
        parser.add_argument(flag, type=type(default), default=default, help=f"default: {default}")
    arguments = vars(parser.parse_args(words))
    text = arguments.pop("prompt")
    settings = Settings(**arguments)
    if settings.new_tokens < 1 or not 1 <= settings.draft_length <= 128:
        parser.error("--new-tokens must be at least 1, and --draft-length from 1 to 128")
    if not settings.temperature >= 0:
        parser.error("--temperature must be at least 0")

    tokenizer = AutoTokenizer.from_pretrained(TARGET)
    prompt = tokenizer.encode(text) or [tokenizer.bos_token_id]
    if len(prompt) + settings.new_tokens + settings.draft_length > tokenizer.model_max_length:
        parser.error(f"the text would pass GPT-2's {tokenizer.model_max_length} tokens")
    device = "cuda" if torch.cuda.is_available() else "cpu"
    target, drafter = (
        AutoModelForCausalLM.from_pretrained(name).to(device) for name in (TARGET, DRAFTER)
    )

    result = generate(target, drafter, prompt, settings)
    print(text + str(tokenizer.decode(result.tokens)))
    print(
        f"\nAcceptance rate: {result.accepted / result.drafted:.0%} "
        f"({result.accepted} of {result.drafted} drafts, {result.target_passes} passes of gpt2), "
        f"on the {'GPU' if device == 'cuda' else 'emulator'}"
    )


if __name__ == "__main__":
    main()
