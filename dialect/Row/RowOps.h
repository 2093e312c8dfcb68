#pragma once

#include "dialect/Simt/SimtOps.h"

#include "dialect/Row/RowDialect.h.inc"

#define GET_ATTRDEF_CLASSES
#include "dialect/Row/RowAttrs.h.inc"

#define GET_OP_CLASSES
#include "dialect/Row/RowOps.h.inc"

namespace samp::row {

/// Float sums have this many partial sums, whatever the team, so that their bits never change.
inline constexpr int kSumSlots = 128;
/// What one warp holds in one tile.
inline constexpr int kMaxScanColumns = 128;

/// Whether an op of a sweep's body consumes the values of each column: all but stores also
/// give results to the sweep.
inline bool isAccumulator(mlir::Operation *op) {
  return llvm::isa<ReduceOp, SoftmaxOp, ScanOp, CutOp, ArgmaxOp, SelectOp, StoreOp>(op);
}

/// The operands of an accumulator that have a value for each column.
llvm::MutableArrayRef<mlir::OpOperand> columnOperands(mlir::Operation *accumulator);

/// The results that an op of its body gives to a sweep.
llvm::SmallVector<mlir::Type> accumulatedTypes(mlir::Operation *op);

} // namespace samp::row
