"""A processor as a step of a program: a form, which is static, and operands, which may change.

`generate` makes new processors in each call, and users change their attributes between tokens.
With numbers and tensors as operands, neither is traced or compiled again.
"""

import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import torch

import samp


class Number(NamedTuple):
    """An int or a bool that is an operand. Finite floats are so by themselves."""

    value: Any


class Constant(NamedTuple):
    value: Any


class PerRow(NamedTuple):
    """A tensor with a row for each sequence."""

    tensor: Any
    # Unless the program takes any.
    width: int | None = None


class _Operand(NamedTuple):
    type: Any
    shape: Any = None


class Form(NamedTuple):
    kind: type
    # Libraries patch it.
    call: Any
    settings: tuple[tuple[str, Any], ...]


class Step(NamedTuple):
    form: Form
    operands: list[Any]
    # Makes the same step in the forms that other lengths or numbers would give it.
    others: Callable[[], list["Step"]] = list


def step(kind: type, settings: dict[str, Any], device: Any) -> Step:
    """The settings are attributes, but for `input_ids` and `acts`, which can turn the step off."""
    operands: list[Any] = []
    static = tuple([(name, _split(each, operands, device)) for name, each in settings.items()])
    return Step(Form(kind, kind.__call__, static), operands)


def joined(chain: list[Step], rows: Any = None) -> tuple[list[Any], tuple[Form, ...]]:
    """The operands and the forms. `rows` picks some of the sequences."""
    operands = [
        (each.tensor if rows is None else each.tensor[rows]) if type(each) is PerRow else each
        for link in chain
        for each in link.operands
    ]
    return operands, tuple([link.form for link in chain])


class Rebuilt(NamedTuple):
    """A step within a trace."""

    processor: Any
    # Or a number, for a processor that only asks their length.
    ids: Any
    acts: Any

    def applied_to(self, scores: Any) -> Any:
        ids = scores[:, : self.ids] if type(self.ids) is int else self.ids
        processed = self.processor(ids, scores)
        return processed if self.acts is True else samp.where(self.acts, processed, scores)


def rebuilt(forms: tuple[Form, ...], operands: tuple[Any, ...]) -> list[Rebuilt]:
    rest, chain = iter(operands), []
    for form in forms:
        settings = {name: _rebuilt(each, rest) for name, each in form.settings}
        ids, acts = settings.pop("input_ids", None), settings.pop("acts", True)
        chain.append(Rebuilt(object.__new__(form.kind), ids, acts))
        vars(chain[-1].processor).update(settings)
    return chain


def _split(value: Any, operands: list[Any], device: Any) -> Any:
    """What is static of a value. The rest joins the operands."""
    if type(value) is Constant:
        return value.value
    if type(value) is PerRow:
        operands.append(value)
        return _Operand(value.tensor.dtype, ("rows", value.width))
    if isinstance(value, float) and math.isfinite(value):
        value = Number(float(value))
    if type(value) is Number:
        operands.append(value.value)
        return _Operand(type(value.value))
    if isinstance(value, torch.Tensor) and value.ndim <= 1:
        operands.append(value.to(device).contiguous())
        return _Operand(value.dtype, value.shape)
    if isinstance(value, (list, tuple)):
        return tuple([_split(each, operands, device) for each in value])
    if value is None or isinstance(value, (int, float)):
        return value
    raise TypeError(f"it reads a {type(value).__name__}")


def _rebuilt(static: Any, operands: Iterator[Any]) -> Any:
    if type(static) is _Operand:
        return next(operands)
    return [_rebuilt(each, operands) for each in static] if type(static) is tuple else static
