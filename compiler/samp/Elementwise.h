// The elementwise ops that programs may use.
#pragma once

#include "compiler/emit/Emitter.h"

namespace samp::compiler {

bool isSupportedElementwise(mlir::Operation *op);

/// Applies a supported elementwise op to scalars. The result is defined for every input, and the
/// same wherever it is emitted: fast-math and overflow flags are dropped.
Val applyElementwise(Emitter &e, mlir::Operation *op, Vals operands);

} // namespace samp::compiler
