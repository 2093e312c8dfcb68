"""Rows that span several dimensions: turns a call on such a batch into one on its rows."""

import inspect
from collections.abc import Sequence
from typing import Any, NoReturn

from samp._trace import graph, sequences
from samp._trace.errors import unsupported, wrong
from samp._trace.indexing import drops, is_all, is_mask, spelled_out
from samp._trace.shapes import shaped
from samp._trace.sizes import Dynamic, Size
from samp._trace.traced import Traced, among
from samp._trace.watch.tensors import has_tag

_DIMENSIONS = ("dim", "dims", "dimension", "start_dim", "end_dim")
_SHAPES = ("shape", "size", "counts")
_ADDING_A_DIMENSION = ("unsqueeze", "stack")
# These read only the type of the parameter that is named.
_TYPE_ONLY = {
    **dict.fromkeys(["new_full", "new_ones", "new_zeros"], "x"),
    **{"to": "targets", "type_as": "other"},
}


class Leading(Dynamic):
    """The product of some of a batch's `span` leading dimensions, in the user's hands."""

    def __init__(self, rows: Size, span: int, axes: frozenset[int]) -> None:
        self.rows, self.span, self.axes = rows, span, axes

    def __repr__(self) -> str:
        return "*".join(f"rows{each}" for each in sorted(self.axes))

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Leading) or other.axes != self.axes:
            self._refuse()
        return True

    def __mul__(self, other: object) -> Any:
        if isinstance(other, int) and other == 1:
            return self
        if not isinstance(other, Leading) or self.axes & other.axes:
            self._refuse()
        axes = self.axes | other.axes
        return self.rows if len(axes) == self.span else Leading(self.rows, self.span, axes)

    __rmul__ = __mul__

    def _refuse(self) -> NoReturn:
        unsupported(
            "the leading dimensions of a batch stay dynamic, so they serve only together and in "
            "shapes, as in x.view(*x.shape[:-1], 8, -1)"
        )


def shape_of(x: Traced, span: int) -> tuple[Any, ...]:
    if span == 1:
        return x.shape
    assert x.value.rows is not None
    return *[Leading(x.value.rows, span, frozenset([each])) for each in range(span)], *x.inner


def _across_rows(what: str, advice: str) -> NoReturn:
    unsupported(
        f"{what} would reach across the rows of a batch, whose leading dimensions count as its "
        f"rows, but a kernel handles each row alone; {advice}"
    )


class Batch:
    """For one call. `members` are its operands whose rows span several dimensions."""

    def __init__(self, members: Sequence[Traced], span: int) -> None:
        self._members, self._span = members, span

    def _has(self, x: Any) -> bool:
        return any(x is each for each in self._members)

    def rewrite(self, name: str, bound: inspect.BoundArguments) -> bool:
        """Changes the arguments into those for plain rows. Says if the result is a batch."""
        given = bound.arguments
        first = next(iter(given.values()))
        if name == "__getitem__":
            given["key"] = self.plain_key(first, given["key"])
            return True
        if name == "flatten" and self._merges_rows(given):
            return False
        for key in _SHAPES:
            if given.get(key) is not None:
                return self._rewrite_shape(name, given, key)
        operands = {key: each for key, each in given.items() if key != _TYPE_ONLY.get(name)}
        members = [v for each in operands.values() for v in among(each) if self._has(v)]
        if not members:
            return False
        for key, each in operands.items():
            if key in _DIMENSIONS and not isinstance(each, Traced):
                given[key] = self._axis(name, each, members[0].ndim + (name in _ADDING_A_DIMENSION))
            else:
                ndim = max(member.ndim for member in members)
                if has_tag(name, "pointwise") or name in ("max", "min"):
                    each = self._for_each_token(each, ndim, members[0].value.rows)
                given[key] = self.aligned(each, ndim)
        return True

    def _for_each_token(self, x: Any, ndim: int, tokens: Size | None) -> Any:
        """Broadcasts `[batch, 1]` over time. Anything else stays as it is."""
        if self._span != 2 or not isinstance(x, Traced) or self._has(x) or x.ndim != ndim + 1:
            return x
        rows = x.value.rows
        if rows is None or tokens is None or rows.root is tokens.root or x.value.cols != 1:
            return x
        vector = Traced(sequences.spread(graph.column(x.value, 0), tokens))
        self._members = [*self._members, vector if ndim == 1 else vector[:, None]]
        return self._members[-1]

    def _axis(self, name: str, dim: Any, ndim: int) -> Any:
        if isinstance(dim, (tuple, list)):
            return [self._axis(name, each, ndim) for each in dim]
        if dim is None:
            return None
        axis = self._in_range(dim, ndim)
        if axis < self._span:
            _across_rows(f"{name} along dimension {dim}", "give dim=-1, or do this outside")
        return axis - self._span + 1

    def _in_range(self, dim: int, ndim: int) -> int:
        rank = ndim + self._span - 1
        if isinstance(dim, bool) or not -rank <= dim < rank:
            wrong(f"expected one dimension from {-rank} to {rank - 1}, got {dim}")
        return dim % rank

    def _merges_rows(self, given: dict[str, Any]) -> bool:
        ndim = given["x"].ndim
        start = self._in_range(given.get("start_dim", 0), ndim)
        end = self._in_range(given.get("end_dim", -1), ndim)
        if start > 0 or end < self._span - 1:
            return False
        given["start_dim"], given["end_dim"] = 0, end - self._span + 1
        return True

    def _rewrite_shape(self, name: str, given: dict[str, Any], key: str) -> bool:
        sizes = list(given[key])
        if len(sizes) == 1 and isinstance(sizes[0], (tuple, list)):
            sizes = list(sizes[0])
        head, inner = sizes[: self._span], sizes[self._span :]
        x = None if name in _TYPE_ONLY else given.get("x")
        is_view, is_member = name in ("view", "reshape"), self._has(x)
        named = [each for each in head if isinstance(each, Leading)]
        if not named and (is_view or not is_member):
            return False
        # What leaves a dimension as it is.
        same = 1 if key == "counts" else -1
        are_kept = [
            each.axes == {axis} and not (is_member and key == "counts")
            if isinstance(each, Leading)
            else isinstance(each, int) and each == same and (is_member or is_view)
            for axis, each in enumerate(head)
        ]
        if len(head) < self._span or not all(are_kept):
            _across_rows(f"{name} to {sizes}", "start the shape with *x.shape[:-1]")
        if is_member and not is_view and len(inner) > given["x"].ndim - 1:
            _across_rows(f"{name} to {sizes}", "add the dimension first, as in x[..., None]")
        if x is not None and not is_view and not is_member:
            if name == "expand":
                x = self._for_each_token(x, 1 + len(inner), named[0].rows)
            given["x"] = self.aligned(x, 1 + len(inner))
        is_inferred = not named or (is_view and len(named) < self._span)
        given[key] = (same if is_inferred else named[0].rows, *inner)
        return True

    def aligned(self, operand: Any, ndim: int) -> Any:
        """For broadcasting with a batch that has `ndim` dimensions, its rows counted as one."""
        if isinstance(operand, (tuple, list)):
            return type(operand)(self.aligned(each, ndim) for each in operand)
        if not isinstance(operand, Traced):
            return operand
        if self._has(operand):
            if operand.ndim != ndim:
                _across_rows(f"broadcasting {operand}", "for a value per row write v[..., None]")
            return operand
        extra = operand.ndim - ndim
        if extra < 0:
            return operand
        if (
            operand.value.rows is not None
            or extra >= self._span
            or set(operand.inner[:extra]) - {1}
        ):
            _across_rows(
                f"broadcasting {operand}",
                "expand it to those dimensions outside the function, or give it their shape, as "
                "in v.view(x.shape[:-1])",
            )
        return shaped(operand.value, operand.inner[extra:]) if extra else operand

    def plain_key(self, x: Traced, key: Any) -> Any:
        if is_mask(key):
            if self._has(x) != self._has(key):
                _across_rows("this mask", "give it the leading dimensions of the batch")
            return key
        indices = spelled_out(x.ndim + (self._span - 1) * self._has(x), key)
        if self._has(x):
            if not all(map(is_all, indices[: self._span])):
                _across_rows("this index", "index columns as in x[..., -1], and rows outside")
            indices = indices[self._span - 1 :]
        elif not self._has(indices[0]):
            _across_rows("this index", "write x.gather(-1, ids), or table[slot]")
        tensors = [each for each in indices if isinstance(each, Traced) and each.ndim > 0]
        if any(self._has(each) == self._has(x) for each in tensors):
            _across_rows("this index", "write x.gather(-1, ids)")
        return tuple(indices)

    def assigned(self, x: Traced, key: Any, new: Any) -> tuple[Any, Any]:
        """The key and the value of `x[key] = new`."""
        if not self._has(x):
            _across_rows("this assignment", "assign to a value of the batch's shape")
        key = self.plain_key(x, key)
        ndim = 1 if is_mask(key) else sum(each is None or not drops(each) for each in key)
        return key, self.aligned(new, ndim)
