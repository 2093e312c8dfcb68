"""Gets, for each call, the tensors that a traced function takes from outside its arguments."""

from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any

from samp._arguments import Values, first_tensor
from samp._torch import Tensor, check_has_no_tangent, is_compiling, torch
from samp._trace.device import DEVICE
from samp._trace.held import Recipe, Slot
from samp._trace.watch.reads import attempt
from samp._trace.watch.tensors import Step, replaced


class _Roots(ModuleType):
    """Dynamo makes an input of each attribute of a module, and reads it before each call."""

    getters: Sequence[Callable[[], Any]]

    def __getattr__(self, name: str) -> Any:
        if not name.startswith("root"):
            raise AttributeError(name)
        return attempt(self.getters[int(name.removeprefix("root"))])


class Held:
    # Set if the call takes any layout, as a product does a transposed weight.
    keeps_strides = False

    def __init__(self, recipe: Recipe, getters: Sequence[Callable[[], Any]]) -> None:
        self.names, self.kinds = recipe.names, recipe.kinds
        self._getters, self._arguments = getters, recipe.arguments
        self._steps = [_with_placeholders(each) for each in recipe.steps]
        self._constants = range(len(getters) - recipe.constants, len(getters))
        self._copies: dict[tuple[int, Any], Any] = {}
        self._roots = _Roots("samp's tensors")
        self._roots.getters = getters

    def fetch(self, arguments: Values) -> Values:
        first = first_tensor(arguments)
        device = first.device if isinstance(first, Tensor) else None
        if is_compiling():
            slots = [getattr(self._roots, f"root{i}") for i in range(len(self._getters))]
        else:
            slots = [get() for get in self._getters]
        for step in self._steps:
            slots += _run(step, slots, device)
        return tuple([self._fitted(at, slots[at], shape, device) for at, shape in self._arguments])

    def checked(self, owner: str, arguments: Values) -> Values:
        """The arguments, and then these tensors."""
        tensors = self.fetch(arguments)
        for name, each in zip(self.names, tensors, strict=True):
            check_has_no_tangent(owner, name, each)
        return (*arguments, *tensors)

    def _fitted(self, slot: int, tensor: Any, shape: Values | None, device: Any) -> Any:
        """A trace serves every device and layout."""
        if device is not None and tensor.device != device and (tensor.ndim or not tensor.is_cpu):
            is_kept = not is_compiling() and slot in self._constants
            tensor = self._copy_of(slot, tensor, device) if is_kept else tensor.to(device)
        tensor = tensor if shape is None else tensor.reshape(shape)
        is_taken = self.keeps_strides or tensor.ndim == 0 or tensor.stride(-1) == 1
        return tensor if is_taken else tensor.contiguous()

    def _copy_of(self, slot: int, constant: Any, device: Any) -> Any:
        if (slot, device) not in self._copies:
            with torch.inference_mode(False), torch.utils._python_dispatch._disable_current_modes():
                self._copies[slot, device] = constant.to(device)
        return self._copies[slot, device]


_CALLS_DEVICE = Slot(-1)


def _with_placeholders(step: Step) -> Step:
    given = step.arguments, step.keywords
    arguments, keywords = replaced(
        given,
        lambda v: v is DEVICE or type(v) is Slot,
        lambda v: _CALLS_DEVICE if v is DEVICE else v,
    )
    return step._replace(arguments=arguments, keywords=keywords)


def _run(step: Step, slots: list[Any], device: Any) -> list[Any]:
    """Gives the tensors that it makes."""
    arguments, keywords = replaced(
        (step.arguments, step.keywords),
        lambda each: isinstance(each, Slot),
        lambda each: (device or "cpu") if each.place < 0 else slots[each.place],
    )
    with torch.set_grad_enabled(step.has_gradient and torch.is_grad_enabled()):
        result = step.function(*arguments, **keywords)
    made: list[Any] = []
    replaced(result, lambda each: isinstance(each, Tensor), made.append)
    return [each for each, is_new in zip(made, step.results, strict=True) if is_new]
