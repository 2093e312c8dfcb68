"""The latest tokens of the requests that use samplers. They never leave the device."""

from typing import Any

import numpy as np
import torch

from samp._engines import samplers


def of_request(request: Any, width: int) -> Any:
    """A row for `History.write`: the position of the newest token, and then the latest ones."""
    row, end = np.full(1 + width, -1, np.int64), 1 + width
    for part in request.output_ids, request.origin_input_ids:
        row[0] += len(part)
        if count := min(len(part), end - 1):
            row[end - count : end] = part[-count:]
            end -= count
    return row


class History:
    """A row for each of SGLang's request slots."""

    def __init__(self, width: int, device: Any) -> None:
        self._table = torch.empty((0, 1 + width), dtype=torch.int64, device=device)
        self._columns = torch.arange(width, device=device)

    def grow(self, slots: int) -> None:
        self._table = torch.nn.functional.pad(self._table, (0, 0, 0, slots - len(self._table)))

    def write(self, rows: dict[int, Any]) -> None:
        slots = samplers.sent(np.array([*rows], np.int64), self._table.device)
        self._table.index_copy_(0, slots, samplers.sent(np.stack([*rows.values()]), slots.device))

    def read(self, slot: Any, tokens: Any = None, counts: Any = None) -> tuple[Any, Any]:
        """Each row's position and history, after the first `counts` of its `tokens` if any."""
        position, latest = self._table[:, 0][slot], self._table[:, 1:][slot]
        if tokens is None:
            return position, latest
        longer = torch.cat([latest, tokens], 1)
        return position + counts, longer.gather(1, self._columns + counts[:, None])

    def append(self, slot: Any, tokens: Any, counts: Any = None) -> None:
        """Without `counts`, each row has one token."""
        if counts is None:
            position, latest = self.read(slot)
            position, latest = position + 1, torch.cat([latest, tokens[:, None]], 1)[:, 1:]
        else:
            position, latest = self.read(slot, tokens, counts)
        self._table.index_copy_(0, slot, torch.cat([position[:, None], latest], 1))
