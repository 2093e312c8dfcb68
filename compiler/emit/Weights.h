// Masses as integers, whose sums do not depend on the order of their terms.
#pragma once

#include "compiler/emit/Emitter.h"
#include "mlir/Dialect/Arith/IR/Arith.h"

namespace samp::compiler {

/// The best entry's weight. The weights of 2^24 entries still fit 64 bits.
inline constexpr double kUnitWeight = 0x1p39;
/// Where `row.slot_sums` splits a weight.
inline constexpr int kLowWeightBits = 20;

inline Val integerWeight(Val mass) {
  Emitter &e = mass.emitter();
  return e.make<mlir::arith::FPToUIOp>(e.getI64Type(), fma(mass, kUnitWeight, 0.5));
}

inline Val toFloat(Val integer) {
  Emitter &e = integer.emitter();
  return e.make<mlir::arith::UIToFPOp>(e.getF32Type(), integer);
}

/// How a `row.prefix` weighs a value. It counts instead if these do not exist.
struct Weighing {
  Val shift;
  Val rate;
  /// About the mass that lies past the prefix.
  Val rest;

  template <class Op>
  static Weighing of(Emitter &e, Op op) {
    const Vals given = e(op.getWeighing());
    return given.empty() ? Weighing() : Weighing{given[0], given[1], given[2]};
  }

  [[nodiscard]] bool exists() const { return shift.exists(); }
  [[nodiscard]] Val mass(Val value) const { return exp2((value.to(shift.type()) - shift) * rate); }
  [[nodiscard]] Val weight(Val value) const {
    return exists() ? integerWeight(mass(value)) : value.emitter().i32(1);
  }
};

} // namespace samp::compiler
