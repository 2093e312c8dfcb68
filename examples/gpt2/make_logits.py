"""Writes logits.npy, prompts.txt and tokens.txt beside this file. Needs torch and transformers."""

import json
from pathlib import Path

import numpy as np
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

MODEL = "openai-community/gpt2"
PROMPTS = [
    "The Eiffel Tower is in the city of",
    "One, two, three, four,",
]


def write_quoted(path: Path, lines: list[str]) -> None:
    """Quotes each line, so that a token's spaces and line breaks show."""
    text = "".join(json.dumps(line, ensure_ascii=False) + "\n" for line in lines)
    path.write_text(text, encoding="utf-8")


def main() -> None:
    folder = Path(__file__).parent
    tokenizer = AutoTokenizer.from_pretrained(MODEL)
    model = AutoModelForCausalLM.from_pretrained(MODEL)
    with torch.no_grad():
        rows = [model(**tokenizer(text, return_tensors="pt")).logits[0, -1] for text in PROMPTS]
    np.save(folder / "logits.npy", torch.stack(rows).numpy())
    write_quoted(folder / "prompts.txt", PROMPTS)
    tokens = [
        tokenizer.decode([token], clean_up_tokenization_spaces=False)
        for token in range(len(tokenizer))
    ]
    write_quoted(folder / "tokens.txt", [str(token) for token in tokens])


if __name__ == "__main__":
    main()
