// Which tensors of a program must have the same number of rows.
#pragma once

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace samp::compiler {

class Extents {
public:
  /// Fails, with a diagnostic, if static row counts clash or nothing decides a dynamic one.
  static mlir::FailureOr<Extents> infer(mlir::func::FuncOp function);

  [[nodiscard]] int of(mlir::Value tensor) const { return extents_.at(tensor); }
  [[nodiscard]] const std::vector<std::optional<int64_t>> &sizes() const { return sizes_; }

private:
  llvm::DenseMap<mlir::Value, int> extents_;
  std::vector<std::optional<int64_t>> sizes_;
};

} // namespace samp::compiler
