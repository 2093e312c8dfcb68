"""Broadcasting, views and new tensors. Only what follows the rows can change."""

import math
import numbers
import operator
import weakref
from collections.abc import Callable, Sequence
from typing import Any

from samp._trace import dtypes, graph, host
from samp._trace.errors import unsupported, wrong
from samp._trace.graph import Value
from samp._trace.sizes import Dynamic, Size
from samp._trace.traced import FUNCTIONS, Traced, from_host, lift, traces

# For the result of a `stack`: its dimensions after the rows, which of them is new, and its parts.
_stacks: weakref.WeakKeyDictionary[Value, Any] = weakref.WeakKeyDictionary()


def axis_of(x: Traced, dim: Any, extra: int = 0) -> int:
    rank = x.ndim + extra
    if isinstance(dim, (tuple, list)) and len(dim) == 1:
        dim = dim[0]
    if isinstance(dim, Traced):
        int(dim)
    if (
        isinstance(dim, bool)
        or not isinstance(dim, numbers.Integral)
        or int(dim) not in range(-rank, rank)
    ):
        wrong(f"expected one dimension from {-rank} to {rank - 1}, got {dim}")
    return int(dim) % rank


def inner_axis(x: Traced, dim: Any, name: str, extra: int = 0) -> int:
    if dim is None or x.ndim == 0 or axis_of(x, dim, extra) == 0:
        unsupported(
            f"{name} would work across the rows of {x}, but a kernel handles each row alone; give "
            "dim=-1 of a matrix"
        )
    return axis_of(x, dim, extra)


def shaped(value: Value, inner: Sequence[int]) -> Traced:
    """`value` with these dimensions after its rows."""
    if len(inner) > 2:
        unsupported("a traced value has at most 3 dimensions: rows, groups and columns")
    if len(inner) == 2 and inner[0] == 0:
        wrong("expected at least one group, got 0")
    if not inner and value.rank == 2:
        value = graph.column(value, 0)
    elif inner and value.rank == 1:
        value = graph.repeat(value, 1)
    groups = inner[0] if len(inner) == 2 else 1
    return Traced(value, 1 + len(inner), groups)


def columns(count: int) -> Traced:
    """The number of each column, in every row."""
    return Traced(dtypes.cast(graph.as_row(graph.arange(Size.fixed(count))), "i32"))


def pick(x: Value, ids: Traced) -> Value:
    return graph.apply("gather", x=x, ids=ids.value)


def with_adjoint(x: Traced, adjoint: Callable[[Traced], Any]) -> Traced:
    """Lets a gradient pass the gather that gave x, however wide. It comes in the shape of x."""
    inner = x.inner
    x.value.node.adjoint = lambda gradient: Traced(adjoint(shaped(gradient.value, inner)).value)
    return x


def _with_rank(x: Traced, ndim: int) -> Traced:
    """Adds leading dimensions of one."""
    if x.ndim == ndim:
        return x
    if x.ndim == 0:
        return shaped(x.value, [1] * (ndim - 1))
    if x.ndim == 1:
        return Traced(graph.as_row(x.value), ndim)
    if x.value.rows is not None:
        wrong(f"the rows of {x} would be broadcast over groups; write x[:, None] or x[:, :, None]")
    return Traced(x.value, ndim)


def _stretch(x: Traced, inner: tuple[int, ...]) -> Value:
    if x.inner == inner:
        return x.value
    if x.ndim == 3 and x.groups != inner[0] and x.inner[1] != 1:
        repeated = shaped(pick(x.value, columns(math.prod(inner)) % inner[1]), inner)
        return with_adjoint(repeated, lambda gradient: gradient.sum(1)).value
    return graph.repeat(x.value, math.prod(inner))


def _along_open_list(operands: Sequence[Traced]) -> list[Traced] | None:
    """Broadcasts numbers and values of whole rows along a list, without asking for its length."""
    if any(each.ndim not in (0, 2) for each in operands):
        return None
    widths = [each.value.open_cols for each in operands]
    wide = [each for each in widths if isinstance(each, Size) or each != 1]
    if not wide or not all(isinstance(each, Size) and each is wide[0] for each in wide):
        return None
    return [
        Traced(each.value if width is wide[0] else graph.repeat(each.value, wide[0]))
        for each, width in zip(operands, widths, strict=True)
    ]


def broadcast(*operands: Traced) -> list[Traced]:
    if listed := _along_open_list(operands):
        return listed
    ndim = max(each.ndim for each in operands)
    ranked = [_with_rank(each, ndim) for each in operands]
    inner = []
    for sizes in zip(*[each.inner for each in ranked], strict=True):
        wide = set(sizes) - {1}
        if len(wide) > 1:
            has_vector = any(each.ndim == 1 for each in operands)
            advice = "; for a value per row write v[:, None]" if has_vector else ""
            wrong(f"cannot broadcast {' with '.join(map(repr, operands))}{advice}")
        inner.append(wide.pop() if wide else 1)
    groups = inner[0] if ndim == 3 else 1
    return [Traced(_stretch(each, tuple(inner)), ndim, groups) for each in ranked]


def swap_inner(x: Traced) -> Traced:
    """Exchanges the groups and the columns of a value of rank 3."""
    groups, cols = x.inner
    index = columns(groups * cols)
    swapped = shaped(pick(x.value, index % groups * cols + index // groups), (cols, groups))
    return with_adjoint(swapped, swap_inner)


def _sizes(given: Sequence[Any]) -> list[Any]:
    if len(given) == 1 and isinstance(given[0], (tuple, list)):
        given = given[0]
    return [each if isinstance(each, Size) else operator.index(each) for each in given]


@traces("view", "reshape")
def view(x: Traced, *shape: Any) -> Traced:
    if len(shape) == 1 and not isinstance(
        shape[0], (numbers.Integral, tuple, list, Dynamic, Traced)
    ):
        unsupported("view cannot change the type; use .to(dtype)")
    first, *inner = _sizes(shape) or [None]
    count = None if isinstance(first, Size) else first
    if x.ndim == 1 and count == 1 and inner:
        return view(unsqueeze(x, 0), -1, *inner)
    keeps_rows = count == -1 or (x.ndim > 0 and _are_rows(x, first))
    cols = math.prod(x.inner)
    is_static = all(isinstance(each, int) for each in inner)
    if is_static and inner.count(-1) == 1 and count != -1 and 0 not in inner:
        inner[inner.index(-1)] = cols // -math.prod(inner)
    if not (keeps_rows and is_static and math.prod(inner) == cols and min(inner, default=0) >= 0):
        wrong(
            f"cannot view {x} as {_sizes(shape)}: the rows must stay as they are, as in "
            "x.view(-1, groups, x.shape[-1] // groups)"
        )
    return shaped(x.value, inner)


def _are_rows(x: Traced, size: Any) -> bool:
    own = x.shape[0]
    return isinstance(size, Size) == isinstance(own, Size) and bool(size == own)


@traces("view_as", "reshape_as")
def view_as(x: Traced, other: Traced) -> Traced:
    return view(x, other.shape)


@traces("unsqueeze")
def unsqueeze(x: Traced, dim: int) -> Traced:
    axis = axis_of(x, dim, 1)
    if axis > 0:
        return shaped(x.value, [*x.inner[: axis - 1], 1, *x.inner[axis - 1 :]])
    if x.ndim == 3:
        unsupported("a traced value has at most 3 dimensions: rows, groups and columns")
    return Traced(_with_rank(x, x.ndim + 1).value, x.ndim + 1)


@traces("squeeze")
def squeeze(x: Traced, dim: Any = None) -> Traced:
    if dim is None:
        unsupported("squeeze() would also drop the rows if there were one; write squeeze(-1)")
    dims = dim if isinstance(dim, (tuple, list)) else [dim]
    axes = [inner_axis(x, each, "squeeze") for each in dims]
    if not axes:
        return x
    return shaped(x.value, [n for i, n in enumerate(x.inner, 1) if n != 1 or i not in axes])


@traces("flatten")
def flatten(x: Traced, start_dim: int = 0, end_dim: int = -1) -> Traced:
    first, last = axis_of(x, start_dim), axis_of(x, end_dim)
    if first > last:
        wrong(f"flatten: dimension {start_dim} comes after dimension {end_dim}")
    if first == last:
        return x
    return view(x, -1, *x.inner[last:]) if first == 0 else view(x, -1, math.prod(x.inner))


@traces("unflatten")
def unflatten(x: Traced, dim: int, sizes: Sequence[int]) -> Traced:
    axis = inner_axis(x, dim, "unflatten")
    return view(x, *x.shape[:axis], *sizes, *x.shape[axis + 1 :])


@traces("expand", "broadcast_to")
def expand(x: Traced, *shape: Any) -> Traced:
    sizes = _sizes(shape)
    if len(sizes) < x.ndim:
        wrong(f"cannot expand {x} to {sizes}")
    if not sizes:
        return x
    ranked = _with_rank(x, len(sizes))
    inner = [own if n == -1 else n for own, n in zip(ranked.inner, sizes[1:], strict=True)]
    if any(own not in (1, n) for own, n in zip(ranked.inner, inner, strict=True)):
        wrong(f"cannot expand {x} to {sizes}")
    value = _stretch(ranked, tuple(inner))
    if isinstance(sizes[0], Size):
        value = graph.with_rows(value, sizes[0])
    elif sizes[0] != -1 and (sizes[0] != 1 or value.rows is not None):
        value = graph.with_rows(value, Size.fixed(sizes[0]))
    return shaped(value, inner)


@traces("expand_as")
def expand_as(x: Traced, other: Traced) -> Traced:
    return expand(x, other.shape)


@traces("repeat_interleave")
def repeat_interleave(x: Traced, repeats: int, dim: int | None = None) -> Traced:
    if inner_axis(x, dim, "repeat_interleave") != x.ndim - 1:
        return swap_inner(repeat_interleave(swap_inner(x), repeats, -1))
    return x.like(graph.repeat(x.value, x.value.cols * operator.index(repeats)))


@traces("repeat", "tile")
def repeat(x: Traced, *counts: Any) -> Traced:
    sizes = _sizes(counts)
    if len(sizes) != 2 or x.ndim > 2:
        unsupported("repeat is traced for matrices only; use expand, or broadcasting")
    x = _with_rank(x, 2)
    if x.value.rows is not None and (isinstance(sizes[0], Size) or sizes[0] != 1):
        unsupported("repeat cannot add rows; index with a tensor of row numbers, as in x[rows]")
    rows = sizes[0] if x.value.rows is None else -1
    return Traced(expand(unsqueeze(x, 1), rows, sizes[1], -1).value)


@traces("cat", "concat", "concatenate")
def cat(tensors: Sequence[Any], dim: int = 0) -> Traced:
    parts = [lift(each) for each in tensors]
    if not parts:
        wrong("cat: expected at least one tensor")
    axis = inner_axis(parts[0], dim, "cat")
    if len({(each.ndim, each.inner[: axis - 1], each.inner[axis:]) for each in parts}) > 1:
        wrong(f"cat: the other dimensions must agree, got {', '.join(map(repr, parts))}")
    if axis == 2:
        return swap_inner(cat([swap_inner(each) for each in parts], 1))
    dtype = parts[0].value.dtype
    for each in parts:
        dtype = dtypes.promote(dtype, each.value.dtype)
    [joined] = graph.apply_all(
        "concat", [("parts", dtypes.cast(p.value, dtype)) for p in parts], {}
    )
    return shaped(joined, (sum(each.inner[0] for each in parts), *parts[0].inner[1:]))


@traces("stack")
def stack(tensors: Sequence[Any], dim: int = 0) -> Traced:
    parts = [lift(each) for each in tensors]
    result = cat([unsqueeze(each, inner_axis(each, dim, "stack", 1)) for each in parts], dim)
    _stacks[result.value] = result.inner, axis_of(result, dim), parts
    return result


def parts_along(x: Traced, axis: int) -> list[Traced] | None:
    """If x was stacked along that dimension, what from."""
    inner, along, parts = _stacks.get(x.value, (None, None, None))
    return parts if (inner, along) == (x.inner, axis) else None


@traces("size")
def size(x: Traced, dim: int | None = None) -> Any:
    return x.shape if dim is None else x.shape[axis_of(x, dim)]


FUNCTIONS["dim"] = FUNCTIONS["ndimension"] = lambda x: x.ndim


# New tensors


def held_by(x: Traced, dtype: str) -> Traced:
    """Has the call refuse a run-time number that the type cannot hold, as PyTorch does."""
    if dtype not in dtypes.BITS or (formula := x.formula) is None:
        return x
    if formula.kind is float:
        formula = host.Formula(formula.name, int, int, formula)
    elif formula.kind is bool or dtype == "i64":
        return x
    return from_host(formula.then(host.within, dtypes.BITS[dtype]), x)


@traces("full")
def full(size: Any, fill_value: Any, *, dtype: Any = None, device: Any = None) -> Traced:
    fill = lift(fill_value)
    if fill.ndim > 0:
        wrong(f"expected one number to fill with, got {fill}; use .expand(size)")
    dtype = fill.value.dtype if dtype is None else dtypes.named(dtype)
    # PyTorch takes the number out of a tensor.
    fill = held_by(fill, dtype) if fill.is_number else fill.detach()
    return expand(Traced(dtypes.cast(fill.value, dtype), 0), size)


@traces("full_like")
def full_like(x: Traced, fill_value: Any, *, dtype: Any = None, device: Any = None) -> Traced:
    return full(x.shape, fill_value, dtype=x.dtype if dtype is None else dtype)


@traces("new_full")
def new_full(
    x: Traced, size: Any, fill_value: Any, *, dtype: Any = None, device: Any = None
) -> Traced:
    return full(size, fill_value, dtype=x.dtype if dtype is None else dtype)


def _define_filled(name: str, fill: float) -> None:
    def new(*shape: Any, size: Any = None, dtype: Any = None, device: Any = None) -> Traced:
        return full(_sizes(shape) if size is None else size, fill, dtype=dtype)

    FUNCTIONS[name] = new
    FUNCTIONS[f"{name}_like"] = lambda x, *, dtype=None, device=None: full_like(
        x, fill, dtype=dtype
    )
    FUNCTIONS[f"new_{name}"] = lambda x, *shape, dtype=None, device=None: new_full(
        x, _sizes(shape), fill, dtype=dtype
    )


_define_filled("zeros", 0.0)
_define_filled("ones", 1.0)
_define_filled("empty", 0.0)


@traces("as_tensor")
def as_tensor(data: Any, dtype: Any = None, device: Any = None) -> Traced:
    if isinstance(data, (list, tuple)):
        unsupported("a list of run-time values cannot become a tensor; use torch.stack")
    x = lift(data)
    return x.like(x.value if dtype is None else dtypes.cast(x.value, dtypes.named(dtype)))


@traces("tensor")
def tensor(data: Any, *, dtype: Any = None, device: Any = None) -> Any:
    x = as_tensor(data, dtype)
    return x if lift(data).is_number else x.detach()


@traces("scalar_tensor")
def scalar_tensor(s: Any, *, dtype: Any = None, device: Any = None) -> Traced:
    return full((), s, dtype="float32" if dtype is None else dtype)


@traces("arange")
def arange(
    start: Any, end: Any = None, step: int = 1, *, dtype: Any = None, device: Any = None
) -> Traced:
    if end is None:
        start, end = 0, start
    if isinstance(end, Size) and (start, step) == (0, 1):
        result = Traced(graph.arange(end))
    else:
        start, end = (each.value() if isinstance(each, Size) else each for each in (start, end))
        result = Traced(graph.arange(Size.fixed(len(range(start, end, step)))))
    result = result if step == 1 else result * step
    result = result if start == 0 else result + start
    return result if dtype is None else result.to(dtype)
