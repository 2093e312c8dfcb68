"""Puts samp in the place of the parts of a model runner that it can do, and out again if it fails.

vLLM may be any version, so nothing of it is imported before its fingerprints are compared.
"""

import contextlib
import functools
from collections.abc import Callable, Container, Iterator
from pathlib import Path
from typing import Any

import torch

from samp import _engines
from samp._check.rows import FEW
from samp._engines import fingerprints, samplers
from samp._engines.vllm import known
from samp._engines.vllm.calls import DRAFTING, SAMPLING, SCORING, VERIFICATION
from samp._engines.vllm.drafter import Drafter
from samp._engines.vllm.examples import Example
from samp._engines.vllm.watched import PARTS
from samp._native import __version__

# For each part that is left to vLLM, why.
Causes = dict[str, str]

_SLOWEST_FIRST = VERIFICATION, SAMPLING, SCORING


def take_over(runner: Any) -> None:
    sampler = getattr(runner, "sampler", None)
    processors = [type(each).__name__ for each in getattr(sampler, "logits_processors", ())]
    if sampler is not None and "UserSamplers" not in processors and samplers.configured():
        cause = f"vLLM's {type(sampler).__name__} takes no logits processors"
        raise RuntimeError(f"{samplers.VARIABLE} cannot be served: {cause}")
    _Takeover(runner).start()


class _Takeover:
    def __init__(self, runner: Any) -> None:
        self._runner = runner
        # samp's object for each part that it has, and what puts vLLM's back.
        self._ours: dict[str, Any] = {}
        self._undo: dict[str, list[Callable[[], None]]] = {}
        self._warm_for: set[tuple[Any, ...]] = set()

    def start(self) -> None:
        causes: Causes = {}
        with _noting_errors(causes, SAMPLING):
            self._replace_parts(causes)
        self._leave(_agreed(causes))

    def _replace_parts(self, causes: Causes) -> None:
        runner, changed = self._runner, _changes(fingerprints.source_folder("vllm"))
        if cause := _engines.why_not_device(runner.device) or changed.get(SAMPLING):
            causes[SAMPLING] = cause
            return
        # Pooling models and the early stages of a pipeline sample nothing.
        if runner.sampler is None:
            return
        parts = {SAMPLING: self._replace_sampler, SCORING: self._replace_scorer}
        if getattr(runner, "rejection_sampler", None) is not None:
            parts[VERIFICATION] = self._replace_verifier
        # Other speculators have no logits, or leave them in shards.
        speculator = getattr(runner, "speculator", None)
        is_sharded = getattr(speculator, "use_local_argmax_reduction", False)
        if hasattr(speculator, "sample_draft") and not is_sharded:
            parts[DRAFTING] = self._replace_drafter
        for part, replace in parts.items():
            with _noting_errors(causes, part):
                if cause := changed.get(part) or replace():
                    causes[part] = cause
            if SAMPLING in causes:
                return

    # Each of these gives a cause if it cannot.

    def _replace_sampler(self) -> str | None:
        from samp._engines.vllm.sampler import FusedSampler, why_not

        runner = self._runner
        verifier = getattr(runner, "rejection_sampler", None)
        drafts = getattr(getattr(runner, "speculator", None), "draft_logits", None)
        if cause := why_not(runner.sampler, verifier, has_random_drafts=drafts is not None):
            return cause
        ours = FusedSampler(runner.sampler, runner.model_config.max_logprobs, self._warm_up)
        self._ours[SAMPLING] = ours
        self._replace(SAMPLING, runner, "sampler", ours)
        return None

    def _replace_scorer(self) -> str | None:
        from vllm.v1.worker.gpu.sample import prompt_logprob, sampler

        from samp._engines.vllm.scorer import Scorer

        ours = self._ours[SAMPLING]
        if ours.server.is_batch_invariant and not ours.forms.lists_all:
            return f"the server uses VLLM_BATCH_INVARIANT and allows over {ours.forms.tops[-1]:,}"
        prompt_rows = min(prompt_logprob.CHUNK_SIZE, ours.req_states.max_num_batched_tokens)
        self._ours[SCORING] = Scorer(
            ours.forms, max(prompt_rows, ours.most_rows), ours.settings.tables.chosen_ids
        )
        self._score_in(prompt_logprob)
        self._score_in(sampler)
        return None

    def _replace_verifier(self) -> str | None:
        from vllm.v1.worker.gpu.spec_decode import rejection_sampler

        from samp._engines.vllm.verifier import FusedVerifier, why_not

        runner = self._runner
        self._score_in(rejection_sampler)
        if cause := why_not(runner.rejection_sampler):
            return cause
        drafts = runner.speculator.draft_logits
        ours = FusedVerifier(runner.rejection_sampler, self._ours[SAMPLING], drafts)
        self._ours[VERIFICATION] = ours
        self._replace(VERIFICATION, runner, "rejection_sampler", ours)
        return None

    def _replace_drafter(self) -> str | None:
        speculator = self._runner.speculator
        owner = speculator.sample_draft.__qualname__.rpartition(".")[0]
        if owner != "DraftModelSpeculator":
            return f"{type(speculator).__name__} has a sample_draft of its own"
        self._ours[DRAFTING] = ours = Drafter(speculator, self._warm_up_drafter)
        self._replace(DRAFTING, speculator, "sample_draft", ours)
        return None

    def _score_in(self, module: Any) -> None:
        if SCORING in self._ours:
            self._replace(SCORING, module, "compute_topk_scores", self._ours[SCORING])

    def _replace(self, part: str, owner: Any, name: str, ours: Any) -> None:
        undo = functools.partial(setattr, owner, name, getattr(owner, name))
        self._undo.setdefault(part, []).append(undo)
        setattr(owner, name, ours)

    def _leave(self, causes: Causes) -> None:
        """All other parts go along with sampling, and need no warning of their own."""
        if (
            VERIFICATION in causes
            and SAMPLING in self._ours
            and self._ours[SAMPLING].server.is_batch_invariant
        ):
            # Steps with and without drafts must draw alike.
            causes = {SAMPLING: causes[VERIFICATION], **causes}
        for part in list(self._ours if SAMPLING in causes else causes):
            self._ours.pop(part, None)
            for undo in self._undo.pop(part, ()):
                undo()
        for part in [SAMPLING] if SAMPLING in causes else causes:
            _engines.leave("vLLM", part, causes[part])

    def _warm_up(self, logits: Any) -> Container[str]:
        """Loads and checks the kernels for such logits, and gives the parts that samp still has.

        Only logits tell their type and layout. vLLM samples from some before it serves.
        """
        layout = logits.dtype, logits.shape[1], logits.stride(0) % 8 == 0
        if layout not in self._warm_for and self._ours:
            causes: Causes = {}
            with _noting_errors(causes, SAMPLING):
                causes = self._failures(logits)
            # Ranks that sample different requests need not agree, and do not all come here.
            is_sharded = getattr(self._runner, "batch_sharder", None) is not None
            self._leave(causes if is_sharded else _agreed(causes))
            if self._ours and not self._warm_for:
                _engines.logger.info("Sampling with samp %s", __version__)
            self._warm_for.add(layout)
        return self._ours

    def _warm_up_drafter(self, call: functools.partial[Any], most_rows: int) -> bool:
        """Every rank drafts for all requests, even where they share out the sampling."""
        causes: Causes = {}
        with _noting_errors(causes, DRAFTING):
            causes = _engines.warm_up({DRAFTING: call}, {DRAFTING: most_rows})
        self._leave(_agreed(causes))
        return DRAFTING in self._ours

    def _failures(self, logits: Any) -> Causes:
        sampler = self._ours[SAMPLING]
        tables, server = sampler.settings.tables, sampler.server
        example = Example(logits, tables, server.max_drafts, FEW, seed=0, chain=server.chain)
        ours = {part: self._ours[part] for part in _SLOWEST_FIRST if part in self._ours}
        by_part = {part: dict(each.example_calls(example)) for part, each in ours.items()}
        calls = {name: call for each in by_part.values() for name, call in each.items()}
        parts = {name: part for part, names in by_part.items() for name in names}
        failed = _engines.warm_up(calls, {name: ours[parts[name]].most_rows for name in calls})
        return {parts[name]: cause for name, cause in reversed(failed.items())}


@functools.cache
def _changes(folder: Path) -> Causes:
    return fingerprints.changes(folder, PARTS, known)


@contextlib.contextmanager
def _noting_errors(causes: Causes, part: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        _engines.logger.debug("samp failed to take over %s", part, exc_info=True)
        causes[part] = repr(error)


def _agreed(causes: Causes) -> Causes:
    """Ranks that sample the same requests must draw the same tokens, so what one leaves, all do."""
    if not torch.distributed.is_initialized() or torch.distributed.get_world_size() == 1:
        return causes
    try:
        from vllm.distributed.parallel_state import get_pcp_group, get_tp_group

        groups = [each().cpu_group for each in (get_tp_group, get_pcp_group)]
    except Exception as error:
        return {SAMPLING: repr(error), **causes}
    for group in groups:
        everyones: list[Any] = [None] * group.size()
        torch.distributed.all_gather_object(everyones, causes, group)
        for theirs in everyones:
            causes = {part: f"on another rank, {why}" for part, why in theirs.items()} | causes
    return causes
