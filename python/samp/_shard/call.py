"""A call that the ranks have agreed on, and its PyTorch operators."""

import hashlib
from typing import Any, NamedTuple

from samp._arguments import Values
from samp._call import batches, dynamo, operators, results
from samp._call.callee import Target
from samp._call.specialization import inputs_from
from samp._shard.exchanges import Exchange
from samp._shard.operands import are_shards
from samp._shard.peers import Group, Meeting, is_capturing, waits_on_host
from samp._torch import Tensor, torch
from samp._trace.sizes import Source
from samp._types import TYPE_NAMES


class Bound(NamedTuple):
    """For a program that takes a number for `top_k`, which the host can hold against the bound."""

    positions: tuple[int, ...]
    most: int
    # The same program with whole rows, for any other number.
    call: "Call"


class InSteps(NamedTuple):
    """Takes the place of a `Call` for a `Staged`, whose programs agree on their own calls."""

    fixed: dict[Source, int]
    whole_sizes: dict[Source, int]
    spread_arguments: tuple[int, ...]

    def is_of(self, trace: Any) -> bool:
        return trace.program is None


class Call(Target):
    """It serves every row count. `trace` is the specialization of the program for whole rows."""

    def __init__(
        self,
        key: str,
        trace: Any,
        fixed: dict[Source, int],
        group: Group,
        exchange: Exchange,
        sharded: list[int],
        sharded_results: tuple[int, ...],
        own_results: list[results.Result],
        unrelated: Values,
    ) -> None:
        # A key also tells what the results are, since PyTorch keeps compiled graphs on disk.
        self.key, self.nesting, self.exchange = key, trace.nesting, exchange
        self.fixed, self.whole_sizes = fixed, trace.fixed
        self.beyond_bound: Bound | None = None
        # Which of the function's arguments and results are this rank's columns.
        self.spread_arguments = tuple([trace.sources[each] for each in sharded])
        self.is_spread = tuple([i in sharded_results for i in range(len(own_results))])
        self.name, self.inputs = trace.function.name, trace.function.inputs
        self._output_names, self._sources = trace.function.output_names, trace.sources
        self._group, self._sharded, self._results = group, sharded, own_results
        self._digest = f"one whose hash is {digest(trace.text)[:8]}"
        self._identity, self._unrelated = _identity(trace), unrelated
        self._has_run, self._is_on_host = False, waits_on_host(group)
        dynamo.named[key] = self

    def is_of(self, trace: Any) -> bool:
        return trace.program is not None and self._identity == _identity(trace)

    def __call__(self, arguments: Values, out: Values | None, is_plain: bool = True) -> Any:
        """Takes the function's arguments, and gives its results."""
        if bound := self.beyond_bound:
            for each in bound.positions:
                if not 1 <= arguments[each] <= bound.most:
                    return bound.call(arguments, out, is_plain)
        try:
            inputs = inputs_from(self._sources, arguments)
        except (ArithmeticError, IndexError, ValueError):
            with Meeting(self._group, self.name).sharing_errors():
                raise
        flat = self._exchange(inputs, out) if is_plain else self.run_in_sight(inputs, None, out)
        return self.nesting(flat)

    def call_operator(self, operands: Values, index_type: str | None, out: Values | None) -> Values:
        return _operators.call((dynamo.pin(self.key), list(operands)), (), (), out)

    def run(self, operands: Values, index_type: str | None, out: Values | None) -> Values:
        with torch.no_grad():
            resolved = [v.resolve_neg() if isinstance(v, Tensor) else v for v in operands]
            return self._exchange(tuple(resolved), out)

    def _exchange(self, inputs: Values, out: Values | None) -> Values:
        # Strides, devices, `out` and strict mode are checked only by running.
        is_careful = not self._has_run or self._is_on_host or self._is_in_doubt()
        meeting = Meeting(self._group, self.name, is_careful)
        with meeting.sharing_errors():
            if is_careful:
                meeting.compare("a run of", self._facts(inputs))
                self._check_unrelated(meeting, inputs)
            if out is None:
                out = self.allocate(inputs)
            else:
                self._check_out(inputs, out)
            self.exchange(meeting, inputs, out)
            if is_careful:
                meeting.share("the end of")
        self._has_run = True
        return out

    def _is_in_doubt(self) -> bool:
        return bool(self._unrelated) and not is_capturing()

    def _check_unrelated(self, meeting: Meeting, inputs: Values) -> None:
        if self._unrelated and are_shards(meeting, self, inputs, self._unrelated):
            self._unrelated = ()

    def _plan(self, inputs: Values) -> list[results.Result]:
        batch = tuple(inputs[self._sharded[0]].shape)[:-1]
        return [
            each._replace(dimensions=len(batches.rows_of(inputs[each.source], batch)))
            if len(batch) > 1 and each.source is not None
            else each
            for each in self._results
        ]

    def allocate(self, inputs: Values, index_type: None = None) -> Values:
        return results.allocate(self._plan(inputs), inputs, inputs[self._sharded[0]])

    def _check_out(self, inputs: Values, out: Values) -> None:
        """Some results are copied into place, and a copy would convert or broadcast."""
        name, device = self.name, inputs[self._sharded[0]].device
        if len(out) != len(self._results):
            raise ValueError(f"{name}: out: expected {len(self._results)} tensors, got {len(out)}")
        for label, result, given in zip(self._output_names, self._plan(inputs), out, strict=True):
            shape, dtype = result.shape(inputs), getattr(torch, TYPE_NAMES[result.dtype])
            if given.shape != shape or given.dtype != dtype or given.device != device:
                raise ValueError(
                    f"{name}: out: expected {label} to be {dtype} {list(shape)} on {device}"
                    f", got {given.dtype} {list(given.shape)} on {given.device}"
                )

    def _facts(self, inputs: Values) -> dict[str, Any]:
        logits = inputs[self._sharded[0]]
        facts = {"the kind of device": logits.device.type}
        facts["the program"] = self._digest
        facts["the rows of the logits"] = " x ".join(map(str, logits.shape[:-1]))
        for slot, value in zip(self.inputs, inputs, strict=True):
            if not hasattr(value, "shape"):
                facts[slot.name] = repr(value)
            elif len(value.shape) > 0:
                facts[f"the number of rows of {slot.name}"] = value.shape[0]
        return facts


def digest(value: Any) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()


def _identity(trace: Any) -> Values:
    # By name, since a function may make its named tuple anew in each run.
    return trace.text, trace.fixed, repr((trace.nesting.layout, trace.sources))


_operators = operators.Operators(
    "sharded",
    "str key, Tensor[] inputs",
    "",
    "",
    lambda key, inputs, *_: (dynamo.pinned[key], tuple(inputs), None),
    is_collective=True,
)
