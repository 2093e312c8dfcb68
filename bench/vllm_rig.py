"""vLLM's sampler and verifier beside the plugin's, on the same requests and with no model."""

import contextlib
import dataclasses
import itertools
from collections.abc import Iterator, Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from vllm.v1.worker.gpu.input_batch import InputBatch, InputBuffers, post_update
from vllm.v1.worker.gpu.sample import logprob, prompt_logprob, sampler
from vllm.v1.worker.gpu.sample.output import SamplerOutput
from vllm.v1.worker.gpu.spec_decode import rejection_sampler
from vllm.v1.worker.gpu.spec_decode.draft_logits import DraftLogitsCache
from vllm.v1.worker.gpu.spec_decode.speculator import DraftModelSpeculator
from vllm.v1.worker.gpu.states import RequestState

from samp._engines.vllm.runner import take_over


@dataclasses.dataclass
class Request:
    name: str
    slot: int
    # The prompt, and the output so far.
    tokens: list[int]


class Speculator:
    """Drafts as vLLM's do, from hidden states that are already the logits."""

    sample_draft = their_sample_draft = DraftModelSpeculator.sample_draft
    _maybe_predict_acceptance = DraftModelSpeculator._maybe_predict_acceptance
    acceptance_estimator = draft_watermarker = None
    use_fp64_gumbel = use_local_argmax_reduction = False

    def __init__(self, slots: int, drafts: int, draft_logits: Any) -> None:
        self.max_num_reqs, self.num_speculative_steps = slots, drafts
        self.draft_logits = draft_logits

    def compute_draft_logits(self, hidden_states: Any, step: int) -> Any:
        return hidden_states


class Rig:
    """Has what the plugin reads of a model runner. `options` go to vLLM's Sampler."""

    def __init__(
        self,
        device: str,
        vocab_size: int,
        slots: int,
        *,
        max_length: int = 128,
        max_logprobs: int = 20,
        drafts: int = 0,
        draft_dtype: Any = None,
        draft_temperature_scale: float | None = None,
        method: str = "standard",
        reasoning: Any = None,
        processors: Sequence[Any] = (),
        **options: Any,
    ) -> None:
        self.device = place = torch.device(device)
        self.model_config = SimpleNamespace(max_logprobs=max_logprobs, seed=0)
        tokens = slots * (drafts + 3)
        self.states = RequestState(slots, max_length, tokens, drafts, vocab_size, place)
        self._buffers = InputBuffers(slots, tokens, place)
        self._names = map(str, itertools.count())
        speculation = SimpleNamespace(
            num_speculative_tokens=drafts,
            rejection_sample_method=method,
            enable_adaptive_verification=False,
            fly_window_size=1,
            fly_entropy_threshold=1e9,
            fly_entropy_top_k=3,
            draft_temperature_scale=draft_temperature_scale,
        )
        config = SimpleNamespace(
            reasoning_config=reasoning,
            speculative_config=speculation,
            model_config=self.model_config,
            num_speculative_tokens=drafts,
        )
        self.sampler = self.their_sampler = sampler.Sampler(
            *(config, slots, vocab_size, place, self.states),
            num_speculative_tokens=drafts + 1,
            custom_logits_processors=[make(config, self.states) for make in processors],
            **options,
        )
        self.rejection_sampler = self.their_verifier = None
        self.speculator: Any = SimpleNamespace(draft_logits=None)
        if drafts:
            self.speculator = Speculator(slots, drafts, None)
            verifier = rejection_sampler.RejectionSampler(self.sampler, speculation, place)
            self.rejection_sampler = self.their_verifier = verifier
        if draft_dtype is not None:
            self.speculator.draft_logits = DraftLogitsCache(
                slots, drafts, vocab_size, dtype=draft_dtype, fill=0, device=place
            )
        take_over(self)

    def add(self, params: Any, prompt: Sequence[int], output: Sequence[int] = ()) -> Request:
        """`admit` must follow before the next step."""
        name, tokens = next(self._names), [*prompt, *output]
        self.states.add_request(name, len(prompt), tokens, 0, params.max_tokens)
        request = Request(name, self.states.req_id_to_index[name], tokens)
        self.sampler.add_request(request.slot, params)
        return request

    def admit(self) -> None:
        self.states.apply_staged_writes()
        self.sampler.apply_staged_writes()

    def remove(self, request: Request) -> None:
        self.states.remove_request(request.name)

    def batch(
        self,
        requests: Sequence[Request],
        drafts: Sequence[Sequence[int]] | None = None,
        unread: Sequence[int] | None = None,
    ) -> Any:
        """`unread` is how many tokens of each prompt are left for later chunks."""
        drafts = drafts or [()] * len(requests)
        ids: list[int] = []
        positions: list[int] = []
        indices: list[int] = []
        lengths = []
        for request, draft, left in zip(
            requests, drafts, unread or [0] * len(requests), strict=True
        ):
            end = len(request.tokens) - left
            # The first of these tokens has no row of logits, as in a prompt.
            indices += range(len(ids) + 1, len(ids) + 2 + len(draft))
            ids += [*request.tokens[end - 2 : end], *draft]
            positions += range(end - 2, end + len(draft))
            lengths.append(end + len(draft))

        def tensor(values: Any, dtype: Any = torch.int32) -> Any:
            return torch.tensor(values, dtype=dtype, device=self.device)

        slots = np.array([each.slot for each in requests])
        rows = [len(each) + 1 for each in drafts]
        bounds = np.cumsum([0, *rows], dtype=np.int32)
        return dataclasses.replace(
            InputBatch.make_dummy(len(requests), len(ids), self._buffers),
            idx_mapping=tensor(slots, torch.int64),
            idx_mapping_np=slots,
            expanded_idx_mapping=tensor(slots.repeat(rows), torch.int64),
            expanded_local_pos=tensor([place for count in rows for place in range(count)]),
            num_draft_tokens=sum(rows) - len(rows),
            seq_lens=tensor(lengths),
            seq_lens_cpu_upper_bound=torch.tensor(lengths, dtype=torch.int32),
            input_ids=tensor(ids),
            positions=tensor(positions, torch.int64),
            logits_indices=tensor(indices, torch.int64),
            cu_num_logits=tensor(bounds),
            cu_num_logits_np=bounds,
        )

    def ours(self, logits: Any, batch: Any) -> Any:
        return self._sample(self.sampler, self.rejection_sampler, logits, batch)

    def theirs(self, logits: Any, batch: Any) -> Any:
        with their_logprobs():
            return self.call_theirs(logits, batch)

    def call_theirs(self, logits: Any, batch: Any) -> Any:
        """For use inside `their_logprobs`."""
        return self._sample(self.their_sampler, self.their_verifier, logits, batch)

    def _sample(self, plain: Any, verifier: Any, logits: Any, batch: Any) -> Any:
        if batch.num_draft_tokens:
            return verifier(logits, batch, self.speculator.draft_logits)
        return plain(logits, batch)

    def append(self, requests: Sequence[Request], token: int) -> None:
        """As if a step had drawn it for each."""
        batch = self.batch(requests)
        ones = torch.ones_like(batch.seq_lens)
        tokens = torch.full_like(batch.idx_mapping, token)[:, None]
        self.commit(requests, batch, SamplerOutput(tokens, None, None, ones, ones * 0))

    def commit(self, requests: Sequence[Request], batch: Any, output: Any) -> None:
        """Appends the step's tokens, as the runner does."""
        states = self.states
        post_update(
            *(batch.idx_mapping, states.num_computed_tokens.gpu, states.last_sampled_tokens),
            self.sampler.penalties_state.output_bin_counts,
            *(output.sampled_token_ids, output.num_sampled, output.num_rejected, None),
            *(states.all_token_ids.gpu, states.total_len.gpu),
        )
        for request, tokens in zip(requests, tokens_of(output), strict=True):
            request.tokens += tokens


def tokens_of(output: Any) -> list[list[int]]:
    rows = zip(output.sampled_token_ids.tolist(), output.num_sampled.tolist(), strict=True)
    return [tokens[:count] for tokens, count in rows]


@contextlib.contextmanager
def their_logprobs() -> Iterator[None]:
    """The plugin replaces this function for the whole process."""
    modules = sampler, rejection_sampler, prompt_logprob
    before = [module.compute_topk_scores for module in modules]
    for module in modules:
        module.compute_topk_scores = logprob.compute_topk_scores
    try:
        yield
    finally:
        for module, function in zip(modules, before, strict=True):
            module.compute_topk_scores = function
