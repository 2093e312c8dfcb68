"""What stands for a tensor while a function is traced."""

import contextlib
import functools
import inspect
import sys
import threading
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, NoReturn, TypeVar

from samp._arguments import as_number
from samp._tracer import dtypes, graph
from samp._tracer.errors import advice_on, current_line, unsupported
from samp._tracer.graph import Value
from samp._tracer.sizes import Size
from samp._types import TYPE_NAMES

Function = TypeVar("Function", bound=Callable[..., Any])

# By PyTorch's names. Each serves as a method, and as `torch.NAME`.
FUNCTIONS: dict[str, Callable[..., Any]] = {}
_KEYWORDS = {"axis": "dim", "keepdims": "keepdim"}
_UFUNCS = {"absolute": "abs", "power": "pow", "equal": "eq", "invert": "bitwise_not"}


def traces(*names: str) -> Callable[[Function], Function]:
    def register(function: Function) -> Function:
        FUNCTIONS.update(dict.fromkeys(names, function))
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


def call(name: str, /, *arguments: Any, **keywords: Any) -> Any:
    """`NAME_` is `NAME` in place."""
    if not is_tracing():
        unsupported(f"{name} works on traced values, and only inside a function under samp.jit")
    if name not in FUNCTIONS and name.endswith("_") and name[:-1] in FUNCTIONS:
        return lift(arguments[0]).overwrite(call(name[:-1], *arguments, **keywords))
    if name not in FUNCTIONS:
        unsupported(advice_on(name))
    if keywords.pop("out", None) is not None:
        unsupported(f"{name}: out= cannot be traced; return the result, and give the call out=")
    if "input" in keywords and name != "where":
        arguments = (keywords.pop("input"), *arguments)
    keywords = {_KEYWORDS.get(key, key): value for key, value in keywords.items()}
    try:
        _signature(FUNCTIONS[name]).bind(*arguments, **keywords)
    except TypeError as error:
        unsupported(f"{name}: {error}")
    return FUNCTIONS[name](*arguments, **keywords)


_signature = functools.cache(inspect.signature)


class Memory:
    """What views share in PyTorch. Here a write reaches one of them, and outdates the rest."""

    def __init__(self, argument: str = "") -> None:
        self.argument = argument
        self.writes = 0


class Traced:
    """Of rank 0 to 3. A row of rank 3 is flat in `value`, and has `groups` equal parts."""

    if TYPE_CHECKING:
        # `_define_operators` sets them.
        def _operator(self, other: object = ...) -> Any: ...

        __add__ = __sub__ = __mul__ = __truediv__ = __floordiv__ = __mod__ = __neg__ = _operator
        __eq__ = __ne__ = __lt__ = __le__ = __gt__ = __ge__ = _operator
        __lshift__ = __rshift__ = __or__ = __invert__ = _operator

    def __init__(
        self, value: Value, ndim: int | None = None, groups: int = 1, memory: Memory | None = None
    ) -> None:
        self._value = value
        self.ndim = value.rank if ndim is None else ndim
        self.groups = groups
        # A Python number, whose type gives way to a tensor's.
        self.is_number = False
        self.memory = memory or Memory()
        self.writes_seen = self.memory.writes

    @property
    def value(self) -> Value:
        if self.writes_seen != self.memory.writes:
            unsupported(
                "this value was changed in place through another view of it; compute a new one, "
                "as in x = x.masked_fill(mask, value)"
            )
        return self._value

    def like(self, value: Value) -> "Traced":
        """Another value of this shape."""
        return Traced(value, self.ndim, self.groups)

    def overwrite(self, new: "Traced") -> "Traced":
        if self.memory.argument:
            unsupported(
                f"{self.memory.argument} is an argument, and those are only read; start from "
                f"{self.memory.argument}.clone(), or write x = x + y for x += y"
            )
        if dtypes.category(new.value.dtype) > dtypes.category(self._value.dtype):
            unsupported(f"a result of {new.dtype} cannot be written in place to {self.dtype}")
        self._value = dtypes.cast(call("expand", new, self.shape).value, self._value.dtype)
        self.memory.writes += 1
        self.writes_seen = self.memory.writes
        return self

    @property
    def inner(self) -> tuple[int, ...]:
        """The dimensions after the rows."""
        if self.ndim < 2:
            return ()
        cols = self._value.cols
        return (cols,) if self.ndim == 2 else (self.groups, cols // self.groups)

    @property
    def shape(self) -> tuple[Any, ...]:
        rows = self._value.rows
        if self.ndim == 0:
            return ()
        static = 1 if rows is None else rows.static()
        return (rows if static is None else static, *self.inner)

    @property
    def dtype(self) -> Any:
        """PyTorch's if that is installed, or else the name."""
        name = TYPE_NAMES[self._value.dtype]
        return getattr(sys.modules.get("torch"), name, name)

    # A trace serves every device, and `device=None` is valid wherever a device is.
    device = None

    def __repr__(self) -> str:
        return f"traced({TYPE_NAMES[self._value.dtype]}{list(self.shape)})"

    def __getattr__(self, name: str) -> Any:
        if name in FUNCTIONS or (name.endswith("_") and name[:-1] in FUNCTIONS):
            return functools.partial(call, "where_else" if name == "where" else name, self)
        raise AttributeError(f"{current_line()}: {advice_on(name)}")

    def __getitem__(self, key: Any) -> Any:
        return FUNCTIONS["__getitem__"](self, key)

    def __setitem__(self, key: Any, new: Any) -> None:
        FUNCTIONS["__setitem__"](self, key, new)

    def __bool__(self) -> NoReturn:
        advice = "; or make the parameter keyword-only, and so static" if self.is_number else ""
        unsupported(
            "a branch cannot depend on data: choose with samp.where(condition, a, b), and write "
            f"&, |, ~, samp.maximum and samp.minimum for and, or, not, max and min{advice}"
        )

    def __index__(self) -> NoReturn:
        unsupported(
            "a Python number is needed here, but this is a run-time value; make a size such as k "
            "a keyword-only parameter, and write samp.log(x) for math.log(x)"
        )

    __int__ = __float__ = __index__

    def __len__(self) -> NoReturn:
        unsupported("a kernel handles all rows at once, so they have no len(); use x.shape")

    def __iter__(self) -> NoReturn:
        unsupported("a kernel handles all rows at once; loop over columns only, with x.unbind(-1)")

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
        if name.startswith("__"):
            # An operator or an index, whose left side is a real tensor.
            lift(arguments[0])
        return call(name, *arguments, **keywords or {})

    def __hash__(self) -> int:
        return id(self)


def _define_operators() -> None:
    binary = {"truediv": "div", "floordiv": "floor_divide", "mod": "remainder"}
    binary |= {name: name for name in ("add", "sub", "mul", "pow", "matmul")}
    binary |= {name: f"bitwise_{name}" for name in ("and", "or", "xor")}
    binary |= {"lshift": "bitwise_left_shift", "rshift": "bitwise_right_shift"}
    others = {name: name for name in ("eq", "ne", "lt", "le", "gt", "ge", "neg", "abs")}
    others |= {"pos": "clone", "invert": "bitwise_not"}
    for operator, name in (binary | others).items():
        setattr(Traced, f"__{operator}__", lambda *given, name=name: call(name, *given))
    for operator, name in binary.items():
        setattr(Traced, f"__r{operator}__", lambda a, b, name=name: call(name, b, a))
        # As in Python, `+=` on a number makes a new one.
        setattr(
            Traced,
            f"__i{operator}__",
            lambda a, b, name=name: call(name if a.is_number else f"{name}_", a, b),
        )


_define_operators()


def lift(operand: Any) -> Traced:
    if isinstance(operand, Traced):
        return operand
    if isinstance(operand, Size):
        int(operand)
    number = as_number(operand)
    if number is None:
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
