// Computes a row of a tensor on demand. Elementwise producers are inlined where they are used, and
// each op that reduces or selects becomes a sweep, once.
#pragma once

#include "compiler/samp/KernelBuilder.h"
#include "dialect/Samp/SampOps.h"

namespace samp::compiler {

/// An entry of an op's result. The column does not exist for a row's value of a rank-1 result.
struct Place {
  mlir::OpResult result;
  Val column;
};

class RowEvaluator {
public:
  /// If a `guard` exists and is false, the row's entries in memory count as zero, and are not read.
  RowEvaluator(KernelBuilder &kernel, Val index, Val guard = {})
      : kernel(kernel), e(kernel.emitter()), index(index), guard(guard) {}

  /// Writes the row of `tensor` to a buffer.
  void store(mlir::Value tensor, int buffer);
  /// One entry. Of a rank-1 tensor it is the one that `column` indexes. The column is in range.
  /// Inside a branch or loop, ask only for a tensor that a sweep outside it has asked for.
  Val element(mlir::Value tensor, Val column);
  /// The row's value of a scalar, a rank-1 tensor or a matrix of one column. It does not exist for
  /// an operand that is absent.
  Val scalar(mlir::Value value);
  /// What a `SweptOp` gives, emitted on first use.
  Vals swept(mlir::Operation *op);
  /// A sweep over a matrix. Its body, given each value and column, feeds accumulators.
  Vals sweep(mlir::Value matrix, llvm::function_ref<void(Val value, Val column)> body);
  /// The columns of a matrix from this row's start on, for its length, clipped to the row. Either
  /// operand may be absent.
  ColumnRange range(mlir::Value matrix, mlir::Value starts, mlir::Value lengths);
  /// A matrix's row as a `row.define`. It does not exist for an operand that is absent.
  Val define(mlir::Value matrix);
  /// The evaluator of the row of `table` that this row's value of `slot` names.
  RowEvaluator &tableRow(mlir::Value table, mlir::Value slot);
  /// The first column of a matrix's row in the order, as an i32.
  Val argmax(mlir::Value matrix);

  KernelBuilder &kernel;
  Emitter &e;
  /// The row.
  const Val index;
  const Val guard;

private:
  /// Without a column, the row's value of a rank-1 tensor.
  Val compute(mlir::Value value, Val column);
  /// An entry of an `arith.select` between a guess and its fallback.
  Val guessed(mlir::Operation *choice, Val column);
  /// Runs a swept op if the row is in doubt. Gives its results, a matrix as a buffer.
  Vals fallBack(mlir::Operation *op, Val isInDoubt);

  llvm::DenseMap<mlir::Value, Val> scalars_;
  /// By block, tensor and column.
  llvm::DenseMap<std::tuple<mlir::Block *, mlir::Value, mlir::Value>, Val> elements_;
  llvm::DenseMap<mlir::Operation *, Vals> sweeps_;
  llvm::DenseMap<mlir::Operation *, Vals> fallbacks_;
  /// By extent and slot.
  llvm::DenseMap<std::pair<int, mlir::Value>, std::unique_ptr<RowEvaluator>> tableRows_;
};

} // namespace samp::compiler
