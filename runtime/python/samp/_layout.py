"""The shapes of results. It reads only shapes and types, so it also serves traced tensors."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

Shape = tuple[int, ...]

# samp's name for each type, and the name that NumPy and the frameworks share.
TYPE_NAMES = {
    "f32": "float32",
    "f16": "float16",
    "bf16": "bfloat16",
    "i32": "int32",
    "i64": "int64",
    "bool": "bool",
}


class Slot(NamedTuple):
    """Slots of one group have one row count."""

    name: str
    group: int
    is_logits: bool
    # Set if a number may stand for the tensor: the type that it then has.
    number_type: str | None


class Operand(NamedTuple):
    name: str
    dtype: str
    rank: int
    rows: int | None
    cols: int
    fill: int | None


def is_number(slot: Slot, value: Any) -> bool:
    if slot.number_type is None or value is None:
        return False
    # torch.compile can trace only the first test on a symbolic number.
    return isinstance(value, (int, float)) or not hasattr(value, "__dlpack__")


@functools.cache
def _type_name(dtype: object) -> str:
    shared = str(dtype).rpartition(".")[2]
    return next((ours for ours, theirs in TYPE_NAMES.items() if theirs == shared), shared)


class Layout:
    """Which dimensions of one call's tensors are rows. Operands.cpp follows the same rule."""

    def __init__(self, owner: str, slots: Sequence[Slot], inputs: Sequence[Any]) -> None:
        self.owner = owner
        self.rows: dict[int, Shape] = {}
        given = [
            (slot, value)
            for slot, value in zip(slots, inputs, strict=True)
            if value is not None and not is_number(slot, value)
        ]
        for slot, tensor in given:
            if not hasattr(tensor, "__dlpack__"):
                raise TypeError(
                    f"{owner}: {slot.name}: expected a tensor, got {type(tensor).__name__}"
                )
            if slot.is_logits and len(tensor.shape) == 0:
                raise ValueError(f"{owner}: {slot.name}: expected rank 1 or more, got rank 0")
            if slot.is_logits:
                self.rows.setdefault(slot.group, tuple(tensor.shape)[:-1])
        for slot, tensor in given:
            self.rows.setdefault(slot.group, tuple(tensor.shape)[:1])

    def row_type(self, slot: Slot, tensor: Any) -> tuple[str, int, int]:
        """The type, rank and columns once the leading dimensions are folded into rows."""
        if is_number(slot, tensor):
            return str(slot.number_type), 1, 1
        dtype = _type_name(tensor.dtype)
        if dtype not in TYPE_NAMES:
            raise ValueError(f"{self.owner}: {slot.name}: the type {dtype} is not supported")
        shape, rows = tuple(tensor.shape), self.rows[slot.group]
        leading = len(rows) if len(rows) != 1 and shape[: len(rows)] == rows else 1
        rank = len(shape) - leading + 1
        return dtype, rank, int(shape[-1]) if rank > 1 else 1

    def state_rows(self, group: int, name: str, rows: int | None) -> None:
        """For a group whose row count no input gives."""
        if rows is None:
            return
        if rows < 0:
            raise ValueError(f"{self.owner}: {name}: expected 0 or more, got {rows}")
        self.rows.setdefault(group, (rows,))

    def shape(self, slot: Slot, output: Operand, hint: str) -> Shape:
        rows = self.rows.get(slot.group, None if output.rows is None else (output.rows,))
        if rows is None:
            raise ValueError(
                f"{self.owner}: no input decides the rows of {slot.name}; give {hint} or out"
            )
        return (*rows, output.cols) if output.rank == 2 else rows
