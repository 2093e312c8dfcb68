"""Decides which parts samp takes over, and loads and checks their kernels."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from sglang.srt import runtime_context
from sglang.srt.layers import dp_attention
from sglang.srt.layers import sampler as engine

from samp import _engines
from samp._check.rows import FEW
from samp._engines import fingerprints, samplers
from samp._engines.sglang import calls, drafts, known, parts, verifier, watched
from samp._engines.sglang.parts import (
    BLOCKS,
    DRAFTING,
    EDITS,
    LOGPROBS,
    SAMPLERS,
    SAMPLING,
    VERIFICATION,
)

# They share a worker that drafts.
EAGLES = ("EAGLE", "EAGLE3", "STANDALONE")
# These draft no trees, and have verifiers of their own.
_BLOCK_DRAFTERS = ("DFLASH", "DSPARK", "DFLY")
# By a call's name, its fault or None. A drafter makes a sampler too, and needs no second check.
_checked: dict[str, str | None] = {}


def take_parts(has_stock_sampler: bool, obstacle: str | None) -> None:
    """Every rank calls this at once. An `obstacle` is a cause to leave everything."""
    wanted = [SAMPLING] * has_stock_sampler + _verification()
    wanted += [LOGPROBS] * bool(wanted) + [EDITS] * has_stock_sampler
    wanted += [DRAFTING] * _drafts_trees() + [SAMPLERS] * bool(samplers.configured())
    try:
        causes = dict.fromkeys(wanted, obstacle) if obstacle else _causes(wanted)
    except Exception as error:
        # The other ranks are waiting.
        causes = dict.fromkeys(wanted, f"the start-up failed with {error!r}")
    causes = _of_all_ranks(causes)
    if SAMPLERS in causes:
        parts.refuse_samplers(causes[SAMPLERS])
    if SAMPLING in causes:
        wanted.remove(EDITS)
        causes.pop(EDITS, None)
    for cause in dict.fromkeys(causes.values()):
        *first, last = [part for part in causes if causes[part] == cause]
        _engines.leave("SGLang", f"{', '.join(first)} and {last}" if first else last, cause)
    parts.taken.update(wanted)
    parts.taken.difference_update(causes)


def _verification() -> list[str]:
    algorithm = runtime_context.get_spec().speculative_algorithm
    if algorithm not in _BLOCK_DRAFTERS:
        return [VERIFICATION] if algorithm else []
    if algorithm == "DSPARK":
        _engines.log_fallback("SGLang", f"the verification of {algorithm}'s drafts")
        return []
    return [BLOCKS]


def _drafts_trees() -> bool:
    """A chain's drafter takes an argmax, in one kernel of its own."""
    spec = runtime_context.get_spec()
    return spec.speculative_algorithm in EAGLES and (spec.speculative_eagle_topk or 1) > 1


def warm_drafter_up(original: Callable[..., Any], worker: Any) -> Any:
    """Stands for the drafter's `init_cuda_graphs`, by when it knows its own vocabulary."""
    cols, k = worker.draft_probs_vocab_size, worker.topk
    batch = calls.Batch(cols, FEW, runtime_context.get_device().device)
    if faults := _of_all_ranks(_engines.warm_up(calls.drafting(batch, k))):
        parts.taken.remove(DRAFTING)
        _engines.leave("SGLang", DRAFTING, *faults.values())
    else:
        drafts.ready.add((cols, k))
    return original(worker)


def _causes(wanted: list[str]) -> dict[str, str]:
    """Why this rank cannot take some of the parts."""
    device = runtime_context.get_device().device
    if cause := _engines.why_not_device(device):
        return dict.fromkeys(wanted, cause)
    causes = {part: _changes()[part] for part in wanted if part in _changes()}
    is_diffusion = runtime_context.get_exec().dllm.dllm_algorithm is not None
    if SAMPLERS in wanted and (
        is_diffusion or runtime_context.get_spec().speculative_algorithm == "UNO"
    ):
        causes[SAMPLERS] = "UNO and diffusion models take no logit processors"
    return causes | _faults([part for part in wanted if part not in causes], device)


@functools.cache
def _changes() -> dict[str, str]:
    return fingerprints.changes(fingerprints.source_folder("sglang"), watched.PARTS, known)


def _faults(wanted: list[str], device: Any) -> dict[str, str]:
    batch = calls.Batch(runtime_context.process_model_config().vocab_size, FEW, device)
    by_part = {part: _calls_of(part, batch) for part in wanted}
    fresh = {name: call for each in by_part.values() for name, call in each.items()}
    if fresh := {name: call for name, call in fresh.items() if name not in _checked}:
        _checked.update(dict.fromkeys(fresh) | _engines.warm_up(fresh))
    firsts = {part: next(filter(None, map(_checked.get, by_part[part])), None) for part in wanted}
    return {part: fault for part, fault in firsts.items() if fault}


def _calls_of(part: str, batch: calls.Batch) -> calls.Calls:
    if part == SAMPLING:
        return calls.sampling(batch, unscaled=engine.SGLANG_RETURN_ORIGINAL_LOGPROB)
    if part == EDITS:
        return calls.edits(batch)
    if part == LOGPROBS:
        return calls.logprobs(batch)
    if part == DRAFTING:
        # `warm_drafter_up` has them.
        return {}
    spec = runtime_context.get_spec()
    widths = verifier.widths(spec.speculative_algorithm)
    if part == SAMPLERS and (chain := samplers.configured()):
        at_nodes = calls.user_samplers_at_nodes(batch, chain) if widths else {}
        return calls.user_samplers(batch, chain) | at_nodes | calls.paths(batch, widths)
    # Only its worker knows whether DFLASH has a selector.
    rejects = spec.speculative_use_rejection_sampling or spec.speculative_algorithm == "DFLASH"
    chains = [nodes for nodes in widths if rejects and nodes <= verifier.MOST_DRAFTS]
    found = calls.rejection(batch, chains) | calls.paths(batch, widths) | calls.best_at_nodes(batch)
    if part == BLOCKS or not rejects:
        found |= calls.draws_at_nodes(batch)
    if part == VERIFICATION:
        shapes = verifier.tree_shapes(spec.speculative_algorithm)
        found |= calls.walks(batch, [each for each in shapes if each[1] <= verifier.MOST_DRAFTS])
    return found


def _of_all_ranks(causes: dict[str, str]) -> dict[str, str]:
    """Ranks that sample the same rows must get the same tokens, so they leave the same parts."""
    parallel = runtime_context.get_parallel()
    groups = [parallel.tp_group]
    if dp_attention.is_dp_attention_enabled():
        groups = [parallel.attn_tp_group]
        groups += [parallel.attn_cp_group] if parallel.attn_cp_size > 1 else []
    for group in groups:
        if group.world_size > 1:
            found: list[Any] = [None] * group.world_size
            torch.distributed.all_gather_object(found, causes, group=group.cpu_group)
            causes = {part: cause for each in reversed(found) for part, cause in each.items()}
    return causes
