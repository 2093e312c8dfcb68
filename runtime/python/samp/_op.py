"""Calls an op of the library's table."""

import functools
import operator
from typing import Any, NamedTuple

from samp import _torch
from samp._frameworks import framework_of
from samp._layout import Layout, Operand, Slot
from samp._native import library
from samp._torch import Tensor, is_tracing

Values = tuple[Any, ...]

_SCHEMA_TYPES = {"integer": "int", "flag": "bool", "number": "Scalar?"}


class Attribute(NamedTuple):
    name: str
    kind: str
    # Set if it only states the row count of that group.
    group: int | None


@functools.lru_cache(maxsize=4096, typed=True)
def _outputs(name: str, inputs: Values, index_type: str | None, *attributes: Any) -> list[Operand]:
    return [Operand(*each) for each in library.outputs_of_op(name, inputs, attributes, index_type)]


class Op:
    def __init__(self, name: str) -> None:
        self.name = name
        self.launcher, inputs, outputs, attributes = library.load_op(name)
        self.inputs = [Slot(*each) for each in inputs]
        self.outputs = [Slot(*each) for each in outputs]
        self.attributes = [Attribute(*each) for each in attributes]
        self._define_operators()

    def call(
        self, inputs: Values, attributes: Values, index_type: str | None, out: Values | None
    ) -> Values:
        """Inputs and attributes are in the table's order, with None for an absent one."""
        # An engine's call. Each step here costs host time in its decoding loop.
        if type(inputs[0]) is Tensor and type(out) is tuple and not is_tracing():
            self.launcher(*inputs, *attributes, *out)
            return out

        if out is not None and not isinstance(out, (tuple, list)):
            raise TypeError(f"{self.name}: out: expected a tuple of {len(self.outputs)} tensors")
        if not _torch.needs_operator(inputs[0]):
            return self._run(inputs, attributes, index_type, out)
        if out is not None:
            self._operator_into(*_torch.detached(inputs), *attributes, *out)
            return out
        results = self._operator(*_torch.detached(inputs), *attributes, index_type)
        return (results,) if len(self.outputs) == 1 else tuple(results)

    def _run(
        self, inputs: Values, attributes: Values, index_type: str | None, out: Values | None
    ) -> Values:
        if out is None:
            out = self._allocate(inputs, attributes, index_type)
        framework = framework_of(self.name, self.inputs[0].name, inputs[0])
        framework.launch(self.launcher, inputs, *attributes, *out)
        return out

    def _allocate(self, inputs: Values, attributes: Values, index_type: str | None) -> Values:
        if index_type not in (None, "i32", "i64"):
            raise ValueError(
                f"{self.name}: index_type: expected 'i32' or 'i64', got {index_type!r}"
            )
        framework = framework_of(self.name, self.inputs[0].name, inputs[0])
        layout = Layout(self.name, self.inputs, inputs)
        types = tuple(
            None if tensor is None else layout.row_type(slot, tensor)
            for slot, tensor in zip(self.inputs, inputs, strict=True)
        )
        # Row counts change with every batch and may be symbolic, so they stay out of the key.
        hint = ""
        key = []
        for attribute, value in zip(self.attributes, attributes, strict=True):
            key.append(value if attribute.group is None else None)
            if attribute.group is not None:
                hint = attribute.name
                layout.state_rows(attribute.group, attribute.name, value)
        outputs = _outputs(self.name, types, index_type, *key)
        return tuple(
            framework.allocate(inputs[0], layout.shape(slot, each, hint), each.dtype, each.fill)
            for slot, each in zip(self.outputs, outputs, strict=True)
        )

    def _define_operators(self) -> None:
        """`samp::NAME` allocates its results, and `samp::NAME_into` writes the caller's."""
        parameters = [f"Tensor? {slot.name}" for slot in self.inputs] + [
            f"{_SCHEMA_TYPES[each.kind] if each.group is None else 'SymInt?'} {each.name}"
            for each in self.attributes
        ]
        written = [f"Tensor(a{i}!) out_{slot.name}" for i, slot in enumerate(self.outputs)]
        inputs, attributes = slice(len(self.inputs)), slice(len(self.inputs), len(parameters))
        unwrap = operator.itemgetter(0) if len(self.outputs) == 1 else tuple

        def run(*values: Any) -> Any:
            return unwrap(self._run(values[inputs], values[attributes], values[-1], None))

        def trace(*values: Any) -> Any:
            return unwrap(self._allocate(values[inputs], values[attributes], values[-1]))

        def run_into(*values: Any) -> None:
            self.launcher(*values)

        results = ", ".join(["Tensor"] * len(self.outputs))
        self._operator = _torch.define(
            self.name, f"({', '.join(parameters)}, str? index_type) -> ({results})", run, trace
        )
        self._operator_into = _torch.define(
            f"{self.name}_into",
            f"({', '.join(parameters + written)}) -> ()",
            run_into,
            lambda *_: None,
        )
