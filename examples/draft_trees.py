"""Speculative decoding with trees: EAGLE's draft step, and verification at any temperature."""

from typing import Any

import samp


@samp.jit
def extend_drafts(logits: Any, path_scores: Any, vocabulary: Any, *, k: int) -> Any:
    """EAGLE's draft step. A row has the drafter's logits for each of a request's leaves in turn.

    Gives the k likeliest paths that are one token longer: their log-probabilities, the leaves that
    they extend, and their last tokens. `vocabulary` has the target's id for each of the drafter's.
    """
    leaves = path_scores.shape[-1]
    tops = [samp.topk(samp.log_softmax(each), k) for each in logits.chunk(leaves, -1)]
    scores = samp.cat([top.values + path_scores[:, i, None] for i, top in enumerate(tops)], -1)
    best = scores.topk(k)
    tokens = samp.cat([top.indices for top in tops], -1).gather(-1, best.indices)
    return best.values, best.indices // k, vocabulary[tokens]


@samp.jit
def verify_tree(
    # A row for each node of every request.
    logits: Any,
    request: Any,
    depth: Any,
    # A row for each request. `node_rows` has the row of the logits for each of its nodes.
    node_rows: Any,
    draft: Any,
    first_child: Any,
    next_sibling: Any,
    seed: Any,
    position: Any,
    temperature: Any,
    top_p: Any,
    *,
    max_draft: int,
) -> Any:
    """Draws the target's token at every node, and follows the drafts that equal those draws.

    Every token is a draw from the target, so the result is exact however the tree was drafted.
    """
    drawn = samp.sample(
        logits,
        seed[request],
        position[request] + depth,
        temperature=temperature[request],
        top_p=top_p[request],
    ).tokens
    target = samp.cat([drawn[rows, None] for rows in node_rows.unbind(-1)], -1)
    return samp.reject_tree_greedy(draft, target, first_child, next_sibling, max_draft=max_draft)
