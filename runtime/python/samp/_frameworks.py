"""What differs between array libraries: how to allocate, and which stream is current."""

import functools
import sys
from collections.abc import Callable, Sequence
from typing import Any

import tvm_ffi

from samp._layout import TYPE_NAMES, Shape
from samp._native import library

_DLPACK_CUDA = 2


class Framework:
    """Any library with DLPack and NumPy's `empty` and `full`, such as JAX or Paddle."""

    def __init__(self, module: Any) -> None:
        self.module = module

    def allocate(self, like: Any, shape: Shape, dtype: str, fill: int | None) -> Any:
        options = {"dtype": self.dtype(dtype), **self.placement(like)}
        if fill is None:
            return self.module.empty(shape, **options)
        return self.module.full(shape, fill, **options)

    def dtype(self, name: str) -> Any:
        return getattr(self.module, TYPE_NAMES[name])

    def placement(self, like: Any) -> dict[str, Any]:
        return {"device": like.device}

    def launch(self, launcher: Callable[..., Any], inputs: Sequence[Any], *rest: Any) -> Any:
        result = launcher(*inputs, *rest)
        # Without DLPack's exchange API, the library's stream is unknown and cannot wait for ours.
        if not hasattr(inputs[0], "__dlpack_c_exchange_api__"):
            kind, index = inputs[0].__dlpack_device__()
            if kind == _DLPACK_CUDA:
                library.wait_for_gpu(index)
        return result


class Torch(Framework):
    """TVM FFI finds its current stream by itself."""

    def allocate(self, like: Any, shape: Shape, dtype: str, fill: int | None) -> Any:
        if fill is None:
            return like.new_empty(shape, dtype=self.dtype(dtype))
        return like.new_full(shape, fill, dtype=self.dtype(dtype))

    def launch(self, launcher: Callable[..., Any], inputs: Sequence[Any], *rest: Any) -> Any:
        return launcher(*inputs, *rest)


class NumPy(Framework):
    def dtype(self, name: str) -> Any:
        if name == "bf16":
            raise ValueError("NumPy has no bf16 to hold a result")
        return TYPE_NAMES[name]

    def placement(self, like: Any) -> dict[str, Any]:
        return {}

    def launch(self, launcher: Callable[..., Any], inputs: Sequence[Any], *rest: Any) -> Any:
        return launcher(*map(self._exportable, inputs), *rest)

    def _exportable(self, array: Any) -> Any:
        """Only DLPack 1.0, which NumPy has from 2.1 on, can export a read-only array."""
        if not isinstance(array, self.module.ndarray) or array.flags.writeable:
            return array
        try:
            return tvm_ffi.from_dlpack(array.__dlpack__(max_version=(1, 0)))
        except TypeError:
            return array.copy()


class CuPy(NumPy):
    def allocate(self, like: Any, shape: Shape, dtype: str, fill: int | None) -> Any:
        with like.device:
            return super().allocate(like, shape, dtype, fill)

    def launch(self, launcher: Callable[..., Any], inputs: Sequence[Any], *rest: Any) -> Any:
        index = inputs[0].device.id
        stream = self.module.cuda.get_current_stream(index).ptr
        with tvm_ffi.use_raw_stream(tvm_ffi.device("cuda", index), stream):
            return launcher(*map(self._exportable, (*inputs, *rest)))

    def _exportable(self, array: Any) -> Any:
        """A stream of -1 asks for no synchronisation, as the launch is on CuPy's own."""
        if not isinstance(array, self.module.ndarray):
            return array
        return tvm_ffi.from_dlpack(array.__dlpack__(stream=-1))


_KNOWN = {"torch": Torch, "numpy": NumPy, "cupy": CuPy}


@functools.cache
def _known_framework(kind: type) -> Framework | None:
    for base in kind.__mro__:
        package = base.__module__.partition(".")[0]
        if package in _KNOWN:
            return _KNOWN[package](sys.modules[package])
    return None


def framework_of(owner: str, name: str, tensor: Any) -> Framework:
    kind: type = type(tensor)
    if not hasattr(tensor, "__dlpack__"):
        raise TypeError(f"{owner}: {name}: expected a tensor, got {kind.__name__}")
    if known := _known_framework(kind):
        return known
    if hasattr(tensor, "__array_namespace__"):
        return Framework(tensor.__array_namespace__())
    return Framework(sys.modules.get(kind.__module__.partition(".")[0]))
