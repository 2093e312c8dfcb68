"""`model.generate(..., custom_generate=samp.transformers.generate)`; see docs/engines.md."""

import inspect
from typing import Any

from samp import _engines

__all__ = ["generate"]

_SERIES = "5"


def generate(
    model: Any,
    input_ids: Any,
    logits_processor: Any,
    stopping_criteria: Any,
    generation_config: Any,
    inputs_tensor: Any = None,
    **model_kwargs: Any,
) -> Any:
    """The decoding method that `model.generate` calls, with samp in place of its processors."""
    import transformers

    _engines.check_version("Transformers", transformers.__version__, _SERIES)
    from transformers.generation.utils import GENERATION_MODES_MAPPING, GenerationMixin

    from samp.transformers import _loop

    withheld = _withheld_arguments(model)
    mode = generation_config.get_generation_mode(withheld.get("assistant_model"))
    name, description = GENERATION_MODES_MAPPING[mode], mode.value.replace("_", " ")
    if "/" in name:
        raise ValueError(f"{description} needs custom_generate={name!r}, and so cannot use samp")
    model._validate_generation_mode(mode, generation_config, withheld)
    given = input_ids, logits_processor, stopping_criteria, generation_config
    method = getattr(type(model), name)
    if name != "_sample":
        _engines.log_fallback("Transformers", description)
    elif method is not GenerationMixin._sample:
        _engines.log_fallback("Transformers", f"the decoding loop of {type(model).__name__}")
    elif input_ids.device.type not in ("cuda", "cpu") or _is_amd(input_ids):
        _engines.log_fallback("Transformers", "sampling on a GPU that is not NVIDIA's")
    else:
        return _loop.run(model, *given, **withheld | model_kwargs)
    if "inputs_tensor" in inspect.signature(method).parameters:
        withheld["inputs_tensor"] = inputs_tensor
    return method(model, *given, **withheld | model_kwargs)


def _is_amd(tensor: Any) -> bool:
    import torch

    return bool(tensor.is_cuda and torch.version.hip)


def _withheld_arguments(model: Any) -> dict[str, Any]:
    """The streamer, the assistant and `synced_gpus`.

    Transformers passes these to its own decoding methods only. Not to ignore them, this reads
    them from the frame of `model.generate`.
    """
    from transformers import GenerationMixin

    code = inspect.unwrap(GenerationMixin.generate).__code__
    frame = inspect.currentframe()
    while frame is not None and frame.f_code is not code:
        frame = frame.f_back
    if frame is None:
        raise TypeError("samp.transformers.generate is for model.generate(custom_generate=...)")
    given = [frame.f_locals[name] for name in ("synced_gpus", "assistant_model", "streamer")]
    return dict(model._extract_generation_mode_kwargs(None, {}, *given))
