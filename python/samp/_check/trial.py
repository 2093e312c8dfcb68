"""Runs one call under each schedule that its program has loaded, and judges the results."""

import functools
import itertools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import torch

from samp._call.program import Program
from samp._call.specialization import inputs_from
from samp._check.compare import Expected
from samp._native import library


class Run(NamedTuple):
    # That of each launch.
    schedules: str
    results: tuple[Any, ...]


class Trial:
    """A program with its inputs."""

    def __init__(self, program: Program, inputs: Sequence[Any], rows: int | None = None) -> None:
        self.program, self.inputs, self.rows = program, inputs, rows
        self._expected = Expected(program, inputs, rows)
        self._right: Run | None = None

    @classmethod
    def of(cls, call: functools.partial[Any]) -> "Trial":
        """For a call of a traced function, whose very kernels it runs."""
        function: Any = call.func
        statics = {name: each for name, each in call.keywords.items() if name != "out"}
        arguments = function._checked(function._bind(call.args, statics), statics)
        traced = function._specialize(arguments, statics)
        arguments += traced.held.fetch(arguments) if traced.held else ()
        rows = None if traced.rows_like is None else len(arguments[traced.rows_like])
        return cls(traced.program, inputs_from(traced.sources, arguments), rows)

    def launch(self) -> tuple[Any, ...]:
        results = self.program(*self.inputs, rows=self.rows)
        return results if isinstance(results, tuple) else (results,)

    def runs(self) -> Iterator[Run]:
        """Any schedule is right for any rows, so a few rows reach those of large batches too."""
        for choice in itertools.count():
            library.pin_schedules(choice)
            try:
                results = self.launch()
            finally:
                choices, schedules = library.unpin_schedules()
            yield Run(str(schedules), results)
            if choice + 1 >= choices:
                return

    def fault_in(self, run: Run) -> str | None:
        """Results must agree with the reference, and to the bit with the first ones that did."""
        if self._right is not None and _have_equal_bits(run.results, self._right.results):
            return None
        fault = self._expected.fault_in(run.results)
        if fault is None and self._right is not None:
            fault = f"its bits differ from those under {self._right.schedules}"
        if fault is None:
            self._right = run
        return fault and f"under {run.schedules}, {fault}"

    def first_fault(self) -> str | None:
        return next(filter(None, map(self.fault_in, self.runs())), None)


def _have_equal_bits(left: Sequence[Any], right: Sequence[Any]) -> bool:
    def as_bytes(results: Sequence[Any]) -> Any:
        return torch.cat([each.reshape(-1).view(torch.uint8) for each in results])

    return bool(torch.equal(as_bytes(left), as_bytes(right)))
