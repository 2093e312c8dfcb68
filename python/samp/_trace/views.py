"""Which of PyTorch's functions give their operand itself, which a view of it, and which a copy."""

from typing import Any, NoReturn

from samp._trace import indexing
from samp._trace.errors import unsupported
from samp._trace.memory import Cell, View
from samp._trace.shapes import shaped
from samp._trace.traced import Traced

_CASTS = ("to", "type", "type_as", "as_tensor", "float", "half", "bfloat16", "int", "long", "bool")
_VIEWS = ("view", "unflatten", "squeeze", "unsqueeze")
# These copy what is not contiguous.
_VIEWS_IF_DENSE = ("reshape", "flatten", "contiguous")
# These share memory in ways that no write is followed through.
_ALIASES = ("detach", "unfold")


def _has_one_shape(x: Traced, y: Traced) -> bool:
    return x.ndim == y.ndim and x.inner == y.inner and has_same_rows(x, y)


def has_same_rows(x: Traced, y: Traced) -> bool:
    first, second = (None if v.value.rows is None else v.value.rows.root for v in (x, y))
    return first is second


def returns_its_operand(
    name: str, cell: Cell, result: Traced, keywords: dict[str, Any], is_dense: bool
) -> bool:
    if name in _CASTS:
        return result.value.dtype == cell.peek().value.dtype and not keywords.get("copy")
    if name == "flatten":
        return _has_one_shape(cell.peek(), result)
    return name == "positive" or (name == "contiguous" and is_dense)


def cell_for(name: str, cell: Cell, result: Traced, is_dense: bool) -> Cell:
    """For the result of a function whose first operand is in `cell`."""
    source, key = cell.peek(), result.key
    if name in ("expand", "broadcast_to"):
        return _expanded(cell, result)
    if key is None and name not in (*_VIEWS, *_VIEWS_IF_DENSE, *_ALIASES):
        return Cell(result)
    is_view = name not in _ALIASES and (is_dense or name not in _VIEWS_IF_DENSE)
    if not is_view or source.ndim == 0 or not has_same_rows(source, result):
        alias = Cell(result, cell.memory)
        alias.is_dense = (cell.is_dense and name != "unfold") or name == "contiguous"
        if name == "contiguous":
            alias.may_be(cell)
        return alias
    if key is not None:
        return Part(result, cell, key)
    view = View(
        result,
        cell,
        lambda x: shaped(x.value, result.inner),
        lambda x, new: shaped(new.value, x.inner),
    )
    view.is_dense = cell.is_dense
    return view


class Part(View):
    def __init__(self, content: Traced, base: Cell, key: Any) -> None:
        super().__init__(content, base, lambda x: x[key], lambda x, v: indexing.assigned(x, key, v))
        self.key = key


def is_part(cell: Cell | None, base: Cell, key: Any) -> bool:
    """Whether `cell` is `base[key]`."""
    if not isinstance(cell, Part) or cell.base is not base:
        return False
    indices = indexing.spelled_out(base.peek().ndim, key)
    are_static = not any(isinstance(each, Traced) for each in (*indices, *cell.key))
    return are_static and tuple(indices) == cell.key


def _expanded(cell: Cell, result: Traced) -> Cell:
    def refuse(*_: Any) -> NoReturn:
        unsupported("the entries of an expanded value share their memory; clone() it to write")

    if _has_one_shape(cell.peek(), result):
        return View(result, cell, lambda x: x, lambda _, new: new)
    return View(result, cell, lambda x: x.expand(result.shape), refuse)
