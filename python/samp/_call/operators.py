"""`torch.ops.samp`, through which PyTorch's tracers and modes see a call."""

from collections.abc import Callable
from typing import Any

from samp._arguments import Values
from samp._torch import SYMBOLIC_TYPES, Tensor, is_compiling, torch
from samp._types import TYPE_NAMES

registry: Any = torch.library.Library("samp", "DEF") if torch else None


def define(name: str, signature: str, run: Callable[..., Any], trace: Callable[..., Any]) -> Any:
    """Returns `torch.ops.samp.NAME`, or None without PyTorch."""
    if registry is None:
        return None
    # Inductor may otherwise hand over a transposed layout, whose rows are not contiguous.
    registry.define(name + signature, tags=(torch.Tag.needs_fixed_stride_order,))
    registry.impl(name, run, "CompositeExplicitAutograd")
    torch.library.register_fake(f"samp::{name}", trace, lib=registry)
    return getattr(torch.ops.samp, name).default


def keep_in_order(name: str) -> None:
    """For a collective. Inductor orders a graph by its tensors' sizes, which differ by rank."""
    if hasattr(registry, "_register_effectful_op"):
        registry._register_effectful_op(f"samp::{name}", torch._library.effects.EffectType.ORDERED)


class Operators:
    """`samp::NAME` allocates its results, and `samp::NAME_into` writes those that it is given.

    Each takes `leading`, then `option` or the tensors to write, and then `trailing`. `find` takes
    the same, with None in the middle for the second, and gives a Target, its operands and the
    `index_type`.
    """

    def __init__(
        self,
        name: str,
        leading: str,
        option: str,
        trailing: str,
        find: Callable[..., tuple[Any, Values, str | None]],
        is_collective: bool = False,
    ) -> None:
        place = len(leading.split(","))

        def run(*given: Any) -> list[Any]:
            target, operands, index_type = find(*given)
            return list(target.run(operands, index_type, None))

        def allocate(*given: Any) -> list[Any]:
            target, operands, index_type = find(*given)
            return list(target.allocate(operands, index_type))

        def write(*given: Any) -> None:
            target, operands, _ = find(*given[:place], None, *given[place + 1 :])
            target.run(operands, None, tuple(given[place]))

        def write_copies(*given: Any) -> list[Any]:
            copies = [each.clone() for each in given[place]]
            write(*given[:place], copies, *given[place + 1 :])
            return copies

        self._allocating = define(name, f"({leading}{option}{trailing}) -> Tensor[]", run, allocate)
        self._into_copies = define(
            f"_{name}_into_copies",
            f"({leading}, Tensor[] out{trailing}) -> Tensor[]",
            write_copies,
            lambda *given: [torch.empty_like(each) for each in given[place]],
        )
        self._into = None
        if not is_collective:
            schema = f"({leading}, Tensor(a!)[] out{trailing}) -> ()"
            self._into = define(f"{name}_into", schema, write, lambda *_: None)
        else:
            # Inductor cannot keep an operator in order that writes to its arguments.
            keep_in_order(name)
            keep_in_order(f"_{name}_into_copies")

    def call(self, leading: Values, option: Values, trailing: Values, out: Values | None) -> Values:
        if out is None:
            return tuple(self._allocating(*leading, *option, *trailing))
        tensors = [each if isinstance(each, Tensor) else torch.as_tensor(each) for each in out]
        # TorchScript does not see a write to the tensors of a list, and drops the call.
        if self._into is not None and (is_compiling() or not torch._C._is_tracing()):
            self._into(*leading, tensors, *trailing)
        else:
            copies = self._into_copies(*leading, [each.detach() for each in tensors], *trailing)
            for tensor, copy in zip(tensors, copies, strict=True):
                tensor.copy_(copy)
        return out


def is_watched() -> bool:
    """Whether a tracer or a mode expects to see every operator."""
    return bool(
        is_compiling()
        or torch._C._len_torch_dispatch_stack()
        or torch._C._is_tracing()
        or torch._C._are_functorch_transforms_active()
        or (torch._C._is_torch_function_mode_enabled() and not _only_sets_default_device())
    )


def _only_sets_default_device() -> bool:
    modes = torch.overrides._get_current_function_mode_stack()
    return all(type(mode).__name__ == "DeviceContext" for mode in modes)


def is_needed(owner: str, first: Any, tensors: list[Any]) -> bool:
    """Whether a call is watched, or has a tensor that may hold no memory."""
    if isinstance(first, Tensor):
        if is_watched():
            return True
        # The dispatcher would skip the launch, and leave real results unwritten.
        has_meta = any(each.is_meta for each in tensors)
        if has_meta and any(each.ndim and not each.is_meta for each in tensors):
            raise ValueError(f"{owner}: expected one device, but only some tensors are on 'meta'")
        return has_meta or any(type(each) not in (Tensor, torch.nn.Parameter) for each in tensors)
    if not is_compiling() and is_watched():
        raise TypeError(
            f"{owner}: PyTorch can trace a call only if its first tensor is PyTorch's, "
            f"got {type(first).__name__}"
        )
    return False


def as_input(where: str, value: Any, number_type: str | None, first: Any) -> Any:
    """An operator takes tensors only, and a traced number may be symbolic."""
    if value is None:
        return None
    if isinstance(value, Tensor):
        return value.detach()
    if not isinstance(value, (int, float, *SYMBOLIC_TYPES)):
        return torch.as_tensor(value)
    return _repeated(where, value, str(number_type), first)


def _repeated(where: str, value: Any, number_type: str, first: Any) -> Any:
    name = "i32" if number_type == "top_k" else number_type
    dtype = first.dtype if name == "first" else getattr(torch, TYPE_NAMES[name])
    if dtype.is_floating_point:
        # By way of f32, since `full` refuses what would round to infinity.
        return torch.full((), value, dtype=torch.float32, device=first.device).to(dtype)
    if isinstance(value, (float, torch.SymFloat)):
        raise ValueError(f"{where}: expected an integer, got a floating-point number")
    if number_type == "top_k":
        value = max(0, min(value, 2**31 - 1))
    return torch.full((), value, dtype=dtype, device=first.device)
