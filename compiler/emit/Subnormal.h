#pragma once

#include "compiler/emit/Emitter.h"
#include "mlir/Dialect/Math/IR/Math.h"

#include <numbers>

namespace samp::compiler {

/// An exponential whose subnormal results are squares, where the GPU's instruction would give 0.
template <class Op>
Val downToSubnormal(Val x) {
  Emitter &e = x.emitter();
  const Val wide = x.to(e.getF32Type());
  const Val isNormal =
      ~(wide < -126 * (std::same_as<Op, mlir::math::ExpOp> ? std::numbers::ln2 : 1));
  const Val root = e.make<Op>(select(isNormal, wide, wide * 0.5));
  return select(isNormal, root, root * root).to(x.elementType());
}

} // namespace samp::compiler
