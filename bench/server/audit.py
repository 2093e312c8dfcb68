"""Watches a vLLM worker's sampler and verifier, and judges every token that they give."""

import collections
import contextlib
from collections.abc import Callable
from typing import Any
from unittest import mock

import torch
from vllm.v1.worker.gpu.sample.logits_processor.interface import LogitsContext
from vllm.v1.worker.gpu.sample.sampler import Sampler
from vllm.v1.worker.gpu.spec_decode.rejection_sampler import RejectionSampler

import samp
from server import judge
from server.edits import Edits

LARGE_BATCH = 100
# A row of Qwen3 takes 5 MB to judge.
_ROWS_AT_ONCE = 128
_MOST_EXAMPLES = 8
_COUNTS = "draws", "by_samp", "in_large_batches", "wrong", "scored", "wrong_scores"


class Audit:
    def __init__(self, runner: Any) -> None:
        self._sampler = runner.sampler
        self._counts = collections.Counter(dict.fromkeys((*_COUNTS, "drafts", "accepted"), 0))
        self._batch_sizes: set[int] = set()
        self._quantiles = [torch.zeros(0, dtype=torch.float64)]
        self._examples: list[dict[str, Any]] = []
        self._vllm_drew = False
        self._edits, self._decided = Edits(runner.sampler), collections.Counter[str]()
        self._kernels_before = _kernels()
        self._patches = contextlib.ExitStack()
        for each in runner.sampler, runner.rejection_sampler:
            if each is not None:
                self._wrap(type(each), "__call__", self._step)
        self._wrap(Sampler, "add_request", self._add_request)
        # Whatever the plugin is made of, a token that it leaves to vLLM comes from one of these.
        self._wrap(Sampler, "sample", self._vllm_draws)
        self._wrap(RejectionSampler, "_verify", self._vllm_draws)

    def close(self) -> None:
        self._patches.close()

    def tally(self) -> dict[str, Any]:
        sizes = self._batch_sizes
        return {
            **self._counts,
            "rows": [min(sizes, default=0), max(sizes, default=0)],
            "skew": round(judge.skew(torch.cat(self._quantiles)), 2),
            "kernels_loaded": _kernels() - self._kernels_before,
            "decided": dict(self._decided),
            "examples": self._examples,
        }

    def _wrap(self, owner: type, name: str, around: Callable[..., Any]) -> None:
        inner = getattr(owner, name)

        def method(*arguments: Any, **keywords: Any) -> Any:
            return around(inner, *arguments, **keywords)

        self._patches.enter_context(mock.patch.object(owner, name, method))

    def _add_request(self, add: Any, sampler: Any, slot: int, params: Any) -> None:
        self._edits.add_request(slot, params)
        add(sampler, slot, params)

    def _vllm_draws(self, draw: Any, *arguments: Any, **keywords: Any) -> Any:
        self._vllm_drew = True
        return draw(*arguments, **keywords)

    def _step(self, call: Any, owner: Any, logits: Any, batch: Any, *rest: Any) -> Any:
        self._vllm_drew = False
        before = logits.clone()
        output = call(owner, logits, batch, *rest)
        self._judge_step(before, batch, output)
        return output

    def _judge_step(self, logits: Any, batch: Any, output: Any) -> None:
        """A request has a row for each draft and one more. Its first `num_sampled` gave a token."""
        rows, place = len(logits), batch.expanded_local_pos.long()
        request = (place == 0).cumsum(0) - 1
        emitted = output.num_sampled[request]
        tokens = output.sampled_token_ids[request, place]
        inputs = batch.input_ids[batch.logits_indices]
        # The next row's logits hold only if this row's token is the draft that they followed.
        breaks_chain = (place + 1 < emitted) & (tokens != inputs.roll(-1))
        edited, changed = self._edits(logits, _context(batch, inputs))
        live = (place < emitted).nonzero()[:, 0]
        if not len(live):
            return

        self._batch_sizes.add(rows)
        self._counts.update(
            draws=len(live),
            by_samp=0 if self._vllm_drew else len(live),
            in_large_batches=len(live) if rows >= LARGE_BATCH else 0,
        )
        self._decided.update({name: int(each[live].sum()) for name, each in changed.items()})
        if batch.num_draft_tokens:
            drafts, accepted = torch.stack([emitted, emitted - place])[:, place > 0].gt(0).sum(1)
            self._counts.update(drafts=int(drafts), accepted=int(accepted))

        slots, states = batch.expanded_idx_mapping, self._sampler.sampling_states
        filters = [getattr(states, name).gpu[slots] for name in judge.Filters._fields]
        scores, is_scored = self._scores(output.logprobs_tensors, batch, request)
        for part in live.split(_ROWS_AT_ONCE):
            raw, drawn = logits[part], tokens[part]
            settings = judge.Filters(*(each[part] for each in filters))
            wrong, quantiles = judge.judge_tokens(raw, edited[part], drawn, settings)
            wrong |= breaks_chain[part]
            scored = wrong_scores = torch.zeros_like(wrong)
            if scores is not None:
                scored, given = is_scored[part], judge.Scores(*(each[part] for each in scores))
                wrong_scores = scored & judge.judge_scores(raw, drawn, given)
            found = torch.stack([quantiles, wrong, scored, wrong_scores]).cpu()
            self._quantiles.append(found[0])
            self._counts.update(dict(zip(_COUNTS[3:], map(int, found[1:].sum(1)), strict=True)))
            room = _MOST_EXAMPLES - len(self._examples)
            for at in (found[1] + found[3]).nonzero()[:room, 0].tolist():
                facts = {name: each[at].item() for name, each in settings._asdict().items()}
                facts |= {"rows": rows, "row": int(part[at]), "place": int(place[part[at]])}
                facts |= {"token": int(drawn[at]), "wrong": "token" if wrong[at] else "scores"}
                self._examples.append(facts)

    def _scores(self, given: Any, batch: Any, request: Any) -> tuple[judge.Scores | None, Any]:
        """The raw log-probabilities, if the step has any, and which rows asked for them."""
        sampler, slots = self._sampler, batch.expanded_idx_mapping
        if given is None or sampler.logprobs_mode != "raw_logprobs":
            return None, None
        best = request.new_tensor(sampler.sampling_states.num_logprobs[batch.idx_mapping_np])
        lists = sampler.logprob_token_ids_state
        chosen = lists.num_token_ids.gpu[slots]
        count = torch.where(chosen > 0, chosen, best[request])
        found = given.logprob_token_ids, given.logprobs, given.selected_token_ranks
        return judge.Scores(*found, count, chosen > 0, lists.token_ids.gpu[slots]), count >= 0


def _context(batch: Any, inputs: Any) -> Any:
    return LogitsContext(
        expanded_idx_mapping=batch.expanded_idx_mapping,
        idx_mapping=batch.idx_mapping,
        idx_mapping_np=batch.idx_mapping_np,
        expanded_local_pos=batch.expanded_local_pos,
        input_ids=inputs,
        pos=batch.positions[batch.logits_indices],
        seq_lens_upper_bound_np=batch.seq_lens_cpu_upper_bound.numpy(),
    )


def _kernels() -> int:
    counts = samp.statistics()
    return int(counts.misses + counts.disk_hits)
