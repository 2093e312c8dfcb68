// Computes a row of a tensor on demand. Elementwise producers are inlined where they are used, and
// each op that reduces or selects becomes a sweep, once.
#pragma once

#include "compiler/samp/KernelBuilder.h"
#include "dialect/Samp/SampOps.h"

namespace samp::compiler {

/// Whether an op needs a pass over the row, as opposed to being computed entry by entry.
bool needsSweep(mlir::Operation *op);

class RowEvaluator {
public:
  RowEvaluator(KernelBuilder &kernel, Val row) : kernel_(kernel), e_(kernel.emitter()), row_(row) {}

  /// Writes the row of `tensor` to a buffer.
  void store(mlir::Value tensor, int buffer);
  /// The first column of a matrix's row in the order, as an i32.
  Val argmax(mlir::Value matrix);
  /// One entry. Of a rank-1 tensor it is the one that `column` indexes. The column is in range.
  /// Inside a branch or loop, ask only for a tensor that a sweep outside it has asked for.
  Val element(mlir::Value tensor, Val column);
  /// Whether inlining grew past its limit, which leaves the kernel meaningless.
  [[nodiscard]] bool exhausted() const;

private:
  /// The row's value of a scalar, a rank-1 tensor or a matrix of one column.
  Val scalar(mlir::Value value);

  /// Without a column, the row's value of a rank-1 tensor.
  Val compute(mlir::Value value, Val column);
  Val gather(mlir::Value x, Val id);
  Val concat(mlir::ValueRange parts, Val column);
  Val selected(mlir::OpResult result, Val column);
  /// The results of the sweep for an op, emitted on first use.
  Vals swept(mlir::Operation *op);
  Vals emitSweep(mlir::Operation *op);
  Vals sample(ir::SampleOp op);

  KernelBuilder &kernel_;
  Emitter &e_;
  Val row_;
  llvm::DenseMap<mlir::Value, Val> scalars_;
  /// By block, tensor and column.
  llvm::DenseMap<std::tuple<mlir::Block *, mlir::Value, mlir::Value>, Val> elements_;
  llvm::DenseMap<mlir::Operation *, Vals> sweeps_;
};

} // namespace samp::compiler
