"""`samp.jit`: finds or makes the trace that suits a call, and runs its program."""

import functools
import inspect
import itertools
import operator
import weakref
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any, overload

from samp import _arguments, _gradients, _program, _shards, _slices, _torch
from samp._arguments import Input, Values, first_tensor, is_tensor
from samp._direct import call_directly
from samp._native import library
from samp._torch import Tensor, is_compiling
from samp._tracer.errors import unsupported
from samp._tracer.sizes import Source, UnknownSize
from samp._tracer.trace import Kind, Layout, Trace, trace
from samp._tracer.traced import is_tracing
from samp._types import TYPE_NAMES

_EXAMPLES = {"bool": False, "int": 0, "float": 0.0}
_SOME_ROWS = 2


class _Specialization:
    """One trace, and its program."""

    def __init__(self, traced: Trace, kinds: Values, fuse: bool) -> None:
        self.program = _program.compile(traced.text.with_lines, fuse=fuse)
        self.function = self.program._function
        self.text = traced.text.plain
        self.sources = traced.text.sources
        self.fixed = traced.fixed
        self.layout = layout = traced.layout
        # `_nested` outside Dynamo. The usual results then take no call of Python code.
        self.nest: Callable[[Values], Any] = (
            functools.partial(tuple.__new__, layout.kind)
            if isinstance(layout, Layout) and layout.is_flat
            else functools.partial(_nested, layout)
        )
        # For the program's inputs. Planning reads only their types and shapes.
        self.stand_ins = [
            _stand_in(each, kinds[each], self.fixed) if type(each) is int else each.kind()
            for each in self.sources
        ]
        # A source past the inputs is the number that sizes results which no op ties to a tensor.
        self.results = self.function.results.plan((*self.stand_ins, _SOME_ROWS), None)
        self._loose = [i for i, v in enumerate(self.results) if v.source == len(self.sources)]
        # Python may know that they have an argument's rows.
        loose = {traced.rows_like[each] for each in self._loose}
        if len(loose) > 1:
            raise ValueError(
                f"{self.function.name}: results that no argument's values decide have different "
                "row counts; return them from separate functions"
            )
        self.rows_like = loose.pop() if loose else None
        self._plan: list[Values] = []

    def run(self, arguments: Values, out: Values | None) -> Any:
        return _nested(self.layout, self.function.call(None, out, *self._operands(arguments)))

    def run_batch(self, arguments: Values, out: Values | None, batch: Values) -> Any:
        """For arguments whose rows span the dimensions `batch`."""
        if out is not None or self.rows_like is None or len(arguments[self.rows_like].shape) < 2:
            return self.run(arguments, out)
        inputs = self._operands(arguments)[:-1]
        flat = list(self.function.call(None, None, *inputs, _slices.rows_in(batch)))
        for index in self._loose:
            flat[index] = flat[index].reshape(*batch, *flat[index].shape[1:])
        return _nested(self.layout, tuple(flat))

    def run_plain(self, arguments: Values) -> Any:
        """Allocates by a plan that is made once, since only the rows differ between calls."""
        operands = self._operands(arguments)
        self._plan = self._plan or self._make_plan()
        like, out = first_tensor(operands[:-1]), []
        for source, sizes, dtype, fill in self._plan:
            rows = () if source is None else (arguments[source].shape[0],)
            new = like.new_empty(rows + sizes, dtype=dtype)
            out.append(new if fill is None else new.fill_(fill))
        return self.nest(self.function.call(None, tuple(out), *operands))

    def _make_plan(self) -> list[Values]:
        sources = dict(enumerate((*self.sources, self.rows_like)))
        return [
            (
                None if each.source is None else sources[each.source],
                tuple(each.sizes),
                getattr(_torch.torch, TYPE_NAMES[each.dtype]),
                each.fill,
            )
            for each in self.results
        ]

    def _operands(self, arguments: Values) -> Values:
        rows = None if self.rows_like is None else arguments[self.rows_like].shape[0]
        return *[
            arguments[each] if type(each) is int else each.evaluate(arguments)
            for each in self.sources
        ], rows


def _stand_in(position: int, kind: Any, fixed: dict[Source, int]) -> Any:
    if isinstance(kind, str):
        return _EXAMPLES[kind]
    shape = [fixed.get((position, axis), _SOME_ROWS) for axis in range(kind[1])]
    return SimpleNamespace(dtype=kind[0], shape=shape)


class _Family:
    """The specializations for one set of static values."""

    def __init__(self) -> None:
        self.by_kinds: dict[Values, list[_Specialization]] = {}
        self.by_id: dict[int, _Specialization] = {}
        self._ids = itertools.count()
        self._add, self._launcher = library.make_overloads()
        self.handle = self._launcher.__chandle__()

    def add(self, kinds: tuple[Kind, ...], new: _Specialization) -> None:
        expected = [
            [kind[0], *[new.fixed.get((i, axis)) for axis in range(kind[1])]]
            if isinstance(kind, tuple)
            else kind and _EXAMPLES[kind]
            for i, kind in enumerate(kinds)
        ]
        number = next(self._ids)
        self.by_id[number] = new
        # The trace of a batch must not serve a matrix, in which `dim` means something else.
        if all(type(v) is int for v in new.sources) and all(
            kind[2] == 1 for kind in kinds if isinstance(kind, tuple)
        ):
            self._add(number, expected, new.sources, new.function._launcher)
        self.by_kinds.setdefault(kinds, []).append(new)


class Function:
    """What `samp.jit` makes of a function."""

    def __init__(self, function: Callable[..., Any], fuse: bool) -> None:
        self._set_up(function, fuse)
        # Made now, since nothing may be added while Dynamo traces a call.
        self._forward = _Derived(self, _gradients.forward_of(function, self._name))
        self._backward = _Derived(self, _gradients.backward_of(function, self._name))

    def _set_up(self, function: Callable[..., Any], fuse: bool) -> None:
        functools.update_wrapper(self, function)
        self._function, self._fuse = function, fuse
        self._name = getattr(function, "__name__", type(function).__name__)
        parameters = inspect.signature(function).parameters
        for reserved in parameters.keys() & {"out", "shard"}:
            raise TypeError(f"{self._name}: every call takes {reserved}=; rename the parameter")
        positional = [p for p in parameters.values() if p.kind <= p.POSITIONAL_OR_KEYWORD]
        self._names = tuple(each.name for each in positional)
        self._defaults = {p.name: p.default for p in positional if p.default is not p.empty}
        self._rest = next((p.name for p in parameters.values() if p.kind == p.VAR_POSITIONAL), None)
        self._families: dict[Values, _Family] = {}
        self._key = f"{self._name} {next(_numbers)}"
        _functions[self._key] = self
        self._in_graphs = _torch.Attributes()

    def __call__(
        self, /, *arguments: Any, out: Any = None, shard: Any = None, **keywords: Any
    ) -> Any:
        """The function's results. `out` has the same nesting, and takes them."""
        missing = len(self._names) - len(arguments)
        if missing and (missing > 0 or self._rest is None):
            arguments = self._bind(arguments, keywords)
        flat = None if out is None else _flat(out)
        if shard is not None:
            if (results := _shards.call_again(self, shard, arguments, keywords, flat)) is not None:
                return results
            arguments = _shards.checked_arguments(self, shard, arguments, keywords, flat)
        elif not is_compiling():
            if is_tracing():
                if out is not None:
                    unsupported(f"{self._name}: out= cannot be traced; use the results")
                return self._function(*arguments, **keywords)
            # An engine's call. Each step here costs host time in its decoding loop.
            family = self._family(keywords)
            found = call_directly(family.handle, len(arguments), arguments, flat or ())
            if found is not None and found >= 0:
                known, is_launched = family.by_id[found >> 1], found & 1
                if flat is None:
                    return known.run_plain(arguments)
                return known.nest(flat) if is_launched else known.run(arguments, flat)
        return self._call_slowly(self._checked(arguments), keywords, flat, shard)

    def _call_slowly(
        self,
        arguments: Values,
        statics: dict[str, Any],
        out: Values | None,
        shard: Any,
        in_place_backward: bool = False,
    ) -> Any:
        batch = _slices.batch_of(self._name, self._name_of, arguments)
        if out is None and (wanted := _gradients.wanted_among(arguments)):
            call = _gradients.Call(self._forward, self._backward, wanted, statics, shard)
            return _gradients.differentiable(call, arguments, in_place_backward)
        if shard is not None:
            return _shards.call_function(self, shard, arguments, statics, out)
        specialization: _Specialization = self._specialize(arguments, statics)
        if batch:
            return specialization.run_batch(arguments, out, batch)
        return specialization.run(arguments, out)

    def explain(self, /, *arguments: Any, shard: Any = None, **keywords: Any) -> str:
        """How many launches and reads a call with these arguments takes, and why."""
        arguments = self._bind(arguments, keywords)
        if shard is not None:
            return _shards.explain_function(self, shard, arguments, keywords)
        return str(self._specialize(self._checked(arguments), keywords).program.explain())

    def mlir(self, /, *arguments: Any, **keywords: Any) -> str:
        """The program for these arguments, as `sampc`, C++ and `samp.compile` take it."""
        checked = self._checked(self._bind(arguments, keywords))
        return str(self._specialize(checked, keywords).text)

    def __reduce__(self) -> str:
        """By name, as a plain function is."""
        return str(getattr(self._function, "__qualname__", self._name))

    def _bind(self, arguments: Values, keywords: dict[str, Any]) -> Values:
        """Leaves only the static values in `keywords`."""
        if len(arguments) > len(self._names) and self._rest is None:
            raise TypeError(
                f"{self._name}: expected the arguments {self._names}, got {len(arguments)}"
            )
        for name in self._names[len(arguments) :]:
            if name not in keywords and name not in self._defaults:
                raise TypeError(f"{self._name}: missing the argument {name}")
            arguments += (keywords.pop(name) if name in keywords else self._defaults[name],)
        return arguments

    def _name_of(self, position: int) -> str:
        extra = position - len(self._names)
        return self._names[position] if extra < 0 else f"{self._rest}{extra}"

    def _checked(self, arguments: Values) -> Values:
        checked = []
        for position, each in enumerate(arguments):
            if isinstance(each, (str, tuple, list, dict)):
                raise TypeError(
                    f"{self._name}: {self._name_of(position)}: expected a tensor, a number or None"
                    f", got {type(each).__name__}; pass tensors one by one, and make anything else "
                    "a keyword-only parameter"
                )
            slot = Input(self._name_of(position), "i64")
            checked.append(_arguments.checked_input(self._name, slot, each))
        return tuple(checked)

    def _family(self, statics: dict[str, Any]) -> _Family:
        # 1, 1.0 and True are equal, but trace differently.
        key: Values = ()
        for name, value in statics.items():
            key += (name, value, type(value))
        try:
            return self._families[key]
        except (KeyError, TypeError):
            for name, value in statics.items():
                self._check_static(name, value)
            return self._families.setdefault(key, _Family())

    def _check_static(self, name: str, value: Any) -> None:
        # Dynamo cannot trace `hash`. The trace's own look-up comes here again.
        if is_compiling():
            return
        if name in self._names:
            raise TypeError(f"{self._name}: got two values for {name}")
        if hasattr(value, "__dlpack__") and not isinstance(value, type):
            raise TypeError(
                f"{self._name}: {name}: keyword-only parameters are static; make a tensor "
                "positional"
            )
        try:
            hash(value)
        except TypeError:
            raise TypeError(
                f"{self._name}: {name}: a static value must be hashable, such as a tuple, got "
                f"{type(value).__name__}"
            ) from None

    def _specialize(self, arguments: Values, statics: dict[str, Any]) -> Any:
        if batch := _slices.batch_of(self._name, self._name_of, arguments):
            arguments = tuple([_slices.flattened(each, batch) for each in arguments])
        kinds = tuple([_kind_of(each) for each in arguments])
        if not is_compiling():
            return self._find_eagerly(kinds, arguments, statics)
        # Dynamo must hold constant exactly those sizes that the trace asks for.
        constants = tuple([(name, _torch.held_constant(each)) for name, each in statics.items()])
        sizes: Values = ()
        while isinstance(found := _find_outside_graph(self._key, kinds, sizes, constants), tuple):
            sizes += ((found, operator.index(arguments[found[0]].shape[found[1]])),)
        return getattr(self._in_graphs, found)

    def _find_eagerly(self, kinds: Values, arguments: Values, statics: dict[str, Any]) -> Any:
        for known in self._family(statics).by_kinds.get(kinds, ()):
            if all(arguments[i].shape[axis] == n for (i, axis), n in known.fixed.items()):
                return known
        shapes = [(i, each.shape) for i, each in enumerate(arguments) if is_tensor(each)]
        sizes = {(i, axis): n for i, shape in shapes for axis, n in enumerate(shape)}
        found = self._find(kinds, {at: int(_torch.example(n)) for at, n in sizes.items()}, statics)
        for i, axis in found.fixed:
            # A tracer of PyTorch's must hold these constant.
            int(sizes[i, axis])
        return found

    def _find(self, kinds: Values, sizes: dict[Source, int], statics: dict[str, Any]) -> Any:
        family = self._family(statics)
        for known in family.by_kinds.get(kinds, ()):
            if known.fixed.items() <= sizes.items():
                return known
        names = [self._name_of(each) for each in range(len(kinds))]
        traced = trace(self._function, names, kinds, sizes, statics)
        new = _Specialization(traced, kinds, self._fuse)
        family.add(kinds, new)
        return new


class _Derived(Function):
    """The forward or the backward of a function. It takes that one's arguments first."""

    def __init__(self, primal: Function, body: Callable[..., Any]) -> None:
        self._set_up(body, primal._fuse)
        self._names, self._rest = primal._names, primal._rest or "operand"


# Only constants pass between Dynamo and `_find_outside_graph`, so objects go by names. These are
# strings, since it may make a symbol of a number.
_functions: weakref.WeakValueDictionary[str, Function] = weakref.WeakValueDictionary()
_numbers = itertools.count()


@_torch.runs_outside_graph
def _find_outside_graph(key: str, kinds: Values, sizes: Values, statics: Values) -> str | Source:
    """The name of the specialization in `_in_graphs`, or else the size that is needed next."""
    function = _functions[key]
    try:
        found = function._find(kinds, dict(sizes), dict(statics))
    except UnknownSize as unknown:
        return unknown.source
    name = f"trace{id(found)}"
    setattr(function._in_graphs, name, found)
    return name


def _kind_of(value: Any) -> Kind:
    if is_tensor(value):
        return str(value.dtype).rpartition(".")[2], len(value.shape), _slices.row_rank(value)
    if value is None:
        return None
    return _torch.kind_of_number(value)


def _flat(out: Any) -> Values:
    if isinstance(out, tuple):
        for each in out:
            if type(each) is not Tensor:
                break
        else:
            return out
    if not isinstance(out, (tuple, list)):
        return () if out is None else (out,)
    flat: Values = ()
    for each in out:
        if isinstance(each, (tuple, list)) or each is None:
            flat += _flat(each)
        else:
            flat += (each,)
    return flat


def _nested(layout: Layout | int | None, flat: Values) -> Any:
    if not isinstance(layout, Layout):
        return None if layout is None else flat[layout]
    if layout.is_flat and not is_compiling():
        # In a third of the time of a named tuple's own constructor.
        return tuple.__new__(layout.kind, flat)
    parts = [flat[each] if type(each) is int else _nested(each, flat) for each in layout.parts]
    return layout.kind(parts) if layout.kind in (tuple, list) else layout.kind(*parts)


@overload
def jit(function: Callable[..., Any], /, *, fuse: bool = True) -> Function: ...
@overload
def jit(*, fuse: bool = True) -> Callable[[Callable[..., Any]], Function]: ...
def jit(function: Callable[..., Any] | None = None, /, *, fuse: bool = True) -> Any:
    """Traces a function over tensors, and fuses it into as few kernels as it allows.

    Positional parameters take tensors, numbers or None. Keyword-only ones are static. With
    `fuse=False` every op is a launch of its own. docs/fusion.md says what can be traced.
    """
    return functools.partial(jit, fuse=fuse) if function is None else Function(function, fuse)
