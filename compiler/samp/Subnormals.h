// A GPU's exponential gives 0 in place of a subnormal number, and the right result takes three more
// instructions. Those are spent where a program could magnify the difference, as by a logarithm.
#pragma once

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace samp::compiler {

/// On such a `math.exp` or `math.exp2`.
inline constexpr llvm::StringLiteral kSubnormalAttr = "row.subnormal";

void markSubnormals(mlir::func::FuncOp program);

} // namespace samp::compiler
