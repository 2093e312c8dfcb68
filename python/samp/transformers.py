"""`model.generate(..., custom_generate=samp.transformers.generate)`; see docs/engines.md."""

import contextlib
import inspect
from typing import TYPE_CHECKING, Any

from samp import _engines

__all__ = ["generate"]


def _generate(
    model: Any,
    input_ids: Any,
    logits_processor: Any,
    stopping_criteria: Any,
    generation_config: Any,
    inputs_tensor: Any = None,
    **model_kwargs: Any,
) -> Any:
    """The decoding method that `model.generate` calls, with samp in place of its processors."""
    try:
        from transformers.generation.utils import GENERATION_MODES_MAPPING, GenerationMixin

        from samp._engines.transformers import start_up

        withheld = _withheld_arguments(model)
    except (AttributeError, ImportError, KeyError) as error:
        raise RuntimeError(
            f"samp can neither run with this Transformers nor hand the call back ({error!r}); "
            "call generate without custom_generate"
        ) from error
    for name in model_kwargs.keys() & {"tokenizer", "assistant_tokenizer"}:
        withheld[name] = model_kwargs.pop(name)
    mode = generation_config.get_generation_mode(withheld.get("assistant_model"))
    name, description = GENERATION_MODES_MAPPING[mode], mode.value.replace("_", " ")
    if "/" in name:
        raise ValueError(f"{description} needs custom_generate={name!r}, and so cannot use samp")
    model._validate_generation_mode(mode, generation_config, withheld)
    given = input_ids, logits_processor, stopping_criteria, generation_config
    method = getattr(type(model), name)
    if name != "_sample":
        _engines.log_fallback("Transformers", description)
    elif method is not GenerationMixin._sample or method.__module__ != GenerationMixin.__module__:
        _engines.log_fallback("Transformers", f"the decoding loop of {type(model).__name__}")
    elif cause := start_up.why_not_transformers() or _engines.why_not_device(input_ids.device):
        _engines.leave("Transformers", "sampling", cause)
    else:
        from samp._engines.transformers import loop

        return loop.run(model, *given, **withheld | model_kwargs)
    if "inputs_tensor" in inspect.signature(method).parameters:
        withheld["inputs_tensor"] = inputs_tensor
    return method(model, *given, **withheld | model_kwargs)


_generate.__name__ = _generate.__qualname__ = "generate"
if TYPE_CHECKING:
    generate = _generate


def __getattr__(name: str) -> Any:
    """The hooks must be in place before `model.generate` starts, but not yet at the import."""
    if name != "generate":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    # A Transformers that they do not fit raises for stop strings by itself.
    with contextlib.suppress(AttributeError, ImportError):
        from samp._engines.transformers import hooks

        hooks.install(_generate)
    return _generate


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
    extract = model._extract_generation_mode_kwargs
    names = list(inspect.signature(extract).parameters)[2:]
    return dict(extract(None, {}, *[frame.f_locals[name] for name in names]))
