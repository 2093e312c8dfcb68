"""The verification of EAGLE's and NGRAM's draft trees. blocks.py shares its launches."""

from collections.abc import Callable
from typing import Any, NamedTuple

from sglang.srt.layers.dp_attention import is_dp_attention_enabled
from sglang.srt.runtime_context import get_parallel, get_spec

from samp import _engines
from samp._engines.sglang import paths, programs
from samp._engines.sglang.layout import fresh_seeds, layout
from samp._engines.sglang.user_samplers import Users

# The most drafts that the reject ops take for one request.
MOST_DRAFTS = 128


class Deferred(NamedTuple):
    """The stages that pipeline.py leaves to the verifier, where only it reads their result."""

    # SGLang's `VerifyRows`.
    rows: Any
    edits: programs.Edits
    has_edits: bool
    users: Users | None
    # Applies them in place after all, in SGLang's pipeline.
    run: Callable[[], Any]


def run_stages(info: Any) -> None:
    """Before any code that does not know of deferred stages reads the logits."""
    if deferred := vars(info).pop("samp_deferred", None):
        deferred.run()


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
    return sorted(shapes)


def widths(algorithm: str | None) -> list[int]:
    """How many rows a request may have in a verification."""
    return sorted({nodes for nodes, _ in tree_shapes(algorithm)}) if algorithm else []


def accept(original: Callable[..., Any], **given: Any) -> Any:
    """Stands for `_tree_accept`: the token at each node, and each request's count and path."""
    tree, info = given["verify_input"], given["sampling_info"]
    if reason := _obstacle(tree, info.facts.all_greedy, given["vocab_shard"] is not None):
        _engines.log_fallback("SGLang", reason)
        run_stages(info)
        return original(**given)

    logits, draft = given["next_token_logits"], given["candidates"].long()
    if not info.facts.all_greedy and get_spec().speculative_use_rejection_sampling:
        results = _reject_chains(logits, draft, tree, info)
        _agree_across_ranks(*results)
        return results
    # As in decoding, so a seeded request gets the same tokens whatever was drafted.
    tokens = targets(logits, draft, info, None if info.sampling_seeds is None else tree.positions)
    if not info.facts.all_greedy:
        _agree_across_ranks(tokens)
    links = tree.retrieve_index, tree.retrieve_next_token, tree.retrieve_next_sibling
    return tokens, *programs.walk(draft, tokens.view_as(draft), *links, depth=tree.max_tree_depth)


def has_thresholds() -> bool:
    spec = get_spec()
    return {spec.speculative_accept_threshold_single, spec.speculative_accept_threshold_acc} != {1}


def _obstacle(tree: Any, is_greedy: bool, is_sharded: bool) -> str | None:
    # Its module imports the one that this hook is in.
    from sglang.srt.speculative.spec_utils import SIMULATE_ACC_LEN

    spec = get_spec()
    if SIMULATE_ACC_LEN > 0:
        return "verification with a simulated acceptance length"
    if is_sharded:
        return "verification of sharded logits"
    if tree.max_tree_depth > MOST_DRAFTS:
        return f"verification of trees deeper than {MOST_DRAFTS}"
    if is_greedy:
        return None
    if spec.speculative_use_block_verification:
        return "block verification"
    if has_thresholds():
        return "verification with acceptance thresholds"
    return None


def targets(logits: Any, draft: Any, info: Any, positions: Any = None) -> Any:
    """The target's token at each node. With `positions`, draws use the requests' own seeds."""
    logits = logits.float().contiguous()
    deferred: Any = getattr(info, "samp_deferred", None)
    drafts: Any = deferred and paths.of_rows(deferred.rows)
    edits = (*drafts, *deferred.edits) if deferred and deferred.has_edits else ()
    users = deferred and deferred.users
    if info.facts.all_greedy and not users:
        return programs.best_at_nodes(logits, *edits)

    if positions is None:
        seeds = positions = fresh_seeds(len(logits), logits.device)
    else:
        seeds, positions = info.sampling_seeds, positions.long()
    # SGLang's graphs pass no min_ps, but an empty table, which reads as zeros.
    settings = info.temperatures, info.top_ks, info.top_ps, info.min_ps
    draws = layout(*draft.shape, logits.device).request, positions, seeds, *settings
    if not users:
        return programs.draw_at_nodes(logits, *draws, *edits)
    rows, of_users = users.operands(drafts)
    operands = *of_users, *draws, *drafts, *deferred.edits
    drawn = programs.draw_at_nodes_with_samplers(rows, logits, *operands, chain=users.chain)
    if len(rows) == len(logits):
        return drawn
    # The usual kernels are faster for the other rows than one that might run a sampler.
    if info.facts.all_greedy:
        return programs.best_at_nodes(logits, *edits).index_copy_(0, rows, drawn)
    return programs.draw_at_nodes(logits, *draws, *edits).index_copy_(0, rows, drawn)


def _reject_chains(logits: Any, draft: Any, tree: Any, info: Any) -> tuple[Any, Any, Any]:
    (requests, nodes), cols = draft.shape, logits.shape[1]
    expected = requests, nodes - 1, cols
    if tree.draft_probs is None or tree.draft_probs.shape != expected:
        raise ValueError(f"rejection sampling needs the drafter's probabilities as {expected}")
    if info.sampling_seeds is None:
        seeds = positions = fresh_seeds(requests, logits.device)
    else:
        seeds, positions = info.sampling_seeds, tree.positions[::nodes].long()
    tokens, counts, path = reject(logits, draft, tree.draft_probs, info, positions, seeds)
    return tokens.view(-1), counts, path


def reject(logits: Any, draft: Any, draft_probs: Any, info: Any, positions: Any, seeds: Any) -> Any:
    """Each request's new tokens, their count and their rows."""
    deferred, edits = getattr(info, "samp_deferred", None), ()
    if deferred and deferred.users:
        # One program takes all rows, and those without a sampler should not pay for it.
        run_stages(info)
    elif deferred:
        edits = *paths.of_rows(deferred.rows), *deferred.edits
    rows = layout(*draft.shape, logits.device)
    return programs.reject(
        logits.float().contiguous(),
        *rows[:3],
        draft.reshape(-1),
        draft_probs.float().flatten(0, 1),
        rows.ends,
        positions,
        seeds,
        *(info.temperatures, info.top_ks, info.top_ps, info.min_ps),
        *edits,
        nodes=draft.shape[1],
    )


def _agree_across_ranks(*results: Any) -> None:
    """SGLang does not rely on the ranks' logits or generators being equal here."""
    parallel = get_parallel()
    group = parallel.attn_tp_group if is_dp_attention_enabled() else parallel.tp_group
    if group.world_size > 1:
        for each in results:
            group.broadcast(each, src=0)
