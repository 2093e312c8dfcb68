"""A value of a trace, with PyTorch's methods. It never changes, and its rows are one dimension.

The tracer's own formulas and the gradients are written on these. The user gets stand_ins.py's.
"""

import contextlib
import functools
import inspect
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NoReturn, TypeVar

from samp._arguments import as_number
from samp._trace import dtypes, graph
from samp._trace.errors import unsupported
from samp._trace.graph import Value
from samp._trace.host import Formula
from samp._trace.sizes import Dynamic
from samp._types import TYPE_NAMES

Function = TypeVar("Function", bound=Callable[..., Any])

# By PyTorch's names. Each serves as a method, and as `torch.NAME`.
FUNCTIONS: dict[str, Callable[..., Any]] = {}

# These take the user's stand-ins, and come first. NotImplemented leaves a call to FUNCTIONS.
COMPOSITES: dict[str, Callable[..., Any]] = {}

# The function for each of Python's operators. The first kind has reflected and in-place forms.
ARITHMETIC = {
    **{name: name for name in ("add", "sub", "mul", "pow", "matmul")},
    **{"truediv": "div", "floordiv": "floor_divide", "mod": "remainder"},
    **{name: f"bitwise_{name}" for name in ("and", "or", "xor")},
    **{"lshift": "bitwise_left_shift", "rshift": "bitwise_right_shift"},
}
OTHER_OPERATORS = {
    **{name: name for name in ("eq", "ne", "lt", "le", "gt", "ge", "neg", "abs")},
    **{"pos": "positive", "invert": "bitwise_not", "getitem": "__getitem__"},
}


def traces(*names: str) -> Callable[[Function], Function]:
    def register(function: Function) -> Function:
        FUNCTIONS.update(dict.fromkeys(names, function))
        return function

    return register


def composes(*names: str) -> Callable[[Function], Function]:
    def register(function: Function) -> Function:
        COMPOSITES.update(dict.fromkeys(names, function))
        return function

    return register


class _State(threading.local):
    depth = 0


_state = _State()


def is_tracing() -> bool:
    return _state.depth > 0


@contextlib.contextmanager
def tracing() -> Iterator[None]:
    _state.depth += 1
    try:
        yield
    finally:
        _state.depth -= 1


signature_of = functools.cache(inspect.signature)


class Traced:
    """Of rank 0 to 3. A row of rank 3 is flat in `value`, and has `groups` equal parts."""

    if TYPE_CHECKING:
        # The loops below the class set them.
        def _operator(self, other: object = ...) -> Any: ...

        __add__ = __sub__ = __mul__ = __truediv__ = __floordiv__ = __mod__ = __neg__ = _operator
        __eq__ = __ne__ = __lt__ = __le__ = __gt__ = __ge__ = __getitem__ = _operator
        __lshift__ = __rshift__ = __and__ = __or__ = __xor__ = __invert__ = __rsub__ = _operator

    def __init__(self, value: Value, ndim: int | None = None, groups: int = 1) -> None:
        self.value = value
        self.ndim = value.rank if ndim is None else ndim
        self.groups = groups
        # A Python number, whose type gives way to a tensor's.
        self.is_number = False
        # For one that changes from call to call: how the host gets it.
        self.formula: Formula | None = None
        # Set if PyTorch would give a view here: the indices that select it.
        self.key: tuple[Any, ...] | None = None

    def like(self, value: Value) -> "Traced":
        """Another value of this shape."""
        return Traced(value, self.ndim, self.groups)

    def copied(self) -> "Traced":
        copy = self.like(self.value)
        copy.is_number = self.is_number
        return copy

    @property
    def inner(self) -> tuple[int, ...]:
        """The dimensions after the rows."""
        if self.ndim < 2:
            return ()
        cols = self.value.cols
        return (cols,) if self.ndim == 2 else (self.groups, cols // self.groups)

    @property
    def shape(self) -> tuple[Any, ...]:
        rows = self.value.rows
        if self.ndim == 0:
            return ()
        static = 1 if rows is None else rows.static()
        return (rows if static is None else static, *self.inner)

    @property
    def dtype(self) -> Any:
        return public_type(TYPE_NAMES[self.value.dtype])

    def __repr__(self) -> str:
        return f"traced({TYPE_NAMES[self.value.dtype]}{list(self.shape)})"

    def __getattr__(self, name: str) -> Any:
        if name not in FUNCTIONS:
            raise AttributeError(name)
        return functools.partial(FUNCTIONS[name], self)

    def __bool__(self) -> NoReturn:
        unsupported("a flag is needed here, not a run-time value; make it a keyword-only parameter")

    def __index__(self) -> NoReturn:
        unsupported(
            "a Python number is needed here, but this is a run-time value; make a size such as k "
            "a keyword-only parameter, and write samp.log(x) for math.log(x)"
        )

    __int__ = __float__ = __index__
    __iter__ = None

    def __hash__(self) -> int:
        return id(self)


for _operator, _name in (ARITHMETIC | OTHER_OPERATORS).items():
    setattr(Traced, f"__{_operator}__", lambda *given, name=_name: FUNCTIONS[name](*given))
for _operator, _name in ARITHMETIC.items():
    setattr(Traced, f"__r{_operator}__", lambda a, b, name=_name: FUNCTIONS[name](b, a))


def among(operand: Any) -> Sequence[Any]:
    """An operand may be a list of them, as for `cat`."""
    return operand if isinstance(operand, (tuple, list)) else [operand]


def public_type(name: str) -> Any:
    """PyTorch's if that is installed, or else the name."""
    return getattr(sys.modules.get("torch"), name, name)


def lift(operand: Any) -> Traced:
    if isinstance(operand, Traced):
        return operand
    if isinstance(operand, Dynamic):
        int(operand)
    number = as_number(operand)
    if number is None:
        if type(operand).__name__ in ("Transposed", "Stacked"):
            operand.refuse()
        if hasattr(operand, "shape"):
            unsupported(
                f"a {type(operand).__name__} from outside the trace would be frozen into the "
                "kernel; pass it as a positional argument of the traced function"
            )
        unsupported(f"expected a traced value or a number, got {type(operand).__name__}")
    dtype = dtypes.OF_NUMBERS[type(number)]
    traced = Traced(graph.constant(dtypes.converted(number, dtype), dtype), 0)
    traced.is_number = True
    return traced


def from_host(formula: Formula, in_place_of: Traced | None = None) -> Traced:
    """A number that Python computes for each call, and that the kernel gets as an argument."""
    node = graph.Node("number", formula.name, attributes={"position": formula})
    if in_place_of is not None:
        # The program's inputs then keep the order of the function's.
        node.order = in_place_of.value.node.order
    traced = Traced(node.result(dtypes.OF_NUMBERS[formula.kind], 1, None), 0)
    traced.is_number, traced.formula = True, formula
    return traced
