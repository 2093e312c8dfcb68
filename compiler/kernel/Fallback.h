// How a rewritten op stands beside the op as it was written, from `samp-rewrite` down to a kernel.
#pragma once

#include "mlir/IR/Operation.h"

namespace samp::compiler {

/// On an `arith.select` that gives the rows in doubt a result of the op as written, which only they
/// need to compute. Later, on the `scf.if` in which they do.
inline constexpr llvm::StringLiteral kFallbackAttr = "row.fallback";
/// On a softmax mean that does not skip the columns of -inf, so that their values can make it NaN.
inline constexpr llvm::StringLiteral kEveryColumnAttr = "row.every_column";
/// On the module: a line for each rewrite.
inline constexpr llvm::StringLiteral kRewritesAttr = "row.rewrites";

inline bool isFallback(mlir::Operation *op) { return op && op->hasAttr(kFallbackAttr); }

inline bool isInFallback(mlir::Operation *op) {
  while (op && !isFallback(op))
    op = op->getParentOp();
  return op != nullptr;
}

} // namespace samp::compiler
