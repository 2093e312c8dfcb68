"""TRL's GRPO trainer teaches SmolLM2 to be brief, with its log-probabilities from samp.

Needs torch, transformers and trl. With no GPU, the kernels run on the emulator.
"""

import argparse
import tempfile
from typing import Any

import torch
from datasets import Dataset
from trl import GRPOConfig, GRPOTrainer

import samp

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
PROMPTS = ["The capital of France is", "Water boils at", "A spider has", "The sun rises in the"]


@samp.jit
def scores(hidden: Any, weight: Any, labels: Any, temperature: Any) -> Any:
    return samp.token_logprobs(hidden @ weight.T, labels, temperature=temperature, entropy=True)


class SampGRPOTrainer(GRPOTrainer):  # type: ignore[misc]
    def _get_per_token_logps_and_entropies(
        self, model: Any, ids: Any, mask: Any, count: int, batch_size: int = 0, **named: Any
    ) -> Any:
        # Other models cap or scale their logits, which `scores` would have to do too.
        is_plain = self.model.config.model_type in ("llama", "mistral", "qwen2", "qwen3")
        if not is_plain or named.get("sampling_mask") is not None:
            stock = super()._get_per_token_logps_and_entropies
            return stock(model, ids, mask, count, batch_size, **named)
        # DDP and FSDP must see the model's own forward, which makes one position's logits.
        options = {"use_cache": False, "logits_to_keep": 1, "output_hidden_states": True}
        parts = zip(*[each.split(batch_size or len(ids)) for each in (ids, mask)], strict=True)
        states = [model(*each, **options).hidden_states[-1][:, -count - 1 : -1] for each in parts]
        weight = self.accelerator.unwrap_model(model).get_output_embeddings().weight
        labels = ids.masked_fill(mask == 0, -100)[:, -count:]
        with self.accelerator.autocast():
            return *scores(torch.cat(states), weight, labels, self.temperature), None


def brevity(completions: list[str], **_: Any) -> list[float]:
    return [-float(len(each)) for each in completions]


def new_trainer(kind: Any, folder: str, model: Any = MODEL, **settings: Any) -> Any:
    has_gpu = torch.cuda.is_available()
    defaults = {"num_generations": 4, "per_device_train_batch_size": 8, "logging_steps": 1}
    config = GRPOConfig(
        folder, use_cpu=not has_gpu, bf16=has_gpu, save_strategy="no", **defaults | settings
    )
    return kind(model, brevity, config, Dataset.from_dict({"prompt": PROMPTS}))


def main(words: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--max-steps", type=int, default=8)
    parser.add_argument("--max-completion-length", type=int, default=16)
    parser.add_argument("--learning-rate", type=float, default=2e-5)
    settings = vars(parser.parse_args(words))
    with tempfile.TemporaryDirectory() as folder:
        new_trainer(SampGRPOTrainer, folder, **settings).train()


if __name__ == "__main__":
    main()
