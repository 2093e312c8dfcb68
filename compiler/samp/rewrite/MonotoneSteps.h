// The ops that keep or reverse the order of a row's entries. A step is such an op's operand.
#pragma once

#include "compiler/samp/rewrite/Rewriter.h"

namespace samp::compiler {

/// The operand in which an op is monotone, if any other is the same along the row.
mlir::OpOperand *monotoneOperand(mlir::Operation *op, Rewriter &r);
/// The other operand of a step, or null.
mlir::Value constantOf(mlir::OpOperand *step);
/// A factor that is not spelled out is taken to be positive, which a law has to require.
bool falls(mlir::OpOperand *step);
bool needsPositive(mlir::OpOperand *step);
/// If an op is the size or the square of a matrix, which falls while that is negative: the matrix.
mlir::Value measuredBy(mlir::Operation *op);

} // namespace samp::compiler
