"""Made-up requests whose tokens show whether a kernel is right. Nothing here imports vLLM."""

import itertools
import math
from typing import Any, NamedTuple

import numpy as np
import torch

from samp._check.rows import hard_rows
from samp._engines import samplers
from samp._engines.vllm.programs import SETTINGS, Drafts, Requests, Rows, Staged, Tables, views_of

# What each request asks for, beside its filters. The first rows are the most telling, so they keep
# all their tokens.
_KINDS = (
    (),
    ("penalties",),
    ("biases", "stop ids", "chosen ids"),
    ("penalties", "many biases"),
    ("stop ids", "long enough", "chosen ids", "in its prompt"),
    ("penalties", "stop ids"),
    ("allowed ids", "penalties", "biases"),
    ("allowed ids", "stop ids", "only stop ids"),
)
# How many of a row's best tokens the settings name.
_BEST = 6
_PROMPT = 40


class Verifiable(NamedTuple):
    """A batch with drafts. Each request has its logits in all its rows."""

    logits: Any
    requests: Requests
    rows: Rows
    row_number: Any
    # A token for each row, which is often the next draft.
    drawn: Any
    # For each request, tokens and then -1.
    verified: Any
    # For each row, p / q of the next draft, or -1.
    ratios: Any


def empty_tables(logits: Any) -> Tables:
    """With vLLM's types and widths, for where there is no vLLM."""
    cols = logits.shape[1]
    widths = SETTINGS.itemsize // 4, cols, -(-cols // 32), 1024, 1024, 1024, 128, 256, 2048
    words, *others = (logits.new_zeros((1, each), dtype=torch.int32) for each in widths)
    tables = Tables(*views_of(words), *others)
    bad_ids, bad_offsets = (words.new_zeros(1, each) for each in (1024, 129))
    return tables._replace(biases=tables.biases.float(), bad_ids=bad_ids, bad_offsets=bad_offsets)


class Example:
    """At least `count` requests, in tables of their own.

    `logits` and `like` give only types, widths and strides, so that the same kernels serve both.
    """

    def __init__(
        self,
        logits: Any,
        like: Tables,
        max_drafts: int,
        count: int,
        seed: int,
        chain: samplers.Chain | None = None,
    ) -> None:
        count, cols = max(count, len(_KINDS)), logits.shape[1]
        self._stride = max(logits.stride(0), cols)
        self._device, self._max_drafts = logits.device, max_drafts
        self._chance = chance = np.random.default_rng(seed)
        hard = hard_rows(count, cols, logits.dtype, logits.device, seed)
        self.logits, self.edited = self._strided(hard.logits), hard.logits.float()
        best = self.edited.nan_to_num(-math.inf).topk(min(cols, _BEST)).indices.cpu().numpy()
        self._best = best[:, np.arange(_BEST) % best.shape[1]]
        self._slots = chance.permutation(count)
        self._positions = _PROMPT + chance.integers(1000, size=count)

        settings = np.zeros(count, SETTINGS)
        settings["seed"] = chance.integers(-(2**63), 2**63, count)
        settings["repetition"], settings["prefill_length"] = 1, _PROMPT
        for name in "temperature", "top_k", "top_p", "min_p":
            settings[name][self._slots] = getattr(hard, name).cpu().numpy()
        # What lies past a list's length is left from earlier requests.
        ids = {
            name: chance.integers(cols, size=(count, getattr(like, name).shape[1]))
            for name in ("allowed_ids", "bias_ids", "stop_ids", "chosen_ids")
        }
        kinds = [*range(len(_KINDS)), *chance.integers(len(_KINDS), size=count - len(_KINDS))]
        for row, (slot, kind) in enumerate(zip(self._slots, kinds, strict=True)):
            self._ask(_KINDS[kind], row, settings[slot], {k: v[slot] for k, v in ids.items()})

        biases = chance.uniform(-3, 3, (count, like.biases.shape[1]))
        self.tables = Tables(
            *views_of(self._tensor(settings.view(np.int32).reshape(count, -1))),
            *self._history(like),
            biases=self._tensor(biases, torch.float32),
            **{name: self._tensor(each) for name, each in ids.items()},
        )
        by_slot = self._best[np.argsort(self._slots)]
        self.tables = self.tables._replace(**self._texts(like, by_slot))
        if chain is not None:
            numbers, sets = samplers.Table.example(chain, by_slot, cols, self._device).tensors
            self.tables = self.tables._replace(sampler_numbers=numbers, token_sets=sets)
        self.chosen_counts = self._tensor(settings["chosen_count"].copy())
        each_row = np.arange(count)
        self.tokens = self._tensor(self._best[each_row, each_row % _BEST], torch.int64)
        self.picked = self._tensor(np.delete(each_row, count - 2), torch.int64)
        # A step is told only how many drafts come before each row.
        self.rows = self._rows(each_row, each_row % (max_drafts + 1))

    def with_drafts(self) -> Verifiable:
        """Has about as many rows as there are requests in all, or a few more."""
        most = self._max_drafts
        cycle = np.minimum([3, 1, 2, 0, 1, 1, 2, 0, most], most) + 1
        count = max(len(_KINDS), round(len(self._slots) / cycle.mean()))
        lengths = np.resize(cycle, count)
        bounds = np.cumsum([0, *lengths])
        request = np.arange(count).repeat(lengths)
        place = np.arange(len(request)) - bounds[request]
        is_foreseen = self._chance.random(len(request)) < 0.7
        drawn = np.where(is_foreseen, self._draft(request, place + 1), self._best[request, -1])
        places = np.arange(most + 1)
        is_kept = places < self._chance.integers(1, lengths + 1)[:, None]
        verified = np.where(is_kept, self._best[:count, places % _BEST], -1)
        has_draft = place + 1 < lengths[request]
        ratios = np.where(has_draft, np.resize([0.7, 1.5, 0.3, 0.9, 0], len(request)), -1)

        def wide(values: Any) -> Any:
            return self._tensor(values, torch.int64)

        return Verifiable(
            self._strided(self.logits[wide(request)]),
            Requests(wide(np.arange(count)), wide(self._slots[:count]), self._tensor(bounds)),
            self._rows(request, place),
            wide(np.arange(len(request))),
            wide(drawn[:, None]),
            wide(verified),
            self._tensor(ratios, torch.float32),
        )

    def drafter(self, like: Drafts) -> Drafts:
        """Logits that are flatter than the model's, or sharper, so that some drafts fail."""
        count, width = len(self._slots), like.logits.shape[1]
        by_slot = np.argsort(self._slots)
        request, mapping = by_slot, None
        if like.cache_rows is not None:
            # Another rank has the drafts of the fifth request.
            request = np.arange(count)
            mapping = self._tensor(np.where(by_slot == 4, -1, by_slot), like.cache_rows.dtype)
        logits = like.logits.new_zeros(count, self._max_drafts, width)
        shared = min(width, self.logits.shape[1])
        rows = self.edited[self._tensor(request, torch.int64), :shared]
        factors = itertools.cycle([0.5, 1.5, 0.9])
        for place, factor in zip(range(self._max_drafts), factors, strict=False):
            logits[:, place, :shared] = rows * factor
        return Drafts(logits.flatten(0, 1), mapping)

    def _ask(self, kind: tuple[str, ...], row: int, settings: Any, ids: dict[str, Any]) -> None:
        best, position = self._best[row], self._positions[row]
        if "penalties" in kind:
            settings["repetition"], settings["frequency"], settings["presence"] = 1.1, 0.2, 0.4
        if "biases" in kind or "many biases" in kind:
            ids["bias_ids"][:3] = best[1:4]
            settings["bias_count"] = len(ids["bias_ids"]) if "many biases" in kind else 40
        if "allowed ids" in kind:
            ids["allowed_ids"][:2] = best[1:3]
            settings["allowed_count"] = 2 if "only stop ids" in kind else 300
        if "stop ids" in kind:
            ids["stop_ids"][:3] = best[:3]
            settings["stop_count"] = 3 if "only stop ids" in kind else 1
            settings["min_length"] = position + (1 if "long enough" in kind else 2)
            settings["staged"] = (
                Staged.MAY_STOP_EARLY if "only stop ids" in kind else Staged.MAY_FORCE
            )
        if "chosen ids" in kind:
            ids["chosen_ids"][0] = best[2]
            settings["chosen_count"] = 30
        if "in its prompt" in kind:
            settings["prefill_length"] = position + 3

    def _history(self, like: Tables) -> tuple[Any, Any]:
        """Every slot has one, so that a request with no penalties must ignore it."""
        count, cols = len(self._slots), like.output_counts.shape[1]
        best = self._best[np.argsort(self._slots)] % cols
        output = np.hstack([best[:, [0, 0, 2]], self._chance.integers(cols, size=(count, 100))])
        places = self._tensor(output, torch.int64)
        counts = like.output_counts.new_zeros(count, cols)
        counts.scatter_add_(1, places, torch.ones_like(places, dtype=counts.dtype))
        prompt = np.hstack([best[:, [1, 2]], self._chance.integers(cols, size=(count, _PROMPT))])
        bits = np.zeros((count, like.prompt_bits.shape[1]), np.uint32)
        where = np.arange(count)[:, None], prompt // 32
        np.bitwise_or.at(bits, where, (1 << prompt % 32).astype(np.uint32))
        return counts, self._tensor(bits.view(np.int32))

    def _texts(self, like: Tables, best: Any) -> dict[str, Any]:
        """Texts and bad words of each slot's best tokens, so that they often meet, and budgets."""
        # Its own, so that a seed's other tables are the same with any of these.
        chance, count = np.random.default_rng(self._positions), len(best)

        def tokens(like: Any, shares: list[int]) -> Any:
            return np.take_along_axis(best, chance.choice(shares, (count, like.shape[1])), 1)

        most_words, width = like.bad_offsets.shape[1] - 1, like.bad_ids.shape[1]
        lengths = chance.integers(1, 4, (count, most_words))
        offsets = np.pad(lengths.cumsum(1), ((0, 0), (1, 0)))
        words = np.minimum(np.resize([3, 0, 1, 100], count), (offsets[:, 1:] <= width).sum(1))
        budgets = np.resize([0, 1, 2**30, 0, 9], count)
        tables = {
            "all_tokens": tokens(like.all_tokens, [0, 0, 0, 0, 1, 1, 2, _BEST - 1]),
            "limits": np.stack([words, np.full(count, _PROMPT), budgets], 1),
            "bad_ids": tokens(like.bad_ids, [0, 0, 1, 2]),
            "bad_offsets": offsets,
        }
        if like.forced_marker is not None:
            tables["last_start"] = np.full(count, 20)
            tables["last_end"] = np.resize([-1, 5, 30], count)
            # The second slot has a spent budget, and these are its tokens.
            for name, first in ("start_marker", 1), ("end_marker", 2), ("forced_marker", 0):
                tables[name] = best[1:2, (first + np.arange(getattr(like, name).shape[1])) % _BEST]
        return {name: self._tensor(each) for name, each in tables.items()}

    def _draft(self, request: Any, place: Any) -> Any:
        """Mostly the best token."""
        return self._best[request, np.maximum((request + place) % 5 - 2, 0)]

    def _rows(self, request: Any, place: Any) -> Rows:
        """The step's first token has no row of logits, as in a prompt."""
        return Rows(
            self._tensor(self._slots[request], torch.int64),
            self._tensor(place),
            self._tensor(1 + np.arange(len(request)), torch.int64),
            self._tensor(np.append(0, self._positions[request] + place), torch.int64),
            self._tensor(np.append(0, self._draft(request, place))),
        )

    def _strided(self, logits: Any) -> Any:
        return logits.new_zeros(len(logits), self._stride)[:, : logits.shape[1]].copy_(logits)

    def _tensor(self, values: Any, dtype: Any = torch.int32) -> Any:
        return torch.tensor(np.ascontiguousarray(values), dtype=dtype, device=self._device)
