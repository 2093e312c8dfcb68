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

/// A tensor of rank 1 has one column. `ShapedType::kDynamic` if each launch decides.
inline int64_t columnsOf(mlir::Value tensor) {
  mlir::RankedTensorType type = tensorType(tensor);
  return type.getRank() == 2 ? type.getDimSize(1) : 1;
}

/// False for a scalar.
inline bool hasDynamicWidth(mlir::Value value) {
  return llvm::isa<mlir::RankedTensorType>(value.getType()) &&
         mlir::ShapedType::isDynamic(columnsOf(value));
}

/// On an argument of a dynamic width: the most columns that a launch may give it.
inline constexpr llvm::StringLiteral kMaxColumnsAttr = "samp.max_columns";

/// On a result: the number of an argument whose very memory a launch may give for it.
inline constexpr llvm::StringLiteral kOverwritesAttr = "samp.overwrites";

/// As `columnsOf`, but the bound of a dynamic width.
int64_t mostColumnsOf(mlir::Value tensor);

/// As `columnsOf`, for plans and rules, which know no MLIR.
inline int64_t columnsOrDynamic(mlir::Value tensor) {
  return hasDynamicWidth(tensor) ? kDynamicCols : columnsOf(tensor);
}

mlir::Type typeOf(DType dtype, mlir::MLIRContext *context);
/// Empty for a type that programs cannot hold.
std::optional<DType> dtypeOf(mlir::Type element);

/// Checks what every tensor of a program must meet. `what` names it in the error.
mlir::LogicalResult verifyTensor(mlir::Operation *op, mlir::Type type, const llvm::Twine &what,
                                 bool mayHaveDynamicWidth = false);

/// Ends every error about a dynamic width.
inline constexpr llvm::StringLiteral kDynamicWidthRule =
    "only the ids of occurrences and the x of topk may have a dynamic width: an argument, or "
    "take_rows or per_column of one";

/// Text from before an op had two optional operands does not say which operands it gives. Call this
/// between parsing and verifying.
void completeOperandSegments(mlir::Operation *root);

} // namespace samp::ir
