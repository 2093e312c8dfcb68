"""SGLang's own sampling pipeline and requests, without a model. Importing it needs SGLang."""

import contextlib
import functools
import json
import os
import tempfile
from array import array
from collections.abc import Iterator
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import torch
from server import models
from sglang.srt.distributed import parallel_state
from sglang.srt.layers import sampler
from sglang.srt.layers.logits_processor import LogitsProcessorOutput
from sglang.srt.managers.req import Req
from sglang.srt.model_executor.forward_batch_info import ForwardMode
from sglang.srt.plugins.hook_registry import HookRegistry
from sglang.srt.runtime_context import SpawnRanks, get_exec, get_spec, publish
from sglang.srt.sampling.sampling_batch_info import SamplingBatchInfo
from sglang.srt.sampling.sampling_params import SamplingParams
from sglang.srt.sampling.sampling_params_pool import SamplingParamsPool
from sglang.srt.sampling.sampling_pipeline import SamplingPipeline
from sglang.srt.server_args import ServerArgs
from sglang.srt.speculative import spec_utils
from sglang.srt.utils.common import fast_topk

import samp.sglang
from samp._engines.sglang import drafts, parts


class Rig:
    """A process can have only one."""

    def __init__(self, device: str, vocab_size: int) -> None:
        self._device, self._vocab_size = device, vocab_size
        self._folder = tempfile.TemporaryDirectory()
        model = Path(models.options_for("2-layer", Path(self._folder.name))["model"])
        config = json.loads((model / "config.json").read_text())
        config |= {"vocab_size": vocab_size, "eos_token_id": 0}
        (model / "config.json").write_text(json.dumps(config))
        # Or else a fallback would time SGLang against itself.
        os.environ["SAMP_SGLANG"] = "strict"
        samp.sglang.register()
        HookRegistry.apply_hooks()
        arguments = ServerArgs(
            model_path=str(model), device=device, attention_backend="torch_native"
        )
        arguments.resolve_once()
        publish(arguments, role="scheduler", ranks=SpawnRanks(world_rank=0, dp_rank=None, gpu_id=0))
        parallel_state.init_distributed_environment(1, 0, f"file://{model}/ranks", 0, "gloo")
        parallel_state.initialize_model_parallel()
        self.backend: str = get_exec().kernel.sampling_backend
        self.theirs = SamplingPipeline(sampler=sampler.Sampler(), watermark=None)

    @functools.cached_property
    def ours(self) -> Any:
        """This runs the plugin's warm-up."""
        return SamplingPipeline(sampler=sampler.create_sampler(), watermark=None)

    @contextlib.contextmanager
    def without_samp(self) -> Iterator[None]:
        taken = set(parts.taken)
        parts.taken.clear()
        try:
            yield
        finally:
            parts.taken.update(taken)

    @contextlib.contextmanager
    def drafting(self, k: int) -> Iterator[None]:
        """The plugin's drafting alone, which compiles at its first call."""
        parts.taken.add(parts.DRAFTING)
        drafts.ready.add((self._vocab_size, k))
        with get_spec().override(speculative_eagle_topk=k):
            yield

    def batches(
        self, params: dict[str, Any], prompt: int, histories: list[list[int]], picks: list[Any]
    ) -> list[Any]:
        """Of new requests, whose numbers are in `picks`. A history is a prompt and an output."""
        settings = dict(params)
        k = settings.pop("logprobs", 0)
        requests = []
        for slot, history in enumerate(histories, 1):
            sampling = SamplingParams(**settings)
            sampling.normalize(None)
            request = Req(
                *("", "", array("q", history[:prompt]), sampling),
                return_logprob=k > 0,
                top_logprobs_num=k,
                vocab_size=self._vocab_size,
            )
            request.output_ids.extend(history[prompt:])
            request.kv.req_pool_idx = slot
            requests.append(request)
        pool = SamplingParamsPool(len(histories) + 1, self._vocab_size, self._device)
        pool.admit(requests)
        # It would write them at the first step, which may be under capture.
        pool.penalty_state_pool.live_tables()
        return [self._batch(pool, [requests[each] for each in pick]) for pick in picks]

    def _batch(self, pool: Any, requests: list[Any]) -> Any:
        """The fields of a ForwardBatch that sampling reads. The scheduler makes them ahead."""
        slots = torch.tensor([each.kv.req_pool_idx for each in requests])
        info = SamplingBatchInfo(vocab_size=self._vocab_size, device=self._device)
        rows = pool.gather(slots.to(self._device), slots)
        info.set_launch_state(requests, rows, num_prefill_rows=0)
        lengths = [len(each.origin_input_ids) + len(each.output_ids) for each in requests]
        return SimpleNamespace(
            sampling_info=info,
            return_logprob=requests[0].return_logprob,
            top_logprobs_nums=[each.logprob.top_logprobs_num for each in requests],
            token_ids_logprobs=[None] * len(requests),
            forward_mode=ForwardMode.DECODE,
            positions=torch.tensor(lengths, device=self._device),
        )


def sample(pipeline: Any, logits: Any, batch: Any) -> tuple[Any, Any]:
    """It overwrites the f32 logits. The second result has the top log-probabilities."""
    info = batch.sampling_info
    if info.penalties is not None:
        info.penalties = info.penalties.for_another_launch()
    output = LogitsProcessorOutput(next_token_logits=logits)
    tokens = pipeline.sample(output, batch, observer=None, graph_token_ids=None)
    return tokens, output.next_token_top_logprobs_val


def draft(logits: Any, k: int) -> Any:
    """As EAGLE's worker does."""
    return fast_topk(spec_utils.renorm_draft_probs(logits, None, False), k, dim=-1)
