"""Models of Qwen3's shapes, whose random weights give logits as peaked as real ones."""

import json
from pathlib import Path
from typing import Any

_QWEN3 = {
    "architectures": ["Qwen3ForCausalLM"],
    "model_type": "qwen3",
    "vocab_size": 151936,
    "head_dim": 128,
    "num_key_value_heads": 8,
    "max_position_embeddings": 40960,
    "rope_theta": 1e6,
    "dtype": "bfloat16",
    "eos_token_id": 151645,
}
_SIZES = "num_hidden_layers", "hidden_size", "intermediate_size", "num_attention_heads"
SHAPES = {"8B": (36, 4096, 12288, 32), "0.6B": (28, 1024, 3072, 16), "2-layer": (2, 512, 1024, 8)}

# The lowest ids are drawn a third of the time. Penalties seldom matter unless tokens come again.
COMMON_TOKENS = 256
_COMMON_GAIN = 1.55
_LOGIT_DEVIATION = 6.3
_EMBEDDING_DEVIATION = 0.02
_DRAFTER_ERROR = 0.1


def options_for(model: str, folder: Path) -> dict[str, Any]:
    """What makes vLLM load a model. A shape's configuration is written under `folder`."""
    if model not in SHAPES:
        return {"model": model}
    config = _QWEN3 | dict(zip(_SIZES, SHAPES[model], strict=True))
    config["tie_word_embeddings"] = model == "0.6B"
    (folder := folder / model).mkdir(parents=True, exist_ok=True)
    (folder / "config.json").write_text(json.dumps(config))
    return {"model": str(folder), "load_format": "dummy", "skip_tokenizer_init": True}


def fill_weights(model: Any, *, is_drafter: bool) -> None:
    """The same in every engine. A drafter of the target's shape gets nearly the target's."""
    import torch

    weights = {name: each.data for name, each in model.named_parameters()}
    head, final_norm = model.lm_head.weight.data, model.model.norm.weight.data
    generator = torch.Generator(head.device).manual_seed(0)
    for name, weight in weights.items():
        if weight.dim() == 1:
            weight.fill_(1)
        elif "embed" in name or "lm_head" in name:
            weight.normal_(0, _EMBEDDING_DEVIATION, generator=generator)
        else:
            # Attention averages over the context, so at full strength all steps would look alike.
            gain = _EMBEDDING_DEVIATION if "o_proj" in name else 1
            weight.normal_(0, gain / weight.shape[1] ** 0.5, generator=generator)
    if is_drafter:
        error = torch.empty_like(head).normal_(0, _EMBEDDING_DEVIATION, generator=generator)
        head.add_(error, alpha=_DRAFTER_ERROR)
    head[:COMMON_TOKENS] *= _COMMON_GAIN
    final_norm.fill_(_LOGIT_DEVIATION / _EMBEDDING_DEVIATION / len(final_norm) ** 0.5)
