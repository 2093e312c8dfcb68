#pragma once

#include "mlir/IR/Value.h"

namespace samp::compiler {

/// The number in every entry, if the program spells it out.
std::optional<double> literalOf(mlir::Value tensor);
/// Looks through the ops that only repeat or reshape a row's one value.
mlir::Value unshaped(mlir::Value tensor);

} // namespace samp::compiler
