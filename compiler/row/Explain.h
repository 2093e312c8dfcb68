#pragma once

#include "compiler/Plan.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace samp::compiler {

struct KernelReport {
  /// Why it is a launch of its own, and its phases, a line each.
  std::string text;
  /// The passes over each matrix that it reads, by buffer.
  std::vector<int> reads;
  /// The k of each selection.
  std::vector<int64_t> selections;
};

KernelReport reportOn(mlir::func::FuncOp kernel, const Plan &plan);

} // namespace samp::compiler
