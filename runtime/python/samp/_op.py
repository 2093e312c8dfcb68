"""Calls an op of the library's table."""

import functools
from typing import Any, NamedTuple

from samp import _torch
from samp._frameworks import framework_of
from samp._layout import Layout, Operand, Shape, Slot, is_number
from samp._native import library
from samp._torch import Tensor, is_tracing

Values = tuple[Any, ...]
# The shape, the type and the fill of a result.
Buffer = tuple[Shape, str, int | None]

_MAX_REMEMBERED = 4096
_SCHEMA_TYPES = {"integer": "int?", "flag": "bool", "number": "Scalar?"}


class Attribute(NamedTuple):
    name: str
    kind: str
    # Set if it only states the row count of that group.
    group: int | None


@functools.lru_cache(maxsize=_MAX_REMEMBERED, typed=True)
def _outputs(name: str, inputs: Values, index_type: str | None, *attributes: Any) -> list[Operand]:
    return [Operand(*each) for each in library.outputs_of_op(name, inputs, attributes, index_type)]


class Op:
    def __init__(self, name: str) -> None:
        self.name = name
        self.launcher, inputs, outputs, attributes = library.load_op(name)
        self.inputs = [Slot(*each) for each in inputs]
        self.outputs = [Slot(*each) for each in outputs]
        self.attributes = [Attribute(*each) for each in attributes]
        self._recent: dict[Values, list[Buffer]] = {}
        self._define_operators()

    def call(self, index_type: str | None, out: Values | None, *operands: Any) -> Values:
        """Takes the inputs and then the attributes, in the table's order, with None if absent."""
        # An engine's call. Each step here costs host time in its decoding loop.
        if type(operands[0]) is Tensor and isinstance(out, tuple) and not is_tracing():
            self.launcher(*(operands + out))
            return out

        inputs, attributes = operands[: len(self.inputs)], operands[len(self.inputs) :]
        if out is not None and not isinstance(out, (tuple, list)):
            raise TypeError(f"{self.name}: out: expected a tuple of tensors")
        if not _torch.needs_operator(inputs[0]):
            return self._run(inputs, attributes, index_type, out)
        tensors = _torch.detached(self._with_tensors_for_numbers(inputs))
        if out is None:
            return tuple(self._operator(*tensors, *attributes, index_type))
        self._operator_into(*tensors, *attributes, list(out))
        return out

    def _with_tensors_for_numbers(self, inputs: Values) -> Values:
        """An operator takes tensors only, and a traced number may be symbolic."""
        rows = Layout(self.name, self.inputs, inputs).rows
        return tuple(
            _torch.repeated(value, rows[slot.group], slot.number_type, inputs[0].device)
            if is_number(slot, value)
            else value
            for slot, value in zip(self.inputs, inputs, strict=True)
        )

    def _run(
        self, inputs: Values, attributes: Values, index_type: str | None, out: Values | None
    ) -> Values:
        framework = framework_of(self.name, self.inputs[0].name, inputs[0])
        if out is None:
            buffers = self._recent_buffers(inputs, attributes, index_type)
            out = tuple([framework.allocate(inputs[0], *each) for each in buffers])
        framework.launch(self.launcher, inputs, *attributes, *out)
        return out

    def _trace(self, inputs: Values, attributes: Values, index_type: str | None) -> list[Any]:
        framework = framework_of(self.name, self.inputs[0].name, inputs[0])
        buffers = self._buffers(inputs, attributes, index_type)
        return [framework.allocate(inputs[0], *each) for each in buffers]

    def _recent_buffers(
        self, inputs: Values, attributes: Values, index_type: str | None
    ) -> list[Buffer]:
        """Working out the shapes takes longer than the launch, so they are remembered."""
        types = [
            (each.dtype, *each.shape) if hasattr(each, "__dlpack__") else type(each)
            for each in inputs
        ]
        key = (index_type, attributes, *types)
        buffers = self._recent.get(key)
        if buffers is None:
            if len(self._recent) >= _MAX_REMEMBERED:
                self._recent.clear()
            buffers = self._recent[key] = self._buffers(inputs, attributes, index_type)
        return buffers

    def _buffers(self, inputs: Values, attributes: Values, index_type: str | None) -> list[Buffer]:
        if index_type not in (None, "i32", "i64"):
            raise ValueError(
                f"{self.name}: index_type: expected 'i32' or 'i64', got {index_type!r}"
            )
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
        # An op's last outputs may be optional.
        return [
            (layout.shape(slot, each, hint), each.dtype, each.fill)
            for slot, each in zip(self.outputs, outputs, strict=False)
        ]

    def _define_operators(self) -> None:
        """`samp::NAME` allocates its results, and `samp::NAME_into` writes the caller's."""
        parameters = [f"Tensor? {slot.name}" for slot in self.inputs] + [
            f"{_SCHEMA_TYPES[each.kind] if each.group is None else 'SymInt?'} {each.name}"
            for each in self.attributes
        ]
        shared = ", ".join(parameters)
        inputs, attributes = slice(len(self.inputs)), slice(len(self.inputs), -1)
        self._operator = _torch.define(
            self.name,
            f"({shared}, str? index_type) -> Tensor[]",
            lambda *given: list(self._run(given[inputs], given[attributes], given[-1], None)),
            lambda *given: self._trace(given[inputs], given[attributes], given[-1]),
        )
        self._operator_into = _torch.define(
            f"{self.name}_into",
            f"({shared}, Tensor(a!)[] out) -> ()",
            lambda *given: self.launcher(*given[:-1], *given[-1]),
            lambda *_: None,
        )
