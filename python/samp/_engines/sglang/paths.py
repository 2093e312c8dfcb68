"""The drafts that lead to each row of a verification, which penalties and samplers count."""

from typing import Any

from samp._engines.sglang import programs
from samp._engines.sglang.layout import layout


def of_rows(rows: Any) -> programs.Paths:
    """For SGLang's `VerifyRows`."""
    draft = rows.draft_tokens.long().contiguous()
    each = layout(*draft.shape, draft.device)
    if rows.is_block:
        parents = each.node.view_as(draft).long() - 1
    else:
        links = rows.next_child, rows.next_sibling
        parents = programs.parents(*[link.long().contiguous() for link in links])
    found: programs.Paths = programs.paths(each.request, each.node, draft, parents)
    return found
