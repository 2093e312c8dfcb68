"""Users' own samplers, as a stage of SGLang's pipeline that follows the biases.

Their history is kept as SGLang keeps its penalties: written when a request is admitted, and then
extended on the device by each step. So the host never waits for a step's tokens.
"""

import functools
import weakref
from collections.abc import Callable
from http import HTTPStatus
from typing import Any

import msgspec
import numpy as np
import torch
from sglang.srt.managers.req_types import FINISH_ABORT
from sglang.srt.sampling.sampling_batch_info import SamplingFacts

from samp._engines import samplers
from samp._engines.sglang import history, paths, programs

_FIRST_SLOTS = 64


class _Facts(SamplingFacts, frozen=True):  # type: ignore[misc, call-arg]
    """They go wherever a launch's info goes, and turn off SGLang's shortcuts around the logits."""

    users: Any = None

    @property
    def edits_logits(self) -> bool:
        return True


def users_in(info: Any) -> "Users | None":
    return getattr(info.facts, "users", None)


def remove_from(info: Any) -> None:
    if users_in(info):
        info.facts = msgspec.structs.replace(info.facts, users=None)


def verify(original: Callable[..., Any], parameters: Any, *given: Any, **named: Any) -> Any:
    """Stands for `SamplingParams.verify`, whose ValueError fails one request as it arrives."""
    result = original(parameters, *given, **named)
    if chain := samplers.configured():
        _read(chain, parameters)
    return result


def _read(chain: samplers.Chain, parameters: Any) -> list[Any]:
    asked = chain.read(parameters.custom_params)
    if any(asked) and (parameters.beam_width or 1) > 1:
        raise ValueError("beam search cannot use a sampler")
    return asked if any(asked) else []


def admit(original: Callable[..., Any], pool: Any, requests: list[Any]) -> None:
    """Stands for that of `SamplingParamsPool`, which precedes each chunk of a prefill."""
    original(pool, requests)
    if chain := samplers.configured():
        for each in requests:
            try:
                each.samp_asked = _read(chain, each.sampling_params)
            except ValueError as error:
                # It came by a way that does not verify it.
                each.request_finish(FINISH_ABORT(str(error), HTTPStatus.BAD_REQUEST))
            if getattr(each, "samp_asked", None):
                each.samp_history = history.of_request(each, chain.history)


def set_launch_state(
    original: Callable[..., Any], info: Any, requests: list[Any], *given: Any, **named: Any
) -> None:
    """Stands for that of `SamplingBatchInfo`."""
    original(info, requests, *given, **named)
    rows = [row for row, each in enumerate(requests) if getattr(each, "samp_asked", None)]
    if rows and (chain := samplers.configured()):
        tables = _tables(chain, info.vocab_size, info.temperatures.device)
        users = Users(tables, [requests[row] for row in rows], rows)
        info.facts = _Facts(**msgspec.structs.asdict(info.facts), users=users)


def stage(original: Callable[..., Any], logits: Any, info: Any, **named: Any) -> Any:
    """Stands for `_adjust_before_watermark`, where the samplers cannot join another launch."""
    result = original(logits, info, **named)
    if users := users_in(info):
        drafts = named.get("rows")
        rows, operands = users.operands(None if drafts is None else paths.of_rows(drafts))
        is_mixed = len(rows) < len(logits)
        x = (logits[rows] if is_mixed else logits).float().contiguous()
        x = programs.apply_samplers(x, *operands, chain=users.chain).to(logits.dtype)
        logits.index_copy_(0, rows, x)
    return result


def commit_drafts(original: Callable[..., Any], step: Any, *given: Any, **named: Any) -> Any:
    """Stands for `VerifyStep.commit`."""
    accepted = original(step, *given, **named)
    if users := users_in(step.batch.sampling_info):
        users.commit(accepted.accept_tokens(), accepted.accept_lens)
    return accepted


class Users:
    """The requests of one launch that use samplers."""

    def __init__(self, tables: "_Tables", requests: list[Any], rows: list[int]) -> None:
        self.chain, self._tables, self._requests = tables.chain, tables, requests
        self._slots = [each.kv.req_pool_idx for each in requests]
        self._row, self._slot = samplers.sent(
            np.array([rows, self._slots], np.int64), tables.device
        )

    def operands(self, drafts: programs.Paths | None) -> tuple[Any, programs.Samplers]:
        """Their rows of the logits, and what the samplers get for those."""
        tensors = self._tables.of(self._requests, self._slots)
        rows, slot, following = self._row, self._slot, []
        if drafts is not None:
            nodes = drafts.tokens.shape[1]
            rows = (rows[:, None] * nodes + torch.arange(nodes, device=rows.device)).flatten()
            slot, following = slot.repeat_interleave(nodes), [each[rows] for each in drafts]
        position, latest = self._tables.history.read(slot, *following)
        latest = latest if self.chain.history else None
        return rows, programs.Samplers(slot, position, latest, *tensors)

    def commit(self, tokens: Any, counts: Any = None) -> None:
        """The batch's new tokens: one for each request, or the first `counts` of each row."""
        ours = [each[self._row] for each in (tokens, counts) if each is not None]
        self._tables.history.append(self._slot, *ours)


class _Tables:
    """Written only as a step needs them, and so on the stream that reads them."""

    def __init__(self, chain: samplers.Chain, cols: int, device: Any) -> None:
        self.chain, self.device, self._cols, self._size = chain, device, cols, 0

    @functools.cached_property
    def history(self) -> history.History:
        return history.History(self.chain.history, self.device)

    def _resize(self, slots: int) -> None:
        self._table, self._size = samplers.Table(self.chain, slots, self._cols, self.device), slots
        self._owners: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()
        self.history.grow(slots)

    def of(self, requests: list[Any], slots: list[int]) -> tuple[Any, Any]:
        if max(slots) >= self._size:
            self._resize(max(_FIRST_SLOTS, 2 * max(slots)))
        admitted = {}
        for request, slot in zip(requests, slots, strict=True):
            if self._owners.get(slot) is not request:
                self._owners[slot] = request
                seed = request.sampling_params.sampling_seed
                seed = request.filler_seed if seed is None else seed
                self._table.write(slot, request.samp_asked, seed)
            if request.samp_history is not None:
                admitted[slot], request.samp_history = request.samp_history, None
        self._table.upload()
        if admitted:
            self.history.write(admitted)
        return self._table.tensors


_tables = functools.cache(_Tables)
