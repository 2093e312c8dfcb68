// The ops that walk the tokens of each request. A team of lanes takes a request, and masked
// lanes take its tokens. Their operands, apart from logits, must be in buffers.
#pragma once

#include "compiler/samp/KernelBuilder.h"
#include "dialect/Samp/SampOps.h"

namespace samp::compiler {

inline bool isRagged(mlir::Operation *op) {
  return llvm::isa<ir::RejectGreedyOp, ir::ExpandOp>(op);
}

/// Whether this operand of a ragged op is computed inside the op's own kernels.
bool isInlinedOperand(mlir::OpOperand &operand);

/// What a new buffer for the op's result must hold, if the op may leave part of it untouched.
std::optional<int> untouchedValue(mlir::Operation *op);

/// Builds the kernels that write the op's result to `buffer`.
mlir::LogicalResult buildRagged(ProgramState &program, mlir::Operation *op, int buffer);

} // namespace samp::compiler
