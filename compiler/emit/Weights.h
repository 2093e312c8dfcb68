// Masses as integers, whose sums do not depend on the order of their terms.
#pragma once

#include "compiler/emit/Emitter.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"

namespace samp::compiler {

/// The best entry's weight. The weights of 2^24 entries still fit 64 bits.
inline constexpr double kUnitWeight = 0x1p39;
/// Where `row.slot_sums` splits a weight.
inline constexpr int kLowWeightBits = 20;

inline Val integerWeight(Val mass) {
  Emitter &e = mass.emitter();
  return e.make<mlir::arith::FPToUIOp>(e.getI64Type(), fma(mass, kUnitWeight, 0.5));
}

/// For a probability. Any that is positive weighs something, and NaN does not.
inline Val weightRoundedUp(Val mass) {
  Emitter &e = mass.emitter();
  const Val scaled = clamp(mass, 0, 1) * kUnitWeight;
  return e.make<mlir::arith::FPToUIOp>(e.getI64Type(), e.make<mlir::math::CeilOp>(scaled));
}

inline Val toFloat(Val integer) {
  Emitter &e = integer.emitter();
  return e.make<mlir::arith::UIToFPOp>(e.getF32Type(), integer);
}

/// How a `row.prefix` weighs a value. It counts instead if none of these exists, and with `rest`
/// alone it has masses of its own.
struct Weighing {
  Val shift;
  Val rate;
  /// About the mass that lies past the prefix.
  Val rest;

  template <class Op>
  static Weighing of(Emitter &e, Op op) {
    const Vals given = e(op.getWeighing());
    if (given.size() == 1)
      return {.rest = given[0]};
    return given.empty() ? Weighing() : Weighing{given[0], given[1], given[2]};
  }

  [[nodiscard]] bool exists() const { return rest.exists(); }
  [[nodiscard]] bool hasMasses() const { return exists() && !shift.exists(); }
  [[nodiscard]] Val mass(Val value) const { return exp2((value.to(shift.type()) - shift) * rate); }
  [[nodiscard]] Val weight(Val value) const {
    return exists() ? integerWeight(mass(value)) : value.emitter().i32(1);
  }
};

} // namespace samp::compiler
