"""An op of the library's table, and its PyTorch operators."""

from typing import Any

from samp import _torch
from samp._arguments import Values
from samp._callee import Callee
from samp._native import library
from samp._tracer.errors import unsupported
from samp._tracer.library_ops import trace_op

_SCHEMA_TYPES = {"integer": "int?", "flag": "bool", "number": "Scalar?", "rows": "SymInt?"}


class Op(Callee):
    """`samp::NAME` allocates its results, and `samp::NAME_into` writes the caller's."""

    def __init__(self, name: str) -> None:
        super().__init__(library.load_op(name))
        shared = ", ".join(
            [f"Tensor? {each.name}" for each in self.inputs]
            + [f"{_SCHEMA_TYPES[each.kind]} {each.name}" for each in self.attributes]
        )
        self._operator = _torch.define(
            name,
            f"({shared}, str? index_type) -> Tensor[]",
            lambda *given: list(self.run(given[:-1], given[-1], None)),
            lambda *given: self.trace(given[:-1], given[-1]),
        )
        self._writer = _torch.Writer(
            name, shared, lambda *given: self.run(given[:-1], None, given[-1])
        )

    def record(self, operands: Values, index_type: str | None, out: Values | None) -> Values:
        if out is not None:
            unsupported(f"{self.name}: out= cannot be traced; return the result")
        count = len(self.inputs)
        inputs = list(zip(self.inputs, operands[:count], strict=True))
        attributes = list(zip(self.attributes, operands[count:], strict=True))
        return trace_op(self.name, inputs, attributes, index_type)

    def call_operator(self, inputs: list[Any], attributes: Values, index_type: str | None) -> Any:
        return self._operator(*inputs, *attributes, index_type)

    def call_operator_into(self, inputs: list[Any], attributes: Values, out: Values) -> None:
        self._writer.write((*inputs, *attributes), out)
