// When a decomposed program's values become known, and how often it reads its rows.
#pragma once

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace samp::compiler {

/// If an op edits or counts a list of columns: that list.
mlir::Value listedIdsOf(mlir::Operation *op);
/// Whether an op reduces or selects from a row that is too long to stay on the chip.
bool looksAtWideRow(mlir::Operation *op);

/// It remembers its answers, so it does not outlive a change to the ops that it was asked about.
/// Fallbacks do not count.
class Phases {
public:
  /// How many wide passes must end, one after the other, before the value is known.
  int before(mlir::Value value);

  /// The pairs of a wide argument and a phase that reads it, and then the selections in phases
  /// after the first.
  using Cost = std::pair<int64_t, int64_t>;
  static Cost costOf(mlir::func::FuncOp program);

private:
  /// A bit for each argument that a pass over the value reads.
  uint64_t argumentsOf(mlir::Value value);

  llvm::DenseMap<mlir::Operation *, int> phases_;
  llvm::DenseMap<mlir::Value, uint64_t> arguments_;
};

} // namespace samp::compiler
