"""The library's ops on values with groups. Each group is a row to them, as in a call on a batch."""

import math
from collections.abc import Callable
from typing import Any

from samp._trace.elementwise import as_type, where
from samp._trace.errors import unsupported, wrong
from samp._trace.shapes import cat, shaped
from samp._trace.traced import Traced

# Takes an op's operands by name, and gives its results for plain rows.
OnRows = Callable[[dict[str, Any]], list[Traced]]

# These have a list for each row. Other operands have one number.
_LISTS = ("x", "logits", "ids", "values", "words", "bitmask")
# Where the op is written out for each group.
_MOST_GROUPS = 64


def _entropy(x: Traced) -> list[Traced]:
    logp = x.float().log_softmax(-1)
    return [(logp.exp() * where(logp == -math.inf, 0, -logp)).sum(-1).abs()]


def _gather(x: Traced, ids: Traced) -> list[Traced]:
    return [x.gather(-1, ids) if ids.ndim == 3 else x.gather(-1, ids[..., None])[..., 0]]


def _count_ge(x: Traced, y: Traced) -> list[Traced]:
    return [(x >= (y if y.ndim == 3 else y[..., None])).sum(-1)]


def _topk(x: Traced, *, k: int, largest: bool = True) -> list[Traced]:
    return list(x.topk(k, -1, largest))


def _gather_logprobs(logits: Traced, tokens: Traced, *, k: int, normalize: bool = True) -> Any:
    own = tokens.long()[..., None]
    ids = cat([own, logits.topk(k).indices], -1) if k else own
    logprobs = logits.float().log_softmax(-1) if normalize else logits.float()
    return [ids, logprobs.gather(-1, ids), (logits >= logits.gather(-1, own)).sum(-1)]


# For any number of groups. Each takes the operands that the op requires, and its attributes.
_FORMULAS: dict[tuple[str, ...], Callable[..., list[Traced]]] = {
    ("argmax", "x"): lambda x: [x.argmax(-1)],
    ("logsumexp", "x"): lambda x: [x.float().logsumexp(-1)],
    ("log_softmax", "x"): lambda x: [x.float().log_softmax(-1)],
    ("entropy", "x"): _entropy,
    ("gather", "x", "ids"): _gather,
    ("count_ge", "x", "y"): _count_ge,
    ("topk", "x"): _topk,
    ("gather_logprobs", "logits", "tokens"): _gather_logprobs,
}


def apply(op: str, given: dict[str, Any], attributes: dict[str, Any], on_rows: OnRows) -> Any:
    """Some operand has groups."""
    if op == "take_rows" and given["slot"].ndim < 3:
        table = given["table"]
        return [table.like(on_rows(given | {"table": Traced(table.value)})[0].value)]
    if "offsets" in given or "first_child" in given or op == "take_rows":
        unsupported(f"{op} takes no groups here; use .flatten(1), or call it outside the function")
    groups = next(v.groups for v in given.values() if isinstance(v, Traced) and v.ndim == 3)
    for name, each in given.items():
        _check(op, name, each, groups)
    # The op itself checks types and attributes, and says what its results are.
    first = on_rows({name: _of_group(each, 0) for name, each in given.items()})
    formula = _FORMULAS.get((op, *given))
    are_tensors = all(isinstance(each, Traced) and each.ndim > 1 for each in given.values())
    known = {name: attributes[name] for name in attributes.keys() & {"k", "largest", "normalize"}}
    if (
        formula
        and are_tensors
        and not any(attributes[v] for v in attributes.keys() - {*known, "sorted"})
    ):
        results = formula(*given.values(), **known)
        return [as_type(v, like.value.dtype) for v, like in zip(results, first, strict=True)]
    if groups > _MOST_GROUPS:
        unsupported(
            f"{op} is repeated for each group, and so takes at most {_MOST_GROUPS}, got {groups}; "
            "make the groups a dimension of the batch outside the function"
        )
    rest = [on_rows({n: _of_group(v, i) for n, v in given.items()}) for i in range(1, groups)]
    return [
        cat([shaped(each.value, (1, *each.inner)) for each in parts], 1)
        for parts in zip(first, *rest, strict=True)
    ]


def _check(op: str, name: str, x: Any, groups: int) -> None:
    if not isinstance(x, Traced) or x.ndim == 0:
        return
    is_list = name in _LISTS and not (op == "gather" and name == "ids")
    if x.inner[:1] != (groups,) or (is_list and x.ndim != 3):
        shape = f"[rows, {groups}, n]" if is_list else f"a number or [rows, {groups}]"
        wrong(f"{op}: {name}: beside {groups} groups expected {shape}, got {x}")


def _of_group(x: Any, group: int) -> Any:
    if not isinstance(x, Traced) or x.ndim == 0:
        return x
    if x.ndim == 2:
        return x[:, group]
    return Traced(x.value)[:, group * x.inner[1] : (group + 1) * x.inner[1]]
