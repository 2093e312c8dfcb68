"""Prints GPT-2's five most likely next tokens for each prompt, with their probabilities."""

from pathlib import Path

import numpy as np

import samp


def main() -> None:
    folder = Path(__file__).parent
    prompts = (folder / "prompts.txt").read_text(encoding="utf-8").split("\n")[:-1]
    tokens = (folder / "tokens.txt").read_text(encoding="utf-8").split("\n")[:-1]
    logits = np.load(folder / "logits.npy")

    values, indices = samp.topk(logits, 5)
    probabilities = np.exp(values - samp.logsumexp(logits)[:, None])

    for prompt, ids, chances in zip(prompts, indices, probabilities, strict=True):
        print(prompt)
        for token, chance in zip(ids, chances, strict=True):
            print(f"  {tokens[token]:<14} {chance:6.1%}")


if __name__ == "__main__":
    main()
