#pragma once

#include "dialect/Samp/OpLimits.h"
#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/IR/BuiltinTypes.h"
#include "mlir/IR/OpImplementation.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"
#include "samp/dtype.h"

namespace samp::ops {
struct Op;
} // namespace samp::ops

namespace samp::ir {

/// What `DescribedOp` is made of.
const ops::Op &specOf(mlir::Operation *op);
mlir::LogicalResult verifyDescribed(mlir::Operation *operation);

} // namespace samp::ir

#include "dialect/Samp/SampDialect.h.inc"
#include "dialect/Samp/SampInterfaces.h.inc"

#define GET_OP_CLASSES
#include "dialect/Samp/SampOps.h.inc"

namespace samp::ir {

using ops::kMaskBits;
using ops::kMaxColumns;
using ops::kMaxRows;

/// The newest version of the text format that this build reads.
inline constexpr int64_t kFormatVersion = 1;
inline constexpr llvm::StringLiteral kVersionAttr = "samp.version";
inline constexpr llvm::StringLiteral kNameAttr = "samp.name";

inline mlir::RankedTensorType tensorType(mlir::Value tensor) {
  return llvm::cast<mlir::RankedTensorType>(tensor.getType());
}

inline mlir::Type elementType(mlir::Value tensor) { return tensorType(tensor).getElementType(); }

/// A tensor of rank 1 has one column.
inline int64_t columnsOf(mlir::Value tensor) {
  mlir::RankedTensorType type = tensorType(tensor);
  return type.getRank() == 2 ? type.getDimSize(1) : 1;
}

mlir::Type typeOf(DType dtype, mlir::MLIRContext *context);
/// Empty for a type that programs cannot hold.
std::optional<DType> dtypeOf(mlir::Type element);

/// Checks what every tensor of a program must meet. `what` names it in the error.
mlir::LogicalResult verifyTensor(mlir::Operation *op, mlir::Type type, const llvm::Twine &what);

} // namespace samp::ir
