// A program's launch plan, kept as attributes on the module of its kernels.
#pragma once

#include "compiler/Plan.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/BuiltinOps.h"

namespace samp::compiler {

/// On a kernel: `Kernel::extent` and `Kernel::rowsPerUnit`, and why it is a launch of its own.
inline constexpr llvm::StringLiteral kExtentAttr = "row.extent";
inline constexpr llvm::StringLiteral kRowsPerUnitAttr = "row.rows_per_unit";
inline constexpr llvm::StringLiteral kReasonAttr = "row.reason";
/// On a kernel whose teams for one unit all share its row.
inline constexpr llvm::StringLiteral kIsSpreadAttr = "row.is_spread";
/// On a kernel's argument: its index in `Plan::buffers`, and that the kernel never writes it.
inline constexpr llvm::StringLiteral kBufferAttr = "row.buffer";
inline constexpr llvm::StringLiteral kReadOnlyAttr = "row.read_only";
/// On an argument of a dynamic width: which of the extents that is.
inline constexpr llvm::StringLiteral kWidthAttr = "row.width";

/// On a program's module, and then on its kernels' argument for the result that Paths.h describes.
inline constexpr llvm::StringLiteral kMarksPathsAttr = "row.marks_paths";

DType dtypeOf(mlir::Type element);

/// Records all but `Plan::kernels`, which are the module's functions.
void writePlan(mlir::ModuleOp module, const Plan &plan);
Plan readPlan(mlir::ModuleOp module);

/// The index in `Plan::buffers` of a kernel's argument; empty for any other value.
std::optional<int> bufferOf(mlir::Value value);

/// The name of a kernel's argument, escaped for a report.
std::string printableName(mlir::Value buffer, const Plan &plan);

int64_t intAttrOr(mlir::Operation *op, llvm::StringRef name, int64_t fallback);

} // namespace samp::compiler
