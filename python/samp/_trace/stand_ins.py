"""What the user's function gets in place of tensors and numbers, and the calls that it makes.

A stand-in adds to a `Traced` all that has no place in a kernel: identity, aliases, `no_grad`, the
dimensions of a batch and unsigned types.
"""

import functools
import threading
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NoReturn

from samp import _torch
from samp._arguments import as_number
from samp._nested import mapped
from samp._trace import batches, dtypes, graph, identity, indexing, modes, numbers, unsigned, views
from samp._trace.batches import Batch, Leading
from samp._trace.device import DEVICE
from samp._trace.errors import (
    advice_on,
    count_step,
    current_line,
    located,
    running_users_code,
    unsupported,
    wrong,
)
from samp._trace.held import Holdings
from samp._trace.host import Formula
from samp._trace.memory import Cell, Memory
from samp._trace.shapes import shaped
from samp._trace.sizes import common_rows
from samp._trace.traced import (
    ARITHMETIC,
    COMPOSITES,
    FUNCTIONS,
    OTHER_OPERATORS,
    Traced,
    is_tracing,
    lift,
    public_type,
    signature_of,
)
from samp._trace.watch import outside_trace
from samp._trace.watch.tensors import has_tag, is_real, replaced
from samp._types import TYPE_NAMES

_KEYWORDS = {"axis": "dim", "keepdims": "keepdim"}
_UFUNCS = {"absolute": "abs", "power": "pow", "equal": "eq", "invert": "bitwise_not"}
_SHAPED_LIKE = {"view_as": "view", "reshape_as": "reshape", "expand_as": "expand"}
_PROPERTIES = ("shape", "ndim", "dtype", "device")
_NUMBER_KINDS = {"bool": bool, "int": int, "float": float}


class StandIn:
    def __getattribute__(self, name: str) -> Any:
        """A tensor's own attributes would answer for the empty tensor that this one is."""
        if name.startswith("_") or (name in _PROPERTIES and type(self) is TensorStandIn):
            return object.__getattribute__(self, name)
        if name == "where":
            return lambda condition, other: call("where", condition, self, other)
        if name in ("T", "mT") and type(self) is TensorStandIn:
            return call(name, self)
        if name == "new_tensor":
            return lambda data, dtype=None, device=None: _torch.torch.tensor(
                data, dtype=dtype or self.dtype, device=DEVICE
            )
        if name.removesuffix("_") in FUNCTIONS or name in COMPOSITES:
            return functools.partial(call, name, self)
        if type(self) is TensorStandIn and hasattr(_torch.Tensor, name):
            # An AttributeError would make `hasattr` and `getattr` take another branch.
            if callable(getattr(_torch.Tensor, name)):
                return lambda *_, **__: unsupported(advice_on(name))
            unsupported(advice_on(name))
        raise AttributeError(f"{current_line()}: {advice_on(name)}")

    def __bool__(self) -> NoReturn:
        is_number = type(self) is NumberStandIn
        advice = "; or make the parameter keyword-only, and so static" if is_number else ""
        unsupported(
            "a branch cannot depend on data: choose with samp.where(condition, a, b), and write "
            f"&, |, ~, samp.maximum and samp.minimum for and, or, not, max and min{advice}"
        )

    def __index__(self, *_: Any) -> NoReturn:
        Traced.__index__(plain(self))

    __int__ = __float__ = __round__ = __trunc__ = __divmod__ = __rdivmod__ = __index__

    def __array__(self, *_: Any, **__: Any) -> NoReturn:
        unsupported("NumPy cannot take a traced value; use its methods, samp.where and samp.cat")

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **keywords: Any) -> Any:
        name = _UFUNCS.get(ufunc.__name__, ufunc.__name__) if method == "__call__" else method
        return call(name, *inputs, **keywords)

    @classmethod
    def __torch_function__(
        cls, function: Any, types: Any, arguments: Any = (), keywords: Any = None
    ) -> Any:
        name = function.__name__.removeprefix("special_")
        if is_tracing() and (name.startswith("__") or function is _torch.Tensor.where):
            # A real tensor's operator or index, or a method that was taken from the class.
            first, *rest = _with_stand_ins(name.strip("_").removeprefix("r"), arguments)
            lift(plain(first))
            name = {"__rdiv__": "__rtruediv__", "__idiv__": "__itruediv__"}.get(name, name)
            if name == "where" or name in vars(StandIn) | vars(TensorStandIn):
                return getattr(first, name)(*rest, **keywords or {})
        return call(name, *arguments, **keywords or {})

    def __format__(self, _: str) -> str:
        return repr(self)


if TYPE_CHECKING:
    _Tensor = object
else:
    _Tensor = _torch.Tensor


class TensorStandIn(StandIn, _Tensor):
    """With PyTorch it is a real tensor, without memory, so that `isinstance` says so."""

    def __new__(cls, *_: Any) -> "TensorStandIn":
        if _torch.torch is None:
            return object.__new__(cls)
        return _torch.Tensor._make_wrapper_subclass(cls, (), device="meta")  # type: ignore[no-any-return]

    def __init__(self, cell: Cell, span: int = 1, is_unsigned: bool = False) -> None:
        self._cell = cell
        # How many of its dimensions are the rows.
        self._span = span
        self._is_unsigned = is_unsigned

    @property
    def shape(self) -> tuple[Any, ...]:
        return batches.shape_of(self._cell.peek(), self._span)

    @property
    def ndim(self) -> int:
        return self._cell.peek().ndim + self._span - 1

    @property
    def dtype(self) -> Any:
        return public_type("u" * self._is_unsigned + TYPE_NAMES[self._cell.peek().value.dtype])

    device = DEVICE

    def __repr__(self) -> str:
        return f"traced({str(self.dtype).removeprefix('torch.')}{list(self.shape)})"

    def __hash__(self) -> int:
        return id(self)

    def __len__(self) -> NoReturn:
        unsupported("a kernel handles all rows at once, so they have no len(); use x.shape")

    def __iter__(self) -> NoReturn:
        unsupported("a kernel handles all rows at once; loop over columns only, with x.unbind(-1)")

    def __setitem__(self, key: Any, new: Any) -> None:
        with identity.hooks_resting(), located("an assignment"):
            _assign(self, key, new)

    @classmethod
    def __torch_dispatch__(cls, function: Any, *_: Any, **__: Any) -> NoReturn:
        unsupported(advice_on(str(function)))


class NumberStandIn(StandIn):
    def __init__(self, number: numbers.Number) -> None:
        self._number = number

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """`isinstance` asks for it. Native code does not, and so never reads a value."""
        return self._number.formula.kind

    def __repr__(self) -> str:
        return f"traced({self._number.formula.kind.__name__})"

    def __hash__(self) -> NoReturn:
        self.__index__()


def _operate(operation: str, *operands: Any) -> Any:
    kinds = [type(each) for each in operands]
    if TensorStandIn in kinds or any(
        kind is not NumberStandIn and as_number(each) is None
        for kind, each in zip(kinds, operands, strict=True)
    ):
        if operation in ("eq", "ne") and any(v is None or type(v) is str for v in operands):
            return operation == "ne"
        if operation == "truediv" and kinds[0] is not TensorStandIn and modes.is_autocasting():
            # PyTorch takes the reciprocal, which autocast widens.
            operands = operands[0], operands[1].float()
        return call((ARITHMETIC | OTHER_OPERATORS)[operation], *operands)
    given = [each._number if type(each) is NumberStandIn else each for each in operands]
    count_step()
    return NumberStandIn(numbers.combined(operation, given))


for _operation in ARITHMETIC | OTHER_OPERATORS:
    setattr(StandIn, f"__{_operation}__", lambda *given, what=_operation: _operate(what, *given))
for _operation, _name in ARITHMETIC.items():
    setattr(StandIn, f"__r{_operation}__", lambda a, b, what=_operation: _operate(what, b, a))
    setattr(TensorStandIn, f"__i{_operation}__", lambda a, b, name=_name: call(f"{name}_", a, b))


def plain(given: Any) -> Any:
    return _Operands().read(given)


class _Operands:
    """Reads the stand-ins of one call, and remembers what was special about each."""

    def __init__(self) -> None:
        count_step()
        self._read: list[tuple[Traced, TensorStandIn]] = []
        self._with_gradient = not _torch.is_under_no_grad()
        self.span = 1

    def read(self, given: Any) -> Any:
        if is_real(given):
            given = _for_real(given)
        if type(given) is TensorStandIn:
            content = given._cell.read(self._with_gradient)
            # Two stand-ins may hold one content, and differ in their shapes.
            self._read.append((content.copied(), given))
            self.span = max(self.span, given._span)
            return self._read[-1][0]
        if type(given) is NumberStandIn:
            return given._number.traced
        if given is DEVICE:
            return None
        if type(given) is Leading:
            self.span = given.span
        return type(given)(map(self.read, given)) if type(given) in (tuple, list) else given

    def batch(self) -> Batch | None:
        members = [content for content, each in self._read if each._span > 1]
        return Batch(members, self.span) if self.span > 1 else None

    def unsigned(self) -> list[Traced]:
        return [content for content, each in self._read if each._is_unsigned]

    def is_unsigned(self, x: Any) -> bool:
        return any(x is each for each in self.unsigned())

    def span_of(self, x: Traced) -> int:
        """That of an operand which has the same rows."""
        return max([each._span for v, each in self._read if views.has_same_rows(v, x)], default=1)


def call(name: str, /, *arguments: Any, **keywords: Any) -> Any:
    """PyTorch's function of this name. `NAME_` is `NAME` in place."""
    if not is_tracing():
        for each in arguments:
            if type(each) is TensorStandIn:
                unsupported(
                    f"{name}: the traced value of {each._cell.peek().value.node.line} was kept, as "
                    "in a cache or a dict, but has no data; return it from the function"
                )
        unsupported(f"{name} works on traced values, and only inside a function under samp.jit")
    if name == "_is_all_true":
        # With it torch.distributions checks its arguments, which no kernel can wait for.
        return True
    if name not in COMPOSITES and FUNCTIONS.keys().isdisjoint((name, name.removesuffix("_"))):
        unsupported(advice_on(name))
    if keywords.pop("out", None) is not None:
        unsupported(f"{name}: out= cannot be traced; return the result, and give the call out=")
    if "input" in keywords and name != "where":
        arguments = (keywords.pop("input"), *arguments)
    keywords = {_KEYWORDS.get(key, key): value for key, value in keywords.items()}
    modes.check_autograd()
    with identity.hooks_resting(), located(name):
        arguments, keywords = _with_stand_ins(name, (arguments, keywords))
        if name in COMPOSITES:
            result = COMPOSITES[name](*arguments, **keywords)
            if result is not NotImplemented:
                return result
        if name not in FUNCTIONS or keywords.pop("inplace", False):
            return _in_place(name.removesuffix("_"), *arguments, **keywords)
        given: list[Any] = [*arguments, *keywords.values()]
        if name in _SHAPED_LIKE:
            x, other = given
            return _apply(_SHAPED_LIKE[name], (x, other.shape), {})
        if name in ("size", "dim", "ndimension") and type(arguments[0]) is TensorStandIn:
            return FUNCTIONS[name](*arguments, **keywords)
        if name == "unflatten" and Leading in map(type, given[-1]):
            x, dim, sizes = given
            at = dim % x.ndim
            return _apply("view", (x, *x.shape[:at], *sizes, *x.shape[at + 1 :]), {})
        return _apply(name, arguments, keywords)


def _apply(name: str, arguments: Sequence[Any], keywords: dict[str, Any]) -> Any:
    operands = _Operands()
    given = operands.read(tuple(arguments))
    named = {key: operands.read(each) for key, each in keywords.items()}
    bound = signature_of(FUNCTIONS[name]).bind(*given, **named)
    batch = operands.batch()
    span = operands.span if batch and batch.rewrite(name, bound) else 1
    if operands.unsigned():
        result, is_unsigned = unsigned.apply(name, bound.args, bound.kwargs, operands.is_unsigned)
    else:
        modes.autocast(name, bound)
        result, is_unsigned = FUNCTIONS[name](*bound.args, **bound.kwargs), False
    first = arguments[0] if arguments and type(arguments[0]) is TensorStandIn else None

    def stand_in(x: Traced) -> TensorStandIn:
        modes.check_default_type(name, bound, x)
        if first is None:
            return TensorStandIn(Cell(x), span, is_unsigned)
        is_alike = (span, is_unsigned) == (first._span, first._is_unsigned)
        # A batch's leading dimensions may be permuted, and PyTorch's results then are too.
        needs_dense_rows = span != first._span or (name == "contiguous" and span > 1)
        is_dense = first._cell.is_dense and not needs_dense_rows
        if is_alike and views.returns_its_operand(name, first._cell, x, keywords, is_dense):
            return first
        return TensorStandIn(views.cell_for(name, first._cell, x, is_dense), span, is_unsigned)

    return _mapped(stand_in, Traced, result)


def _mapped(function: Callable[[Any], Any], kind: type, nested: Any) -> Any:
    return mapped(lambda each: function(each) if issubclass(type(each), kind) else each, nested)


def _writable(x: Any) -> Cell:
    if type(x) is not TensorStandIn:
        lift(plain(x))
        unsupported("a number cannot be changed in place")
    x._cell.check_writable()
    return x._cell


def _in_place(name: str, x: Any, /, *arguments: Any, **keywords: Any) -> Any:
    cell, result = _writable(x), call(name, x, *arguments, **keywords)
    if name in ("squeeze", "unsqueeze", "detach"):
        x._cell = result._cell
        return x
    old, new = cell.peek(), plain(result)
    if dtypes.category(new.value.dtype) > dtypes.category(old.value.dtype):
        unsupported(f"a result of {result.dtype} cannot be written in place to {x.dtype}")
    if result._span != x._span or result._is_unsigned != x._is_unsigned:
        wrong(f"{result} cannot be written in place to {x}")
    cell.write(old.like(dtypes.cast(new.expand(old.shape).value, old.value.dtype)))
    return x


def _assign(x: TensorStandIn, key: Any, new: Any) -> None:
    cell, operands = _writable(x), _Operands()
    modes.check_autograd()
    written = new._cell if type(new) is TensorStandIn else None
    old, key, new = operands.read((x, key, new))
    if operands.unsigned():
        unsigned.refuse("an assignment")
    if batch := operands.batch():
        key, new = batch.assigned(old, key, new)
    # `x[:, :n] += y` has written through a view of x, and now assigns that view.
    if not views.is_part(written, cell, key):
        cell.write(indexing.assigned(old, key, new))


def call_op(function: Callable[..., tuple[list[Traced], bool]], *arguments: Any) -> tuple[Any, ...]:
    """For an op of the library, which takes a batch as its rows. `function` gets plain values."""
    modes.check_autograd()
    operands = _Operands()
    results, is_unsigned = function(operands.is_unsigned, *operands.read(arguments))
    return tuple(TensorStandIn(Cell(each), operands.span_of(each), is_unsigned) for each in results)


def _class_of(value: Any) -> type | None:
    if type(value) is NumberStandIn:
        return value.__class__
    return _torch.Tensor if type(value) is TensorStandIn else None


def _for_argument(x: Traced) -> StandIn:
    node = x.value.node
    kind = node.attributes["kind"]
    if isinstance(kind, str):
        formula = Formula(node.name, _NUMBER_KINDS[kind], None, node.attributes["position"])
        return NumberStandIn(numbers.Number(formula, x))
    cell = Cell(x, Memory(node.name), is_constant=False)
    cell.is_dense = False
    return TensorStandIn(cell, kind[2], kind[0].startswith("u"))


class _Current(threading.local):
    # None in samp's own functions, which take no tensor from outside.
    held: Holdings | None = None


_current = _Current()


def _with_stand_ins(name: str, nested: Any) -> Any:
    """For the operands of a call, among which there may be real tensors."""
    given: list[Any] = []
    replaced(nested, lambda each: issubclass(type(each), _Tensor), given.append)
    if not any(map(is_real, given)):
        return nested
    has_groups = any(not is_real(each) and each._cell.peek().ndim == 3 for each in given)
    is_broadcast = name in ("and", "or", "xor") or has_tag(name.removesuffix("_"), "pointwise")
    # A kernel would compute all of a table for the few rows that it takes.
    is_table = name in ("getitem", "__getitem__", "index_select")
    return replaced(
        nested, is_real, lambda each: _for_real(each, has_groups and is_broadcast, is_table)
    )


def _for_real(tensor: Any, meets_groups: bool = False, is_table: bool = False) -> Any:
    if (held := _current.held) is None:
        return tensor
    with outside_trace():
        shape, in_groups = tuple(tensor.shape), meets_groups and tensor.ndim == 2
        step = None if in_groups or is_table else held.fused_step(tensor)
        x: Any = None if step else _for_argument(held.argument_for(tensor, in_groups))
    if step is not None:
        with _torch.torch.set_grad_enabled(step.has_gradient and not _torch.is_under_no_grad()):
            arguments = step.arguments[:1] if step.function is getattr else step.arguments
            x = call(step.name, *arguments, **step.keywords)
    elif x._span == 1 and (in_groups or shape[:1] == (1,)):
        inner = shape if in_groups else shape[1:]
        inner = inner[max(0, len(inner) - 2) :] if set(inner[:-2]) <= {1} else inner
        shared = x._cell.peek()
        row = shaped(shared.value if shared.ndim == 0 else graph.as_row(shared.value), inner)
        x._cell = Cell(row, x._cell.memory, is_constant=False)
    cell = Cell(x._cell.read(with_gradient=True), Memory(is_real=True), is_constant=False)
    return TensorStandIn(cell, x._span, x._is_unsigned)


def run_on_stand_ins(
    function: Callable[..., Any],
    arguments: Sequence[Traced | None],
    statics: Mapping[str, Any],
    held: Holdings | None,
) -> Any:
    """The only way to run the user's function, which sees tensors and numbers, with their batch.

    Only plain `Traced` values, whose rows are one dimension, go in and come out.
    """
    given = _mapped(_for_argument, Traced, list(arguments))
    outer, _current.held = _current.held, held
    try:
        with running_users_code(), modes.watching(function), identity.guarded(_class_of):
            returned = mapped(
                lambda v: _for_real(v) if is_real(v) else v, function(*given, **statics)
            )
    finally:
        _current.held = outer
    batch = [v._cell.peek() for v in given if type(v) is TensorStandIn and v._span > 1]
    common_rows([each.value.rows for each in batch])

    def result(x: Any) -> Traced:
        if type(x) is NumberStandIn:
            return x._number.traced
        content: Traced = x._cell.read(with_gradient=True)
        line = content.value.node.line
        if x._is_unsigned:
            wrong(f"{x} is returned, but results cannot be unsigned; use .long()", line)
        if content.ndim == 3:
            wrong(f"{x} is returned, but results have no groups; use .flatten({x._span})", line)
        if x._span == 1 and any(views.has_same_rows(content, each) for each in batch):
            wrong(
                f"{x} is returned, but a batch's results have its leading dimensions; use "
                ".view(*x.shape[:-1], -1) or .view(x.shape[:-1]), and flatten outside the function",
                line,
            )
        return content

    return _mapped(result, StandIn, returned)
