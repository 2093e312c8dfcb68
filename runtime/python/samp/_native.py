"""Loads Binding.cpp, and names the errors that it raises."""

from pathlib import Path

import tvm_ffi


class ProgramError(ValueError):
    """MLIR text is malformed or outside the supported subset."""


class NotCompiledError(RuntimeError):
    """In strict mode, a call needed a kernel that is not loaded."""


tvm_ffi.register_error("samp.ProgramError", ProgramError)
tvm_ffi.register_error("samp.NotCompiledError", NotCompiledError)

library = tvm_ffi.load_module(str(Path(__file__).parent / "lib" / "libsamp_python.so"))
__version__ = str(library.version())
