"""Users' own samplers. To SGLang they are a custom logit processor of the requests that ask.

It then shows them the tokens that are still under way, and each node's drafts, and it takes none
of its shortcuts around the logits.
"""

import functools
import weakref
from collections.abc import Callable, Sequence
from http import HTTPStatus
from typing import Any

import msgspec
import numpy as np
from sglang.srt.managers.req_types import FINISH_ABORT
from sglang.srt.sampling.sampling_batch_info import ProcessorRows
from sglang.srt.sampling.sampling_params import UNCOMMITTED_OUTPUT_IDS_KEY

from samp._engines import samplers
from samp._engines.sglang import programs

# In place of a request's processor. The scheduler resolves pending tokens only for those with one.
_MARK = "samp"
_FIRST_SLOTS = 64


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


def set_launch_state(
    original: Callable[..., Any], info: Any, requests: list[Any], *given: Any, **named: Any
) -> None:
    """Stands for that of `SamplingBatchInfo`."""
    chain = samplers.configured()
    rows = [row for row, each in enumerate(requests) if chain and _asked_by(each, chain)]
    users = [requests[row] for row in rows]
    marked = [each for each in users if each.custom_logit_processor in (None, _MARK)]
    for each in marked:
        each.custom_logit_processor = None
    original(info, requests, *given, **named)
    for each in marked:
        each.custom_logit_processor = _MARK
    if chain and users:
        on_device = samplers.sent(np.array(rows, np.int64), info.temperatures.device)
        ours = ProcessorRows(Processor(chain, users), rows, on_device)
        info.custom_logit_processors = [ours, *(info.custom_logit_processors or ())]
        info.custom_params = [each.sampling_params.custom_params for each in requests]
        info.facts = msgspec.structs.replace(info.facts, custom_logit_processor=True)


def _asked_by(request: Any, chain: samplers.Chain) -> Any:
    if not hasattr(request, "samp_asked"):
        request.samp_asked = []
        try:
            request.samp_asked = _read(chain, request.sampling_params)
        except ValueError as error:
            # It came by a way that does not verify it.
            request.request_finish(FINISH_ABORT(str(error), HTTPStatus.BAD_REQUEST))
    return request.samp_asked


class Processor:
    """For one launch."""

    supports_uncommitted_output_ids = True

    def __init__(self, chain: samplers.Chain, requests: list[Any]) -> None:
        self.chain, self._requests = chain, requests
        self._slots = [each.kv.req_pool_idx for each in requests]

    def __call__(self, logits: Any, parameters: list[dict[str, Any]]) -> Any:
        pending = [each.get(UNCOMMITTED_OUTPUT_IDS_KEY, ()) for each in parameters]
        x = logits.float().contiguous()
        return programs.apply_samplers(x, *self.operands(x, pending), chain=self.chain)

    def operands(self, logits: Any, pending: Sequence[Sequence[int]]) -> programs.Samplers:
        """Each request has equally many rows. `pending` has what follows its output in each."""
        tables = _tables(self.chain, logits.shape[1], logits.device)
        tensors = tables.of(self._requests, self._slots)
        width, each_has = self.chain.history, len(pending) // len(self._requests)
        numbers = np.empty((2, len(pending)), np.int64)
        history = np.full((len(pending), width), -1, np.int64)
        for row, latest in enumerate(pending):
            request = self._requests[row // each_has]
            parts = latest, request.output_ids, request.origin_input_ids
            numbers[:, row] = self._slots[row // each_has], sum(map(len, parts)) - 1
            end = width
            for part in parts:
                if count := min(len(part), end):
                    history[row, end - count : end] = part[-count:]
                    end -= count
        slot, position = samplers.sent(numbers, logits.device)
        on_device = samplers.sent(history, logits.device) if width else None
        return programs.Samplers(slot, position, on_device, *tensors)


class _Tables:
    """Written only as a step needs them, and so on the stream that reads them."""

    def __init__(self, chain: samplers.Chain, cols: int, device: Any) -> None:
        self._make = functools.partial(samplers.Table, chain, cols=cols, device=device)
        self._resize(_FIRST_SLOTS)

    def _resize(self, slots: int) -> None:
        self._table, self._size = self._make(slots), slots
        self._owners: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()

    def of(self, requests: list[Any], slots: list[int]) -> tuple[Any, Any]:
        if max(slots) >= self._size:
            self._resize(2 * max(slots))
        for request, slot in zip(requests, slots, strict=True):
            if self._owners.get(slot) is not request:
                self._owners[slot] = request
                seed = request.sampling_params.sampling_seed
                seed = request.filler_seed if seed is None else seed
                self._table.write(slot, request.samp_asked, seed)
        self._table.upload()
        return self._table.tensors


_tables = functools.cache(_Tables)
