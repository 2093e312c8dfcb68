"""The verification of DFLASH's and DFLY's blocks. Their workers commit the tokens."""

from collections.abc import Callable
from typing import Any

import torch

from samp import _engines
from samp._engines.sglang import verifier
from samp._engines.sglang.layout import fresh_seeds

# The last two are only hints.
_OF_DRAWS = (
    "candidates",
    "next_token_logits",
    "sampling_info",
    "max_top_k",
    "uniform_top_k_value",
)


def accept_dflash(original: Callable[..., Any], worker: Any, **given: Any) -> Any:
    """Stands for `DFlashWorkerV2._accept_block`, which takes the best tokens if they are known."""
    is_sharded = given["next_token_logits"] is None
    if is_sharded:
        _engines.log_fallback("SGLang", "verification of sharded logits")
    elif worker._selector_sample is not None:
        if _is_simulated():
            verifier.run_stages(given["sampling_info"])
    elif (best := _best_tokens(given)) is not None:
        given["target_predict"] = best
    return original(worker, **given)


def accept_dfly(original: Callable[..., Any], worker: Any, **given: Any) -> Any:
    """Stands for `DFlyWorkerV2._accept`."""
    from sglang.srt.speculative.dfly_worker_v2 import SpecTpSyncSite

    if (best := _best_tokens(given)) is None:
        return original(worker, **given)
    worker._tp_sync.sync(SpecTpSyncSite.DFLY_ACCEPT_GREEDY, best)
    return *_follow(given["candidates"], best), best


def _best_tokens(given: dict[str, Any]) -> Any:
    """None if the worker is to go on, to `accept_draws` or else in its own code."""
    from sglang.srt.speculative.dflash_utils import is_dflash_sampling_verify_available

    info, draft = given["sampling_info"], given["candidates"]
    if _is_simulated() or not (info.facts.all_greedy or is_dflash_sampling_verify_available()):
        verifier.run_stages(info)
    elif info.facts.all_greedy:
        return verifier.targets(given["next_token_logits"], draft, info).view_as(draft).long()
    return None


def accept_draws(original: Callable[..., Any], **given: Any) -> Any:
    """Stands for the random verification: how many drafts pass, and the token after them."""
    info, draft = given["sampling_info"], given["candidates"]
    has_more = any(each is not None for name, each in given.items() if name not in _OF_DRAWS)
    if has_more or verifier.has_thresholds():
        _engines.log_fallback("SGLang", "verification with acceptance thresholds")
        verifier.run_stages(info)
        return original(**given)
    tokens = verifier.targets(given["next_token_logits"], draft, info)
    return _follow(draft, tokens.view_as(draft).long())


def accept_selected(original: Callable[..., Any], **given: Any) -> Any:
    """Stands for `accept_sampling`, which gets a selector's probabilities."""
    from sglang.kernels.ops.speculative.dspark.dspark_accept import CapCorrectLen

    info, draft = given["sampling_info"], given["candidates"].long()
    is_long = draft.shape[1] > verifier.MOST_DRAFTS
    if is_long or given["block_verification"]:
        long_blocks = f"verification of blocks longer than {verifier.MOST_DRAFTS}"
        _engines.log_fallback("SGLang", long_blocks if is_long else "block verification")
        verifier.run_stages(info)
        return original(**given)
    seeds = fresh_seeds(len(draft), draft.device)
    logits, probabilities = given["target_logits"], given["draft_probs"]
    tokens, counts, _ = verifier.reject(logits, draft, probabilities, info, seeds, seeds)
    passed, lengths = counts - 1, given["cutoff_verify_lens"]
    if lengths is None:
        cut = torch.zeros_like(passed)
    else:
        passed, cut = CapCorrectLen.execute(correct_len=passed, verify_lens=lengths)
    return passed, tokens.gather(1, passed.long()[:, None])[:, 0].long(), cut


def _follow(draft: Any, target: Any) -> Any:
    from sglang.kernels.ops.speculative.dflash import compute_dflash_correct_drafts_and_bonus

    return compute_dflash_correct_drafts_and_bonus(candidates=draft, target_predict=target)


def _is_simulated() -> bool:
    """The simulation reads the logits."""
    from sglang.srt.speculative.spec_utils import SIMULATE_ACC_LEN

    return bool(SIMULATE_ACC_LEN > 0)
