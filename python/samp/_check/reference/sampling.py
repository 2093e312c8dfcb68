"""`sample`, `truncate` and `uniform`."""

import functools
import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from samp._check.reference.filters import BOUNDARY, Kept, filters_of
from samp._check.reference.movement import bits_of, picked
from samp._check.reference.race import Numbers, Races, race, uniform
from samp._check.reference.selection import as_index, first_columns, keys_of
from samp._check.reference.sums import gather_logprobs
from samp._check.reference.value import Op, Value, each, either, exact, settled

_GREEDY_TEMPERATURE = 1e-5
_LEAST_SCALE = 1e-30
# A kernel's weight is 0 below this, relative to the best token's.
_LEAST_WEIGHT = 2.0**-126


def rows_where(mask: Tensor) -> Tensor:
    return mask.nonzero()[:, 0]


def _within(weights: Value, tokens: Value) -> Value:
    return each(lambda x, is_in: torch.where(is_in, x, 0), weights, tokens)


def _ahead_of(keys: Value, token: Tensor) -> Value:
    own = each(lambda x: x.gather(1, token), keys)
    ahead = each(torch.gt, keys, Value(own.mid, own.high, own.low))
    return ahead if ahead.is_exact else each(lambda x: x.scatter(1, token, False), ahead)


class Sampler:
    """Rows of logits with their settings."""

    def __init__(
        self,
        op: Op,
        logits: Value,
        temperature: Value | None = None,
        top_k: Value | None = None,
        top_p: Value | None = None,
        min_p: Value | None = None,
        bitmask: Value | None = None,
    ) -> None:
        if bitmask:
            allowed = bits_of(bitmask.mid, logits.mid.shape[1])
            logits = each(lambda x: torch.where(allowed, x, -math.inf), logits)
        self._op = op
        self._x = x = logits if op.is_careful else exact(logits.mid)
        self._filters = filters_of(op, x.mid, top_k, top_p, min_p)
        self._keys = keys_of(x)
        self._best = first_columns(op, self._keys, 1)[:, 0]
        self._top = x.mid.gather(1, self._best.mid[:, None]).double()
        self.is_valid = self._top[:, 0] > -math.inf
        self.is_finite = self._top[:, 0].abs() < math.inf
        self.is_random = self.is_finite
        self._scale: Tensor | float = 1.0
        if temperature:
            given = temperature.mid.float()
            self.is_random = self.is_finite & ~(given < _GREEDY_TEMPERATURE)
            scale = (1 / given.double()).clamp(min=_LEAST_SCALE)
            self._scale = torch.where(given >= _GREEDY_TEMPERATURE, scale, 1)[:, None]
        # The rows of which nothing is certain.
        self.doubt = op.loose_rows(temperature, top_k, top_p, min_p, bitmask)
        if not x.is_exact:
            may_be_empty = (x.low.amax(1) == -math.inf) & (x.high.amax(1) > -math.inf)
            self.doubt = either([self.doubt, x.unknown().any(1), may_be_empty])

    @functools.cached_property
    def kept(self) -> Kept | None:
        if self._filters is None:
            return None
        return Kept(self._op, self._x, self._keys, self._scale, self._filters)

    def _weights(self) -> Value:
        return each(lambda x: ((x.double() - self._top) * self._scale).exp(), self._x)

    def probabilities(self) -> Value:
        """They are NaN for a row whose best logit is not finite."""
        weights = self._weights()
        if self.kept:
            weights = _within(weights, self.kept.tokens())
        mass = each(lambda x: x.sum(1, keepdim=True), weights)
        mid = torch.where(weights.mid < _LEAST_WEIGHT, 0, weights.mid) / mass.mid
        if not self._op.is_careful:
            return exact(mid)
        # An f32 exponent is the coarser the larger it is.
        error = BOUNDARY - 2e-7 * weights.mid.clamp(min=_LEAST_WEIGHT).log()
        low = torch.where(weights.low < 2 * _LEAST_WEIGHT, 0, weights.low) * (1 - error)
        high = torch.where(weights.high < _LEAST_WEIGHT / 2, 0, weights.high) * (1 + error)
        return Value(mid, low / mass.high, high / mass.low)

    def greedy_tokens(self) -> Value:
        """Those of the rows that are greedy or invalid."""
        return each(lambda best: torch.where(self.is_valid, best, 0), self._best)

    def tokens(self, numbers: Numbers) -> Value:
        greedy = self.greedy_tokens()
        tokens, doubt = greedy.mid.clone(), greedy.loose() & ~self.is_random

        def note(rows: Tensor, drawn: Tensor, *doubts: Tensor | None) -> None:
            tokens[rows] = drawn[:, 0]
            if self._op.is_careful:
                doubt[rows] = either([doubt[rows], *doubts])

        races, weights = Races(self._op, self._x.mid.shape[1]), self._weights()
        if self.kept is None:
            rows = rows_where(self.is_random)
            note(rows, *races.draw(weights[rows], numbers.of_rows(rows)))
        else:
            is_kept, is_short = self.kept.tokens(), self.kept.is_short()
            doubt |= is_short.loose() & self.is_random
            rows = rows_where(self.is_random & is_short.mid)
            if len(rows):
                note(rows, *self._race_shortlist(weights, is_kept, self.kept, rows, numbers))

            rows = rows_where(self.is_random & ~is_short.mid)
            weights = _within(weights[rows], self.kept.first_round()[rows])
            while len(rows):
                drawn, near_tie = races.draw(weights, numbers.of_rows(rows))
                accepted = is_kept[rows, drawn[:, 0]]
                note(rows, drawn, near_tie, None if accepted.is_exact else accepted.loose())
                missed = rows_where(~accepted.mid)
                rows, numbers = rows[missed], numbers._replace(round=numbers.round + 1)
                weights = _within(weights[missed], _ahead_of(self._keys[rows], drawn[missed]))
            self._assert_kept(tokens, is_kept.mid)
        return exact(tokens).doubted(doubt if self._op.is_careful else None, self.doubt)

    def _race_shortlist(
        self, weights: Value, is_kept: Value, kept: Kept, rows: Tensor, numbers: Numbers
    ) -> tuple[Tensor, Tensor | None]:
        columns = kept.shortlist[rows]
        listed = rows[:, None], columns
        weights = _within(weights[listed], is_kept[listed])
        place, doubt = race(self._op, weights, columns, numbers.of_rows(rows))
        if self._op.is_careful:
            doubt = either([doubt, is_kept.high[rows].scatter(1, columns, False).any(1)])
        return columns.gather(1, place), doubt

    def _assert_kept(self, tokens: Tensor, is_kept: Tensor) -> None:
        at = tokens[:, None]
        has_mass = is_kept.gather(1, at) & (self._x.mid.gather(1, at) > -math.inf)
        if (self.is_random & ~has_mass[:, 0]).any():
            raise AssertionError("the reference drew a token that the filters drop")


def sample(
    op: Op, logits: Value, seed: Value, position: Value, **settings: Value
) -> tuple[Value, ...]:
    sampler = Sampler(op, logits.ranked, **settings)
    tokens = sampler.tokens(Numbers(seed.mid.long(), position.mid.long(), stream=0))
    tokens = as_index(tokens.doubted(op.loose_rows(seed, position)), op.types[0])
    drawn = tokens, exact(sampler.is_valid).doubted(sampler.doubt)
    return (*drawn, *gather_logprobs(op, logits, tokens)) if len(op.types) > 2 else drawn


def truncate(op: Op, x: Value, **filters: Value) -> Value:
    sampler = Sampler(op, x.ranked, **filters)
    if sampler.kept is None:
        return x
    stays = each(lambda is_kept: is_kept | ~sampler.is_finite[:, None], sampler.kept.tokens())

    def cut(y: Value) -> Value:
        # Normalising comes last, so the log-probabilities of a row that are NaN stay so.
        kept = each(lambda z, is_in: torch.where(is_in | (z != z), z, -math.inf), y, stays)
        return settled(kept).doubted(sampler.doubt)

    return picked(x, cut)


OPS: dict[str, Callable[..., Any]] = {"sample": sample, "truncate": truncate, "uniform": uniform}
