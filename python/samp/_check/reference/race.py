"""Random numbers, and the races that turn them into tokens."""

from typing import NamedTuple

import torch
from torch import Tensor

from samp._check.reference.value import Op, Value, columns_of, each, either, exact, padded

_WORD = 0xFFFFFFFF
_MULTIPLIERS = (0xD2511F53, 0xCD9E8D57)
_KEY_STEPS = (0x9E3779B9, 0xBB67AE85)

# The streams of `uniform`.
_OF_ROW, _OF_COLUMNS = 3, 4

_MOST_DIRECT_COLUMNS = 2048
_SLOTS, _STREAMS, _RUN = 128, 4, 128
# Two scores in f32 may change places if their ratio is within this of 1.
_NEAR_TIE = 2e-5


class Numbers(NamedTuple):
    """The random numbers of some rows. The tensors are i64."""

    seed: Tensor
    position: Tensor
    stream: int
    round: int = 0

    def of_rows(self, rows: Tensor) -> "Numbers":
        return self._replace(seed=self.seed[rows], position=self.position[rows])

    def uniform(self, contenders: Tensor) -> Tensor:
        return _fractions(self.blocks(contenders)[0]).double()

    def blocks(self, contenders: Tensor) -> list[Tensor]:
        """Philox4x32-10. Its even words are stacked, as are its odd ones, to halve the calls."""
        seed, position = self.seed[:, None], self.position[:, None]
        constants = [_MULTIPLIERS, *([step * turn for step in _KEY_STEPS] for turn in range(10))]
        table = torch.tensor(constants, device=seed.device)[:, :, None, None]
        multipliers, keys = table[0], torch.stack([seed, seed >> 32]) + table[1:]
        even = torch.stack(torch.broadcast_tensors(contenders, position & _WORD))
        counter = torch.full_like(position, self.stream + 256 * self.round)
        odd = torch.stack([counter, position >> 32])
        # Only the low halves of `odd` and `key` mean anything.
        for key in keys.unbind():
            products = torch.stack((even * multipliers).unbind()[::-1])
            even, odd = ((products >> 32) ^ odd ^ key) & _WORD, products
        return [even[0], odd[0] & _WORD, even[1], odd[1] & _WORD]


def _fractions(words: Tensor) -> Tensor:
    return ((words.float() + 0.5) * 2.0**-32).clamp(max=1 - 2.0**-24)


def uniform(op: Op, seed: Value, position: Value) -> Value:
    cols = op.attributes.get("cols")
    numbers = Numbers(
        seed.mid.long(), position.mid.long(), _OF_ROW if cols is None else _OF_COLUMNS
    )
    blocks = numbers.blocks(torch.arange(-(-(cols or 1) // 4), device=op.device))
    words = torch.stack(blocks, 2).flatten(1)
    result = _fractions(words[:, 0] if cols is None else words[:, :cols])
    return exact(result).doubted(op.loose_rows(seed, position))


def race(
    op: Op, weights: Value, contenders: Tensor, numbers: Numbers
) -> tuple[Tensor, Tensor | None]:
    """The winner's place in each row, as a column, and the rows in which another might win."""
    times = -torch.log1p(-numbers.uniform(contenders))
    winner = (weights.mid / times).argmax(1, keepdim=True)
    if not op.is_careful:
        return winner, None
    others = (weights.high / times).scatter(1, winner, 0).amax(1)
    return winner, others * (1 + _NEAR_TIE) >= (weights.low / times).gather(1, winner)[:, 0]


def _columns_of_slots(cols: int, device: torch.device) -> Tensor:
    """A row for each slot, filled up with `cols`."""
    tiles = 2 * -(-cols // (2 * _STREAMS * _RUN))
    tile = torch.arange(-(-tiles // _SLOTS) * _SLOTS, device=device).view(-1, _SLOTS).T
    tile, stream = tile[:, :, None, None], torch.arange(_STREAMS, device=device)[:, None]
    columns = (stream * tiles + tile) * _RUN + torch.arange(_RUN, device=device)
    return torch.where(tile < tiles, columns.clamp(max=cols), cols).flatten(1)


class Races:
    """Draws a column from rows of `cols` weights."""

    def __init__(self, op: Op, cols: int) -> None:
        self._op = op
        self._slots = _columns_of_slots(cols, op.device) if cols > _MOST_DIRECT_COLUMNS else None

    def draw(self, weights: Value, numbers: Numbers) -> tuple[Tensor, Tensor | None]:
        """As `race` gives them."""
        op, slots = self._op, self._slots
        if slots is None:
            return race(op, weights, columns_of(weights.mid), numbers)
        weights = each(lambda x: padded(x, 1, 0), weights)
        masses = each(lambda x: x[:, slots].sum(2), weights)
        slot, doubt = race(op, masses, columns_of(masses.mid) + 2**31, numbers)
        columns = slots[slot[:, 0]]
        place, doubt_within = race(
            op, each(lambda x: x.gather(1, columns), weights), columns, numbers
        )
        return columns.gather(1, place), either([doubt, doubt_within])
