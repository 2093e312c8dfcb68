#pragma once

#include "compiler/Plan.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace samp::compiler {

struct KernelReport {
  /// Why it is a launch of its own, and its phases, a line each.
  std::string text;
  /// The passes over each matrix that it reads, by buffer.
  std::vector<int> reads;

  struct Selection {
    int64_t k;
    /// Whether a short range is selected from in registers, and whether all rows are that short.
    bool mayBeShort;
    bool isShort;
    bool isTiny;
  };
  std::vector<Selection> selections;
};

KernelReport reportOn(mlir::func::FuncOp kernel, const Plan &plan);

/// A line for each rewrite of the program that these kernels came from.
std::string reportRewrites(mlir::ModuleOp module);

} // namespace samp::compiler
