"""What is traced in place of those processors whose own code would not serve.

That code would be compiled for each length, k or list of tokens. And `sample` must get the last
filters as settings, since a seed's token depends on them.
"""

import math
from typing import Any

import samp

# In a table of words, it matches any token.
ANY = -2


class Penalty:
    penalty: Any
    start: Any
    length: Any

    def __call__(self, input_ids: Any, x: Any) -> Any:
        within = {"starts": self.start, "lengths": self.length - self.start}
        seen = samp.occurrences(input_ids, x.shape[-1], **within) > 0
        # On a GPU, PyTorch too divides by a number through its reciprocal.
        return samp.where(seen, x * samp.where(x < 0, self.penalty, 1 / self.penalty), x)


class Ban:
    """`input_ids` has each row's forbidden tokens, of which the first `count` apply."""

    count: Any

    def __call__(self, input_ids: Any, x: Any) -> Any:
        is_listed = samp.occurrences(input_ids, x.shape[-1], lengths=self.count) > 0
        return x.masked_fill(is_listed, -math.inf)


class Force:
    """`input_ids` has the only tokens that are allowed."""

    def __call__(self, input_ids: Any, x: Any) -> Any:
        return samp.where(samp.occurrences(input_ids, x.shape[-1]) > 0, 0.0, -math.inf)


class Words:
    """Each vector but the first has an entry for each word of several tokens."""

    of_tokens: Any
    # One for each of the latest ids.
    prefixes: list[Any]
    last: Any
    bias: Any

    def __call__(self, input_ids: Any, x: Any) -> Any:
        bias = self.bias
        for place, each in enumerate(self.prefixes):
            bias = samp.where((input_ids[:, place, None] == each) | (each == ANY), bias, 0.0)
        return x + self.of_tokens.expand_as(x).index_add(1, self.last, bias)


class Filter:
    """`keyword` is that of `sample`."""

    keyword: str
    setting: Any

    def prepared(self, x: Any) -> tuple[Any, Any]:
        """The logits and the setting to give to `sample`."""
        return x, self.setting

    def __call__(self, input_ids: Any, x: Any) -> Any:
        return samp.truncate(x, **{self.keyword: self.setting})


class TopK(Filter):
    """All that tie with the last one stay."""

    keyword = "top_k"
    # A bound on k, if it is small.
    most: int | None

    def prepared(self, x: Any) -> tuple[Any, Any]:
        x = self(None, x)
        return x, (x > -math.inf).sum(-1).clamp(min=self.setting)

    def __call__(self, input_ids: Any, x: Any) -> Any:
        if self.most is None:
            kept = samp.truncate(x, top_k=self.setting)
            least = kept.masked_fill(kept == -math.inf, math.inf).amin(-1)
        else:
            least = samp.gather(samp.topk(x, self.most)[0], self.setting - 1)
        return x.masked_fill(x < least[:, None], -math.inf)


class TopP(Filter):
    keyword = "top_p"


class MinP(Filter):
    keyword = "min_p"
