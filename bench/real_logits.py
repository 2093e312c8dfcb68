"""Records a small chat model's logits. Random ones lack their peaks, which decide a filter's work."""

import argparse
from pathlib import Path
from typing import Any

import numpy as np
import torch

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
REQUESTS = (
    "Tell me a bedtime story about a fox who is afraid of snow.",
    "Why does binary search need a sorted list?",
    "Write a Python function that counts the words of a file.",
    "Suggest things to do on a rainy weekend.",
)
TOKENS_PER_REQUEST = 32


def record() -> Any:
    """A row for each generated token, as the int16 bits of bf16, which NumPy lacks."""
    from transformers import AutoModelForCausalLM, AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(MODEL)
    model = AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32)
    torch.manual_seed(0)
    rows = []
    for request in REQUESTS:
        prompt = tokenizer.apply_chat_template(
            [{"role": "user", "content": request}],
            add_generation_prompt=True,
            return_dict=True,
            return_tensors="pt",
        )
        lengths = dict.fromkeys(["min_new_tokens", "max_new_tokens"], TOKENS_PER_REQUEST)
        sampling = {"do_sample": True, "temperature": 1.0, "top_k": 0, "top_p": 0.95}
        rows += model.generate(
            **prompt, **lengths, **sampling, output_logits=True, return_dict_in_generate=True
        ).logits
    return torch.cat(rows).bfloat16().view(torch.int16).numpy()


def load(path: Path | None, cols: int) -> torch.Tensor:
    """In bf16. Columns past the model's repeat the row, but none exceeds the row's median."""
    rows = torch.from_numpy(record() if path is None else np.load(path)).view(torch.bfloat16)
    tail = torch.minimum(rows, rows.median(-1, keepdim=True).values)
    return torch.cat([rows, *[tail] * (cols // rows.shape[1])], -1)[:, :cols].contiguous()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path, help="the .npy file to write")
    np.save(parser.parse_args().file, record())
