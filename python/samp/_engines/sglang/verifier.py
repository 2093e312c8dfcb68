"""The verification of EAGLE's and NGRAM's draft trees, and of DFLASH's blocks."""

from collections.abc import Callable
from typing import Any

from sglang.srt.layers.dp_attention import is_dp_attention_enabled
from sglang.srt.runtime_context import get_parallel, get_spec

from samp import _engines
from samp._engines.sglang import programs
from samp._engines.sglang.layout import fresh_seeds, layout

# The most drafts that the reject ops take for one request.
_MOST_DRAFTS = 128
# The last two are only hints.
_OF_BLOCKS = (
    "candidates",
    "next_token_logits",
    "sampling_info",
    "max_top_k",
    "uniform_top_k_value",
)


def tree_shapes(algorithm: str) -> list[tuple[int, int]]:
    """The nodes and the depth, root included, of each kind of tree that the server may draft."""
    spec = get_spec()
    nodes = spec.speculative_num_draft_tokens
    if nodes is None:
        return []
    shapes = {(nodes, nodes if algorithm == "NGRAM" else (spec.speculative_num_steps or 0) + 1)}
    if spec.speculative_adaptive:
        from sglang.srt.speculative.adaptive_spec_params import resolve_candidate_steps_from_config

        steps = resolve_candidate_steps_from_config(spec.speculative_adaptive_config)
        shapes |= {(each + 1, each + 1) for each in steps}
    return sorted(each for each in shapes if each[1] <= _MOST_DRAFTS)


def accept(original: Callable[..., Any], **given: Any) -> Any:
    """Stands for `_tree_accept`: the token at each node, and each request's count and path."""
    tree, info = given["verify_input"], given["sampling_info"]
    if reason := _obstacle(tree, info.facts.all_greedy, given["vocab_shard"] is not None):
        _engines.log_fallback("SGLang", reason)
        return original(**given)

    logits, draft = given["next_token_logits"].float().contiguous(), given["candidates"].long()
    if info.facts.all_greedy:
        tokens = programs.best_at_nodes(logits)
    elif get_spec().speculative_use_rejection_sampling:
        results = _reject(logits, draft, tree, info)
        _agree_across_ranks(*results)
        return results
    else:
        tokens = _draw(logits, draft, tree, info)
        _agree_across_ranks(tokens)
    links = tree.retrieve_index, tree.retrieve_next_token, tree.retrieve_next_sibling
    return tokens, *programs.walk(draft, tokens.view_as(draft), *links, depth=tree.max_tree_depth)


def accept_block(original: Callable[..., Any], **given: Any) -> Any:
    """Stands for DFLASH's random verification: how many drafts pass, and the token after them."""
    from sglang.kernels.ops.speculative.dflash import compute_dflash_correct_drafts_and_bonus

    has_more = any(each is not None for name, each in given.items() if name not in _OF_BLOCKS)
    if has_more or _has_thresholds():
        _engines.log_fallback("SGLang", "verification with acceptance thresholds")
        return original(**given)
    logits, draft = given["next_token_logits"].float().contiguous(), given["candidates"]
    info, seeds = given["sampling_info"], fresh_seeds(len(logits), logits.device)
    settings = info.temperatures, info.top_ks, info.top_ps, info.min_ps
    request = layout(*draft.shape, logits.device).request
    tokens = programs.draw_at_nodes(logits, request, seeds, seeds, *settings)
    target = tokens.view_as(draft).long()
    return compute_dflash_correct_drafts_and_bonus(candidates=draft, target_predict=target)


def _has_thresholds() -> bool:
    spec = get_spec()
    return (spec.speculative_accept_threshold_single, spec.speculative_accept_threshold_acc) != (
        1,
        1,
    )


def _obstacle(tree: Any, is_greedy: bool, is_sharded: bool) -> str | None:
    # Its module imports the one that this hook is in.
    from sglang.srt.speculative.spec_utils import SIMULATE_ACC_LEN

    spec = get_spec()
    if SIMULATE_ACC_LEN > 0:
        return "verification with a simulated acceptance length"
    if is_sharded:
        return "verification of sharded logits"
    if tree.max_tree_depth > _MOST_DRAFTS:
        return f"verification of trees deeper than {_MOST_DRAFTS}"
    if is_greedy:
        return None
    if spec.speculative_use_block_verification:
        return "block verification"
    if _has_thresholds():
        return "verification with acceptance thresholds"
    return None


def _draw(logits: Any, draft: Any, tree: Any, info: Any) -> Any:
    if info.sampling_seeds is None:
        seeds = positions = fresh_seeds(logits.shape[0], logits.device)
    else:
        # As in decoding, so a seeded request gets the same tokens whatever was drafted.
        seeds, positions = info.sampling_seeds, tree.positions.long()
    # SGLang's graphs pass no min_ps, but an empty table, which reads as zeros.
    settings = info.temperatures, info.top_ks, info.top_ps, info.min_ps
    request = layout(*draft.shape, logits.device).request
    return programs.draw_at_nodes(logits, request, positions, seeds, *settings)


def _reject(logits: Any, draft: Any, tree: Any, info: Any) -> tuple[Any, Any, Any]:
    (requests, nodes), cols = draft.shape, logits.shape[1]
    expected = requests, nodes - 1, cols
    if tree.draft_probs is None or tree.draft_probs.shape != expected:
        raise ValueError(f"rejection sampling needs the drafter's probabilities as {expected}")
    if info.sampling_seeds is None:
        seeds = positions = fresh_seeds(requests, logits.device)
    else:
        seeds, positions = info.sampling_seeds, tree.positions[::nodes].long()
    rows = layout(requests, nodes, logits.device)
    tokens, counts, path = programs.reject(
        logits,
        *rows[:3],
        draft.reshape(-1),
        tree.draft_probs.float().reshape(-1, cols),
        rows.ends,
        positions,
        seeds,
        *(info.temperatures, info.top_ks, info.top_ps, info.min_ps),
        nodes=nodes,
    )
    return tokens.view(-1), counts, path


def _agree_across_ranks(*results: Any) -> None:
    """SGLang does not rely on the ranks' logits or generators being equal here."""
    parallel = get_parallel()
    group = parallel.attn_tp_group if is_dp_attention_enabled() else parallel.tp_group
    if group.world_size > 1:
        for each in results:
            group.broadcast(each, src=0)
