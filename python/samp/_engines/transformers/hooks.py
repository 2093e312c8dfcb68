"""Mends two places where `generate` drops an argument. Calls without samp are not changed."""

import functools
import sys
from typing import Any

from transformers import GenerationMixin

from samp import _engines

_TOKENIZERS = ("tokenizer", "assistant_tokenizer")


@functools.cache
def install(ours: Any) -> None:
    extract = GenerationMixin._extract_generation_mode_kwargs

    @functools.wraps(extract)
    def with_tokenizers(model: Any, method: Any, given: Any, *rest: Any, **named: Any) -> Any:
        """Stop strings need them, and raise before a `custom_generate` is called."""
        kept = {name: given.get(name) for name in _TOKENIZERS if method is ours}
        found = extract(model, method, given, *rest, **named)
        return found | {name: each for name, each in kept.items() if each is not None}

    GenerationMixin._extract_generation_mode_kwargs = with_tokenizers
    batch = GenerationMixin.generate_batch

    @functools.wraps(batch)
    def with_warning(*given: Any, **named: Any) -> Any:
        """For a paged cache, `generate` goes here and ignores its `custom_generate`."""
        if sys._getframe(1).f_locals.get("custom_generate", named.get("custom_generate")) is ours:
            _engines.log_fallback("Transformers", "paged generation")
        return batch(*given, **named)

    GenerationMixin.generate_batch = with_warning
