// Which tensors of a program must have the same number of rows, and where each dynamic width
// comes from.
#pragma once

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace samp::compiler {

class Extents {
public:
  /// Fails, with a diagnostic, if static row counts clash or nothing decides a dynamic one.
  static mlir::FailureOr<Extents> infer(mlir::func::FuncOp function, bool mustBeGiven = true);

  [[nodiscard]] int of(mlir::Value tensor) const { return extents_.at(tensor); }
  /// For a matrix of a dynamic width.
  [[nodiscard]] int ofWidth(mlir::Value matrix) const { return widths_.at(matrix); }
  [[nodiscard]] const std::vector<std::optional<int64_t>> &sizes() const { return sizes_; }

private:
  mlir::LogicalResult addWidth(mlir::Value matrix);

  llvm::DenseMap<mlir::Value, int> extents_;
  llvm::DenseMap<mlir::Value, int> widths_;
  std::vector<std::optional<int64_t>> sizes_;
};

} // namespace samp::compiler
