"""Programs written in the samp dialect."""

import hashlib
from collections.abc import Sequence
from typing import Any

from samp import _torch
from samp._frameworks import framework_of
from samp._layout import Layout, Operand, Slot
from samp._native import library

# By the hash of their text, which is how a traced graph names them in any process.
_programs: dict[str, "Program"] = {}


class Program:
    """A compiled function. Get one from `samp.compile`."""

    def __init__(self, key: str, mlir: str, function: str, fuse: bool) -> None:
        name, self._launcher, self._explain, *lists = library.compile_program(mlir, function, fuse)
        self._key = key
        self._name = str(name)
        self._inputs, self._outputs = ([Slot(*each) for each in slots] for slots in lists[:2])
        self._results = [Operand(*each) for each in lists[2]]
        self.input_names = tuple(str(slot.name) for slot in self._inputs)
        self.output_names = tuple(str(slot.name) for slot in self._outputs)

    def __call__(self, *inputs: Any, out: Any = None, rows: int | None = None) -> Any:
        """The function's one result, or a tuple of them; `out` has the same form.

        `rows` sizes results whose row count no input gives, such as that of `expand`.
        """
        if len(inputs) != len(self._inputs):
            raise TypeError(
                f"{self._name}: expected the inputs {self.input_names}, got {len(inputs)}"
            )
        if out is not None and not isinstance(out, (tuple, list)):
            out = (out,)
        if not _torch.needs_operator(inputs[0]):
            out = self._run(inputs, rows, out)
        elif out is None:
            out = _operator(self._key, _torch.detached(inputs), rows)
        else:
            _operator_into(self._key, _torch.detached(inputs), list(out))
        return out[0] if len(out) == 1 else tuple(out)

    def explain(self) -> str:
        """How many launches and reads it takes on the default device, and what prevented merges."""
        return str(self._explain())

    def _allocate(self, inputs: Sequence[Any], rows: int | None) -> list[Any]:
        framework = framework_of(self._name, self.input_names[0], inputs[0])
        layout = Layout(self._name, self._inputs, inputs)
        results = []
        for slot, each in zip(self._outputs, self._results, strict=True):
            if each.rows is None:
                layout.state_rows(slot.group, "rows", rows)
            shape = layout.shape(slot, each, "rows")
            results.append(framework.allocate(inputs[0], shape, each.dtype, each.fill))
        return results

    def _run(self, inputs: Sequence[Any], rows: int | None, out: Sequence[Any] | None) -> Any:
        if out is None:
            out = self._allocate(inputs, rows)
        framework = framework_of(self._name, self.input_names[0], inputs[0])
        if scratch_bytes := framework.launch(self._launcher, inputs, None, *out):
            scratch = framework.allocate(inputs[0], (scratch_bytes,), "bool", None)
            framework.launch(self._launcher, inputs, scratch, *out)
        return out


def compile(mlir: str, *, function: str | None = None, fuse: bool = True) -> Program:
    """Parses, verifies and fuses. Kernels are compiled by the first call that needs them.

    `function` picks one of several. With `fuse=False` every op is a launch of its own.
    """
    if not isinstance(mlir, str):
        raise TypeError(f"expected MLIR text, got {type(mlir).__name__}")
    key = hashlib.sha256(repr((mlir, function, fuse)).encode()).hexdigest()
    if key not in _programs:
        program = Program(key, mlir, function or "", fuse)
        if not program.input_names:
            raise ValueError("the program has no input, so nothing gives its device")
        _programs.setdefault(key, program)
    return _programs[key]


def _run_into(key: str, inputs: list[Any], out: list[Any]) -> None:
    _programs[key]._run(inputs, None, out)


_operator = _torch.define(
    "program",
    "(str key, Tensor[] inputs, SymInt? rows) -> Tensor[]",
    lambda key, inputs, rows: _programs[key]._run(inputs, rows, None),
    lambda key, inputs, rows: _programs[key]._allocate(inputs, rows),
)
_operator_into = _torch.define(
    "program_into",
    "(str key, Tensor[] inputs, Tensor(a!)[] out) -> ()",
    _run_into,
    lambda *_: None,
)
