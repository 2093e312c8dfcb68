// The ops that walk the tokens of each request. A team of lanes takes a request, and masked
// lanes take its tokens. Their operands, apart from logits, must be in buffers.
#pragma once

#include "compiler/samp/KernelBuilder.h"
#include "dialect/Samp/SampOps.h"

namespace samp::compiler {

inline bool isRagged(mlir::Operation *op) {
  return llvm::isa<ir::RejectGreedyOp, ir::RejectRandomOp, ir::RejectTreeGreedyOp, ir::ExpandOp>(
      op);
}

/// Whether this operand of a ragged op is computed inside the op's own kernels.
bool isInlinedOperand(mlir::OpOperand &operand);

/// Builds the kernels that write the op's results to `buffers`.
mlir::LogicalResult buildRagged(ProgramState &program, mlir::Operation *op,
                                llvm::ArrayRef<int> buffers);

void buildTreeWalk(ProgramState &program, ir::RejectTreeGreedyOp op, int tokens, int nodes);

} // namespace samp::compiler
