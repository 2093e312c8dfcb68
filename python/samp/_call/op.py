"""An op of the library's table, and its PyTorch operators."""

from typing import Any

from samp._arguments import Values
from samp._call import op_functions, operators
from samp._call.callee import Callee
from samp._native import library
from samp._trace.errors import unsupported
from samp._trace.library_ops import trace_op
from samp._trace.stand_ins import call_op

_SCHEMA_TYPES = {"integer": "int?", "flag": "bool", "number": "Scalar?", "rows": "SymInt?"}


class Op(Callee):
    def __init__(self, name: str) -> None:
        description, trailing_inputs, trailing_flags = library.load_op(name)
        super().__init__(description)
        self._leading = len(self.inputs) - trailing_inputs
        self._leading_attributes = len(self.attributes) - trailing_flags
        attributes = self.attributes[: self._leading_attributes]
        trailing = "".join(f", Tensor? {each.name}=None" for each in self.inputs[self._leading :])
        trailing += "".join(f", bool {v.name}=False" for v in self.attributes[len(attributes) :])
        leading = ", ".join(
            [f"Tensor? {each.name}" for each in self.inputs[: self._leading]]
            + [f"{_SCHEMA_TYPES[each.kind]} {each.name}" for each in attributes]
        )
        self._operators = operators.Operators(
            name, leading, ", str? index_type", trailing, self._from_operator
        )

    def record(self, operands: Values, index_type: str | None, out: Values | None) -> Values:
        if out is not None:
            unsupported(f"{self.name}: out= cannot be traced; return the result")
        count = len(self.inputs)
        inputs = list(zip(self.inputs, operands[:count], strict=True))
        attributes = list(zip(self.attributes, operands[count:], strict=True))
        return call_op(trace_op, self.name, inputs, attributes, index_type)

    def differentiable(self, operands: Values, index_type: str | None) -> Values:
        return op_functions.differentiable(self, operands, index_type)

    def call_operator(self, operands: Values, index_type: str | None, out: Values | None) -> Values:
        inputs, attributes = operands[: len(self.inputs)], operands[len(self.inputs) :]
        leading = inputs[: self._leading] + attributes[: self._leading_attributes]
        trailing = inputs[self._leading :] + attributes[self._leading_attributes :]
        return self._operators.call(leading, (index_type,), trailing, out)

    def _from_operator(self, *given: Any) -> tuple[Callee, Values, str | None]:
        place, count = self._leading + self._leading_attributes, len(self.inputs) - self._leading
        # The dispatcher leaves out the last arguments if they have their defaults.
        defaults = [None] * count + [False] * (len(self.attributes) - self._leading_attributes)
        trailing = (*given[place + 1 :], *defaults[len(given) - place - 1 :])
        inputs = (*given[: self._leading], *trailing[:count])
        return self, (*inputs, *given[self._leading : place], *trailing[count:]), given[place]
