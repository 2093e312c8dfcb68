"""Replaces NaNs before the stages of SGLang's pipeline that add to the logits.

`min_new_tokens` and biases forbid a token by adding -inf or much to it, which a NaN survives. The
programs read a NaN as the same number, so it makes no difference to a row whether this ran.
"""

import math
from typing import Any

from sglang.srt.utils import async_probe

from samp._engines import NAN_LOGIT

_ONLY_NANS = {"nan": NAN_LOGIT, "posinf": math.inf, "neginf": -math.inf}


def replaced(logits: Any) -> Any:
    return logits.nan_to_num(**_ONLY_NANS)


def replace(logits: Any, facts: Any) -> None:
    # A grammar overwrites what it forbids. The sanitizer would make a NaN equal to that.
    if (
        facts.penalties
        or facts.logit_bias
        or facts.watermark
        or facts.custom_logit_processor
        or facts.sanitize
    ):
        probe(logits, facts)
        logits.nan_to_num_(**_ONLY_NANS)


def probe(logits: Any, facts: Any) -> None:
    """SGLang's own probes, where they are on, would find nothing after the replacement."""
    async_probe.maybe_detect_nan(logits, "the model's logits")
    if facts.sanitize:
        async_probe.maybe_warn_nan(logits, "the model's logits")
