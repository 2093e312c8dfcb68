#pragma once

#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/IR/BuiltinTypes.h"
#include "mlir/IR/OpImplementation.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"

#include "dialect/Samp/SampDialect.h.inc"

#define GET_OP_CLASSES
#include "dialect/Samp/SampOps.h.inc"

namespace samp::ir {

inline constexpr int64_t kMaxColumns = int64_t{1} << 24;
inline constexpr int64_t kMaxK = 4096;
inline constexpr int64_t kMaxDraft = 128;
/// The columns that one entry of a bitmask covers.
inline constexpr int64_t kMaskBits = 32;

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

/// Checks what every tensor of a program must meet. `what` names it in the error.
mlir::LogicalResult verifyTensor(mlir::Operation *op, mlir::Type type, const llvm::Twine &what);

} // namespace samp::ir
