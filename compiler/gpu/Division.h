#pragma once

#include "mlir/Dialect/Arith/IR/Arith.h"

namespace samp::compiler {

/// Replaces a division with instructions that give the same correctly rounded quotient.
void expandDivision(mlir::arith::DivFOp op);

} // namespace samp::compiler
