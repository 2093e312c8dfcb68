"""`samp.jit`: finds or makes the trace that suits a call, and runs its program."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, overload

from samp import _arguments, _differentiate, _shard, _torch
from samp._arguments import Input, Values, is_tensor, wanted_among
from samp._call import batches, dynamo, eager, methods
from samp._call.direct import call_traced
from samp._call.families import Autocast, Families, Family, Statics, autocast_of
from samp._call.specialization import Specialization, flat_out, holds_for, kind_of
from samp._staged import Staged
from samp._torch import is_compiling
from samp._trace import head
from samp._trace.errors import unsupported
from samp._trace.sizes import Source
from samp._trace.trace import trace
from samp._trace.traced import is_tracing


class Function:
    """What `samp.jit` makes of a function."""

    _is_derived = False

    def __init__(self, function: Callable[..., Any], fuse: bool) -> None:
        # A callable object's attributes would hide this one's.
        copied = ("__dict__",) if inspect.isfunction(function) else ()
        functools.update_wrapper(self, function, updated=copied)
        self._function, self._fuse = function, fuse
        self._name = getattr(function, "__name__", type(function).__name__)
        parameters = inspect.signature(function).parameters
        for reserved in parameters.keys() & {"out", "shard"}:
            raise TypeError(f"{self._name}: every call takes {reserved}=; rename the parameter")
        positional = [p for p in parameters.values() if p.kind <= p.POSITIONAL_OR_KEYWORD]
        self._names = tuple(each.name for each in positional)
        self._defaults = {p.name: p.default for p in positional if p.default is not p.empty}
        self._rest = next((p.name for p in parameters.values() if p.kind == p.VAR_POSITIONAL), None)
        # samp's own functions read only constants, and count as its ops.
        self._is_own = inspect.isfunction(function) and str(function.__module__).startswith("samp.")
        self._is_eager = not self._is_own and eager.is_asked_for()
        self._families = Families(self._name, warns=not self._is_own)
        self._methods = methods.Methods(functools.partial(Function, fuse=fuse))
        self._key = dynamo.register(self._name, self)
        self._in_graphs = dynamo.Attributes()

    def __call__(
        self, /, *arguments: Any, out: Any = None, shard: Any = None, **keywords: Any
    ) -> Any:
        """The function's results. `out` has the same nesting, and takes them."""
        missing = len(self._names) - len(arguments)
        if missing and (missing > 0 or self._rest is None):
            arguments = self._bind(arguments, keywords)
        flat = None if out is None else flat_out(out)
        if not is_compiling():
            # An engine's call. Each step here costs host time in its decoding loop.
            routes = self._families.routes(keywords, arguments, shard)
            if (results := call_traced(routes, arguments, flat)) is not None:
                return results
            if shard is None and is_tracing():
                if out is not None:
                    unsupported(f"{self._name}: out= cannot be traced; use the results")
                return self._function(*arguments, **keywords)
        if methods.has_owner(self._names, arguments):
            bound = methods.Bound(self, arguments[0])
            return bound(*arguments[1:], out=out, shard=shard, **keywords)
        if shard is None and self._is_eager:
            return eager.run(self._function, arguments, keywords, flat)
        return self._run(self._checked(arguments, keywords, flat, shard), keywords, flat, shard)

    def _run(
        self,
        arguments: Values,
        statics: Statics,
        out: Values | None,
        shard: Any,
        in_place_backward: bool = False,
    ) -> Any:
        """For checked arguments."""
        found = self._specialize(arguments, statics, shard)
        arguments = self._with_held(found, arguments)
        if isinstance(found, Staged):
            return found(arguments, out, shard)
        if out is None and (wanted := wanted_among(arguments)):
            call = _differentiate.Call(found.forward, found.backward, wanted, shard, found.spread)
            return _differentiate.differentiable(call, arguments, in_place_backward)
        return found.run(arguments, out)

    def _with_held(self, found: Any, arguments: Values) -> Values:
        return arguments if found.held is None else found.held.checked(self._name, arguments)

    def explain(self, /, *arguments: Any, shard: Any = None, **keywords: Any) -> str:
        """How many launches and reads a call with these arguments takes, and its backward."""
        checked = self._checked(self._bind(arguments, keywords), keywords, None, shard)
        found = self._specialize(checked, keywords, shard)
        if isinstance(found, Specialization):
            checked = self._with_held(found, checked)
            if wanted := wanted_among(checked):
                return _differentiate.Call(found.forward, found.backward, wanted, None).explain(
                    checked
                )
        return str(found.explain())

    def mlir(self, /, *arguments: Any, **keywords: Any) -> str:
        """The program for these arguments, as `sampc`, C++ and `samp.compile` take it."""
        checked = self._checked(self._bind(arguments, keywords), keywords)
        if isinstance(found := self._specialize(checked, keywords), Staged):
            raise TypeError(
                f"{self._name}: a function with a product or a reduction over rows is no single "
                "program; take mlir() of its part from the logits to a value for each row"
            )
        return str(found.text)

    def __reduce__(self) -> Any:
        """By name, as a plain function is. One that holds an object follows that one's copy."""
        name = getattr(self._function, "__qualname__", None)
        if name is None or inspect.ismethod(self._function):
            return type(self), (self._function, self._fuse)
        return name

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

    def _checked(
        self, arguments: Values, statics: Statics, out: Values | None = None, shard: Any = None
    ) -> Values:
        if shard is not None:
            return _shard.checked_arguments(self, shard, arguments, statics, out)
        self._check_statics(statics)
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

    def _check_statics(self, statics: Statics) -> None:
        # Dynamo cannot trace `hash`. `_find_outside_graph` comes here again.
        for name, value in () if is_compiling() else statics.items():
            where = f"{self._name}: {name}"
            if name in self._names:
                raise TypeError(f"{self._name}: got two values for {name}")
            if hasattr(value, "__dlpack__") and not isinstance(value, type):
                raise TypeError(
                    f"{where}: keyword-only parameters are static; make a tensor positional"
                )
            try:
                hash(value)
            except TypeError:
                raise TypeError(
                    f"{where}: a static value must be hashable, such as a tuple, got "
                    f"{type(value).__name__}"
                ) from None

    def _specialize(self, arguments: Values, statics: Statics, shard: Any = None) -> Any:
        """The `Specialization` for checked arguments, or with a shard, its `Found`."""
        autocast, device = autocast_of(arguments), _device_of(arguments)
        given = arguments
        if batch := batches.batch_of(self._name, self._name_of, arguments):
            arguments = tuple([batches.flattened(each, batch) for each in arguments])
        kinds = tuple([kind_of(each) for each in arguments])
        if is_compiling():
            names = self._key, None if shard is None else shard._key, kinds, autocast, device
            name = dynamo.find(_find_outside_graph, arguments, statics, *names)
            found = dynamo.kept(self._in_graphs, name)
        else:
            shapes = [(i, each.shape) for i, each in enumerate(arguments) if is_tensor(each)]
            sizes = {(i, axis): n for i, shape in shapes for axis, n in enumerate(shape)}
            examples = {at: int(_torch.example(n)) for at, n in sizes.items()}
            family = self._family(statics, autocast, shard)
            found = self._find(family, kinds, examples, shard, device)
            if found.route and not self._is_eager:
                family.add_route(found.route, arguments, shard)
            for at in found.fixed:
                # A tracer of PyTorch's must hold these constant.
                int(sizes[at])
        if batch and not self._is_derived:
            with _shard.sharing_errors(self._name, shard):
                batches.batch_of(
                    self._name, self._name_of, given, dynamo.held_constant(found.weights)
                )
        for (i, axis), (j, other_axis) in found.compared:
            if arguments[i].shape[axis] != arguments[j].shape[other_axis]:
                with _shard.sharing_errors(self._name, shard):
                    raise ValueError(
                        f"{self._name}: expected equal row counts for {self._name_of(i)} and "
                        f"{self._name_of(j)}, since it compares them; branch outside the function"
                    )
        return found

    def _family(self, statics: Statics, autocast: Autocast, shard: Any) -> Family:
        if shard is not None:
            with _shard.sharing_errors(self._name, shard):
                return self._family(statics, autocast, None)
        return self._families.find(statics, autocast, methods.unwrapped(self._function)[1])

    def _find(
        self,
        family: Family,
        kinds: Values,
        sizes: dict[Source, int],
        shard: Any = None,
        device: Any = None,
        vocabulary: head.Vocabulary | None = None,
    ) -> Any:
        """Raises UnknownSize if it needs more than `sizes`.

        With a `vocabulary` the weights are shards, and a function that has none gives None.
        """
        if shard is not None:
            return _shard.find(self, family, shard, kinds, sizes)
        key = kinds if vocabulary is None else (*kinds, vocabulary.total)
        for known in family.by_kinds.get(key, ()):
            if holds_for(known.fixed, sizes):
                return known
        names = [self._name_of(each) for each in range(len(kinds))]
        with head.on_shard(vocabulary):
            traced, held = family.traced(
                lambda: trace(
                    self._function, names, kinds, sizes, family.statics, self._is_derived
                ),
                None if self._is_own else methods.unwrapped(self._function)[0],
                device,
            )
        new: Any = None
        if traced.text is None:
            new = Staged(self._name, traced, kinds, held, functools.partial(_Derived, self))
        if vocabulary is not None and not (new and new.has_heads):
            return None
        if new is None:
            new = Specialization(traced, kinds, self._fuse, held)
        if traced.text is not None and not self._is_derived:
            # Made now, since nothing may be added while Dynamo traces a call.
            new.forward = _Derived(self, _differentiate.forward_of(traced.record, self._name))
            new.backward = _Derived(self, _differentiate.backward_of(traced.record, self._name))
        self._families.add(family, key, new, names)
        return new


class _Method(Function):
    """A class of its own, since Dynamo calls `__get__` even on an object's own attributes."""

    def __get__(self, instance: Any, _: Any = None) -> Any:
        return self if instance is None else methods.Bound(self, instance)


class _Derived(Function):
    """The forward or the backward of one trace. It takes that one's arguments first."""

    _is_derived = True

    def __init__(self, primal: Function, body: Callable[..., Any], names: Values = ()) -> None:
        """A piece of a trace has other arguments, with these `names`."""
        super().__init__(body, primal._fuse)
        self._names, self._rest = names or primal._names, primal._rest or "operand"


def _device_of(arguments: Values) -> Any:
    first = _arguments.first_tensor(arguments)
    return first.device if isinstance(first, _torch.Tensor) else None


@dynamo.runs_outside_graph
def _find_outside_graph(
    sizes: Values,
    statics: Values,
    key: str,
    shard_key: str | None,
    kinds: Values,
    autocast: Autocast,
    device: Any,
) -> str | Source:
    function: Function = dynamo.named[key]
    shard = dynamo.named[dynamo.pin(shard_key)] if shard_key else None
    with _shard.sharing_errors(function._name, shard):
        function._check_statics(dict(statics))
    return dynamo.keep(
        function._in_graphs,
        lambda: function._family(dict(statics), autocast, shard),
        lambda family: function._find(family, kinds, dict(sizes), shard, device),
    )


@overload
def jit(function: Callable[..., Any], /, *, fuse: bool = True) -> Function: ...
@overload
def jit(*, fuse: bool = True) -> Callable[[Callable[..., Any]], Function]: ...
def jit(function: Callable[..., Any] | None = None, /, *, fuse: bool = True) -> Any:
    """Traces a function over tensors, and fuses it into as few kernels as it allows.

    Positional parameters take tensors, numbers or None. Keyword-only ones are static. With
    `fuse=False` every op is a launch of its own. docs/fusion.md says what can be traced.
    """
    if function is None:
        return functools.partial(jit, fuse=fuse)
    is_method = next(iter(inspect.signature(function).parameters), None) == "self"
    return (_Method if is_method else Function)(function, fuse)
