// From the LLVM dialect to PTX and to host code.
#pragma once

#include "compiler/Compiler.h"
#include "mlir/IR/BuiltinOps.h"

namespace samp::compiler {

/// Optimised LLVM IR for `Stage::Llvm`, and otherwise PTX of the lowest version that can hold it.
Result<std::string> generateForGpu(mlir::ModuleOp module, const Target &target, Stage stage);

/// A relocatable object file for any processor of the host's architecture.
Result<std::string> generateForHost(mlir::ModuleOp module);

} // namespace samp::compiler
