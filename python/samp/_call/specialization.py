"""A traced program, and how a call's arguments and results map to its own."""

import functools
import itertools
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

from samp import _torch
from samp._arguments import Values, is_tensor, wanted_among
from samp._call import batches, program
from samp._call.direct import Route, sizes_of
from samp._call.held import Held
from samp._nested import leaves, rebuilt
from samp._torch import Tensor, is_compiling
from samp._trace.sizes import Source, UnknownSize
from samp._trace.trace import Kind, Layout, Trace

_NUMBERS = {"bool": False, "int": 0, "float": 0.0}
_SOME_ROWS = 2


class Specialization:
    """One trace, and its program. It serves every call that has the `fixed` sizes."""

    # The positions of the arguments that are shards.
    spread: tuple[int, ...] = ()
    # As for a `Staged`.
    weights: Values = ()
    pieces: Values = ()

    def __init__(self, traced: Trace, kinds: Values, fuse: bool, held: Held | None) -> None:
        # The functions that give its gradients, unless it is itself of one of them.
        self.forward: Any = None
        self.backward: Any = None
        assert traced.text is not None
        self.program = program.while_used(traced.text.with_lines, None, fuse)
        self.function = self.program._function
        self.text, self.sources = traced.text.plain, traced.text.sources
        # Its tensors follow the arguments. The watch sees to their sizes.
        self.held, count = held, len(kinds)
        kinds += tuple(held.kinds) if held else ()
        self.fixed = {at: size for at, size in traced.fixed.items() if at[0] < count}
        self.compared = [pair for pair in traced.compared if max(pair)[0] < count]
        self.record, self.nesting = traced.record, Nesting(traced.layout)
        stand_ins = [
            _stand_in(each, kinds[each], traced.fixed) if type(each) is int else each.kind()
            for each in self.sources
        ]
        # A source past the inputs is the number that sizes results which no op ties to a tensor.
        self.results = self.function.plan((*stand_ins, _SOME_ROWS), None)
        self._loose = [i for i, v in enumerate(self.results) if v.source == len(self.sources)]
        # Python may know that they have an argument's rows.
        loose = {traced.rows_like[each] for each in self._loose}
        if len(loose) > 1:
            raise ValueError(
                f"{self.function.name}: results that no argument's values decide have different "
                "row counts; return them from separate functions"
            )
        self.rows_like = loose.pop() if loose else None
        # A route sees no batch, and compares no row counts.
        is_of_batch = any(kind[2] > 1 for kind in kinds if isinstance(kind, tuple))
        self.route = None if is_of_batch or self.compared else self._route(len(kinds))

    def run(self, arguments: Values, out: Values | None) -> Any:
        inputs = inputs_from(self.sources, arguments)
        if self.rows_like is None:
            return self.nesting(self.function.call(None, out, *inputs, None))
        rows = batches.rows_of(arguments[self.rows_like], batches.batch_among(arguments))
        flat = list(self.function.call(None, out, *inputs, batches.rows_in(rows)))
        for index in self._loose if out is None and len(rows) > 1 else ():
            flat[index] = flat[index].reshape(*rows, *flat[index].shape[1:])
        return self.nesting(tuple(flat))

    def _route(self, argument_count: int) -> Route:
        """`run`, for plain tensors."""
        if self.held:
            return Route(sizes_of(self.fixed), self._run_with_held)
        later = itertools.count(argument_count)
        places = tuple(each if type(each) is int else next(later) for each in self.sources)
        formulas = tuple(each for each in self.sources if type(each) is not int)
        compute = functools.partial(inputs_from, formulas) if formulas else None
        sizes, nest, callee = sizes_of(self.fixed), self.nesting.quickly, self.function
        return Route(sizes, nest, callee.address, places, self.rows_like, compute, callee)

    def _run_with_held(self, arguments: Values, out: Values | None) -> Any:
        """None if one of them needs a gradient."""
        assert self.held is not None
        arguments = self.held.checked(self.function.name, arguments)
        return None if out is None and wanted_among(arguments) else self.run(arguments, out)

    def explain(self) -> str:
        return self.program.explain()


def holds_for(fixed: dict[Source, int], sizes: dict[Source, int]) -> bool:
    """Whether a call has the sizes that a trace fixed. Raises UnknownSize if that needs another."""
    if any(sizes.get(at, size) != size for at, size in fixed.items()):
        return False
    for at in fixed:
        if at not in sizes:
            raise UnknownSize(at)
    return True


def inputs_from(sources: Values, arguments: Values) -> Values:
    return tuple([arguments[v] if type(v) is int else v.evaluate(arguments) for v in sources])


def _stand_in(position: int, kind: Any, fixed: dict[Source, int]) -> Any:
    if isinstance(kind, str):
        return _NUMBERS[kind]
    shape = [fixed.get((position, axis), _SOME_ROWS) for axis in range(kind[1])]
    return SimpleNamespace(dtype=kind[0], shape=shape)


def kind_of(value: Any) -> Kind:
    if is_tensor(value):
        return str(value.dtype).rpartition(".")[2], len(value.shape), batches.row_rank(value)
    if value is None:
        return None
    return _torch.kind_of_number(value)


def flat_out(out: Any) -> Values:
    """An engine's flat tuple of tensors takes no copy."""
    if not isinstance(out, tuple):
        return leaves(out)
    for each in out:
        if type(each) is not Tensor:
            return leaves(out)
    return out


class Nesting:
    """Nests a program's results as the function returned them."""

    def __init__(self, layout: Layout | int) -> None:
        self.layout = layout
        # In a third of the time of a named tuple's own constructor.
        names: dict[str, Any] = {"new": tuple.__new__}

        def written(part: Any) -> str:
            if not isinstance(part, Layout):
                return "None" if part is None else f"flat[{part}]"
            parts = "".join(f"{written(each)}, " for each in part.parts)
            names[kind := f"kind{len(names)}"] = part.kind
            if part.kind is tuple:
                return f"({parts})"
            return f"[{parts}]" if part.kind is list else f"new({kind}, ({parts}))"

        # One expression, since an engine pays for it in every step. Dynamo cannot trace it.
        self.quickly: Callable[[Values], Any] = eval(f"lambda flat: {written(layout)}", names)

    def __call__(self, flat: Values) -> Any:
        return _nested(self.layout, flat) if is_compiling() else self.quickly(flat)


def _nested(layout: Layout | int | None, flat: Values) -> Any:
    if not isinstance(layout, Layout):
        return None if layout is None else flat[layout]
    return rebuilt(layout.kind, [_nested(each, flat) for each in layout.parts])
