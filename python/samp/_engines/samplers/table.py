"""What each request gave the samplers, on the device, and the traced code that reads it."""

from collections.abc import Sequence
from typing import Any

import numpy as np

import samp
from samp._engines.samplers.chain import CHANCE, HISTORY, Asked, Chain

# A row of numbers starts with a seed, in pieces that are exact in f32. Then each sampler has a
# switch and its numbers.
_SEED_PIECES, _PIECE_BITS = 4, 16
# For the start-up check, where a number has no default.
_MADE_UP = 0.3, 0.9, 2.0


class Table:
    """`tensors` go to `apply`. They are the numbers, and a bit for each token of each set."""

    def __init__(self, chain: Chain, slots: int, cols: int, device: Any, seed: int = 0) -> None:
        """`seed` is for requests that have none, and must be the same on every rank."""
        import torch

        self._chain, self._cols = chain, cols
        self._chance = np.random.default_rng(seed % 2**64)
        width = _SEED_PIECES + sum(1 + len(each.defaults) for each in chain.samplers)
        self._numbers = np.zeros((slots, width), np.float32)
        self._new_bits: dict[int, Any] = {}
        self._is_stale = False
        words = chain.set_count * -(-cols // 32)
        self.tensors = (
            torch.zeros(self._numbers.shape, dtype=torch.float32, device=device),
            torch.zeros((slots, words), dtype=torch.int32, device=device) if words else None,
        )

    @classmethod
    def example(cls, chain: Chain, likely: Any, cols: int, device: Any) -> "Table":
        """For the start-up check. `likely` has some tokens for each slot. A few slots are off."""
        table = cls(chain, len(likely), cols, device)
        chance = table._chance
        for slot, tokens in enumerate(likely):
            asked: list[Asked | None] = []
            for place, each in enumerate(chain.samplers):
                values = [
                    chance.choice(_MADE_UP) if v is None else v for v in each.defaults.values()
                ]
                is_on = (slot + place) % 4 != 3
                asked.append(Asked(values, [[tokens[-1]]] * len(each.sets)) if is_on else None)
            table.write(slot, asked, None)
        table.upload()
        return table

    def write(self, slot: int, asked: Sequence[Asked | None], seed: int | None) -> bool:
        """Takes what `Chain.read` gave, for every new request. True if it uses a sampler."""
        self._is_stale = True
        if not any(asked):
            self._numbers[slot] = 0
            return False
        seed = int(self._chance.integers(2**63)) if seed is None else seed
        row: list[float] = [(seed >> _PIECE_BITS * i) % 2**_PIECE_BITS for i in range(_SEED_PIECES)]
        sets: list[list[int]] = []
        for sampler, each in zip(self._chain.samplers, asked, strict=True):
            row += [1, *each.numbers] if each else [0] * (1 + len(sampler.defaults))
            sets += each.sets if each else [[]] * len(sampler.sets)
        self._numbers[slot] = row
        if sets:
            is_in = np.zeros((len(sets), -(-self._cols // 32) * 32), bool)
            for flags, tokens in zip(is_in, sets, strict=True):
                flags[[each for each in tokens if each < self._cols]] = True
            self._new_bits[slot] = np.packbits(is_in, bitorder="little").view(np.int32)
        return True

    def upload(self) -> None:
        """After `write` and before the next step. It does not wait for the GPU."""
        numbers, bits = self.tensors
        if self._is_stale:
            numbers.copy_(sent(self._numbers, numbers.device))
        if bits is not None and self._new_bits:
            slots, rows = zip(*self._new_bits.items(), strict=True)
            places = sent(np.array(slots, np.int64), bits.device)
            bits.index_copy_(0, places, sent(np.stack(rows), bits.device))
        self._is_stale, self._new_bits = False, {}


def sent(values: Any, device: Any) -> Any:
    """A NumPy array on a device, with no wait. PyTorch keeps the pinned copy until it is read."""
    import torch

    on_host = torch.from_numpy(values)
    return on_host.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else on_host


class TokenSet:
    """What a sampler gets for a set of tokens, which is another one in each row."""

    def __init__(self, words: Any, cols: int) -> None:
        self._words, self._cols = words, cols

    def __getitem__(self, ids: Any) -> Any:
        """A bool for each of [rows, n] ids, or with `[:]` for each token."""
        if isinstance(ids, slice):
            return samp.unpack_bits(self._words, self._cols)[:, ids]
        count = int(self._words.shape[1])
        word = self._words.gather(1, (ids >> 5).clamp(0, count - 1).long())
        return (((word >> (ids & 31)) & 1) != 0) & (ids >= 0) & (ids < 32 * count)


def apply(
    chain: Chain, x: Any, tensors: Sequence[Any], slot: Any, position: Any, history: Any
) -> Any:
    """The f32 logits after the samplers that each row's request asked for. Slot -1 has none.

    `position` picks the random numbers. `history` is i64 [rows, chain.history], or None if that is
    0. This runs both in a trace and on PyTorch's tensors.
    """
    numbers, bits = tensors
    row, cols = samp.take_rows(numbers, slot), int(x.shape[1])
    switch = _SEED_PIECES
    sets = [] if bits is None else [*samp.take_rows(bits, slot).chunk(chain.set_count, 1)]
    for place, sampler in enumerate(chain.samplers):
        first = switch + 1
        arguments = {
            k: row[:, first + v.start : first + v.stop] for k, v in sampler.columns.items()
        }
        for name in sampler.sets:
            arguments[name] = TokenSet(sets.pop(0), cols)
        if HISTORY in sampler.given:
            arguments[HISTORY] = history.clone()
        if CHANCE in sampler.given:
            seed = sum(row[:, i].long() << _PIECE_BITS * i for i in range(_SEED_PIECES))
            arguments[CHANCE] = samp.uniform(seed, position, cols=place + 1)[:, place:]
        y = sampler.function(x.clone(), **arguments)
        if getattr(y, "ndim", 0) != 2 or int(y.shape[1]) != cols:
            raise TypeError(f"the sampler {sampler.name} must return logits of [rows, {cols}]")
        x = y.float().where(row[:, switch:first] != 0, x)
        switch = first + len(sampler.defaults)
    return x


def latest(tokens: Any, slot: Any, position: Any, back: Any) -> Any:
    """The tokens that are `back` places before each row's `position`, or -1 before the first.

    `tokens` has all of each slot's. `back` is [n] or [rows, n]. This is only for a trace, where a
    column outside the row gives -1. A sampler has many copies of it, so it must stay short.
    """
    return tokens[slot].gather(1, position[:, None] - back).long()
