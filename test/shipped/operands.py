"""Operands for any example, by the names of its parameters."""

import torch

from samp._check.rows import hard_rows

NODES = 6


class Operands:
    """Each has `rows` rows, so a batch has as many requests as tokens, and as many slots."""

    def __init__(self, cols, dtype, rows, device, seed):
        self.cols, self.rows, self.device = cols, rows, device
        self.hard = hard_rows(rows, cols, dtype, device, seed)
        self.generator = torch.Generator(device).manual_seed(seed + 1)

    def integers(self, first, end, *width):
        shape = (self.rows, *width)
        return torch.randint(first, end, shape, generator=self.generator, device=self.device)

    def normal(self, *shape):
        return torch.randn(shape, generator=self.generator, device=self.device)

    def make(self, name, *width):
        """`width` is absent for a value per row."""
        if name in self.hard._fields:
            return getattr(self.hard, name)
        if width == (self.cols,) and name in ("x", "scores"):
            return self.hard.logits
        if name in ("draft", "target", "tokens") and not width:
            best = self.hard.logits.argmax(-1)
            return torch.where(self.integers(0, 3) > 0, best, self.integers(-1, self.cols))
        if name == "draft_probs":
            return (self.hard.logits.nan_to_num() + self.normal(self.rows, self.cols)).softmax(-1)
        if name == "offsets":
            return self.integers(0, 3).cumsum(0).clamp(max=self.rows)
        if name == "repetition":
            return 1 + self.normal(self.rows).abs() / 4
        if name in ("x", "y", "bias", "frequency", "presence", "path_scores"):
            return self.normal(self.rows, *width)
        return self.integers(*self._range_of(name), *width)

    def _range_of(self, name):
        ranges = {
            ("ids", "bias_ids", "bonus"): (-1, self.cols + 1),
            ("history",): (0, min(self.cols, 900)),
            ("lengths",): (0, self.cols + 1),
            ("starts", "bias_count", "depth"): (0, 65),
            ("prompt_length", "output_length"): (0, 400),
            ("slot", "request", "node_rows"): (0, self.rows),
            ("draft", "target"): (0, 2),
            ("first_child", "next_sibling"): (-1, NODES),
            ("seed", "position"): (0, 2**40),
            ("bitmask",): (-(2**31), 2**31),
        }
        return next(each for names, each in ranges.items() if name in names)
