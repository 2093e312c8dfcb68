// A program as plain data, for the reference that interprets it. No MLIR type appears here.
#pragma once

#include "compiler/Compiler.h"

namespace samp::compiler {

/// JSON: the function's `arguments`, `ops` and `results`, as they were written. A value is defined
/// by its `id`, `type` and `shape`, and used by its id. Floats are spelled as Python's reader
/// wants.
SAMP_API Result<std::string> listOps(std::string_view text, const Module::Options &options);

} // namespace samp::compiler
