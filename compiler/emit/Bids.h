// Numbers as unsigned i32 in the same order, so that an atomic maximum finds the largest. No float
// has the bid 0, and raising an i32 to it changes nothing, so it stands for no bid.
#pragma once

#include "compiler/emit/Order.h"
#include "mlir/Dialect/Arith/IR/Arith.h"

namespace samp::compiler {

inline Val bidOf(Val value) {
  mlir::Type f32 = value.emitter().getF32Type();
  return value.isFloat() ? Order(f32).key(value.to(f32)) : value ^ llvm::minIntN(32);
}

/// The larger of x and the bid's value, or NaN if one is.
inline Val raisedTo(Val x, Val bid) {
  Emitter &e = x.emitter();
  const Val raised = x.isFloat() ? max(x, Order(e.getF32Type()).value(bid).to(x.type()))
                                 : e.make<mlir::arith::MaxSIOp>(x, bid ^ llvm::minIntN(32));
  return select(bid.differs(0), raised, x);
}

} // namespace samp::compiler
