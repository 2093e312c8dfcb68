#include "compiler/samp/Elementwise.h"

#include "compiler/emit/Subnormal.h"
#include "compiler/samp/Subnormals.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

namespace samp::compiler {

namespace {

/// Moves operands for which LLVM leaves the result undefined, or traps, into the defined range.
void makeDefined(Operation *op, Vals &operands) {
  Type result = getElementTypeOrSelf(op->getResult(0));
  const unsigned bits = result.getIntOrFloatBitWidth();
  if (isa<arith::ShLIOp, arith::ShRSIOp, arith::ShRUIOp>(op)) {
    operands[1] = operands[1] & (bits - 1);
  } else if (isa<arith::DivUIOp, arith::RemUIOp>(op)) {
    operands[1] = max(operands[1], 1);
  } else if (isa<arith::DivSIOp, arith::RemSIOp>(op)) {
    const Val lowest = operands[0].equals(llvm::minIntN(bits));
    const Val overflows = lowest & operands[1].equals(-1);
    operands[1] = select(~(overflows | operands[1].equals(0)), operands[1], 1);
  }
}

/// Saturates, and turns NaN into 0.
template <class Op>
Val toInteger(Val value, Type integer) {
  constexpr bool kSigned = std::same_as<Op, arith::FPToSIOp>;
  Emitter &e = value.emitter();
  const unsigned bits = integer.getIntOrFloatBitWidth() - (kSigned ? 1 : 0);
  const float range = std::ldexp(1.0F, static_cast<int>(bits));
  const Val x = value.to(e.getF32Type());
  const Val inside =
      e.make<Op>(integer, clamp(x, kSigned ? -range : 0, std::nextafter(range, 0.0F)));
  const Val saturated = select(x < range, inside, bits == 0 ? 0 : llvm::maxUIntN(bits));
  return select(x.equals(x), saturated, 0);
}

bool isExtreme(Operation *op) {
  return isa_and_present<arith::MaximumFOp, arith::MinimumFOp, arith::MaxNumFOp, arith::MinNumFOp>(
      op);
}

/// Whether it is a value of that type, widened and then perhaps clamped.
bool isClamped(Value value, Type narrow) {
  if (auto widening = value.getDefiningOp<arith::ExtFOp>())
    return widening.getIn().getType() == narrow;
  return isExtreme(value.getDefiningOp()) &&
         isClamped(value.getDefiningOp()->getOperand(0), narrow);
}

/// Rounding keeps the order, so such a value can be clamped in its own type, two lanes at a time.
Val rounded(Val value, Type narrow) {
  Emitter &e = value.emitter();
  Operation *op = value.get().getDefiningOp();
  if (!isClamped(value, narrow))
    return value.to(narrow);
  if (!isExtreme(op))
    return e(op->getOperand(0));
  const Val x = rounded(e(op->getOperand(0)), narrow),
            bound = rounded(e(op->getOperand(1)), narrow);
  return e(e.OpBuilder::create(e.getLoc(), op->getName().getIdentifier(), Emitter::raw({x, bound}),
                               narrow)
               ->getResult(0));
}

} // namespace

bool isSupportedElementwise(Operation *op) {
  using namespace arith;
  using namespace math;
  return isa<AddFOp, SubFOp, MulFOp, DivFOp, NegFOp, MaximumFOp, MinimumFOp, MaxNumFOp, MinNumFOp,
             CmpFOp, CmpIOp, SelectOp, AddIOp, SubIOp, MulIOp, DivSIOp, DivUIOp, RemSIOp, RemUIOp,
             AndIOp, OrIOp, XOrIOp, ShLIOp, ShRSIOp, ShRUIOp, MaxSIOp, MinSIOp, MaxUIOp, MinUIOp,
             ExtFOp, TruncFOp, ExtSIOp, ExtUIOp, TruncIOp, SIToFPOp, UIToFPOp, FPToSIOp, FPToUIOp,
             BitcastOp, AbsFOp, AbsIOp, ExpOp, Exp2Op, ExpM1Op, LogOp, Log2Op, Log10Op, Log1pOp,
             SqrtOp, RsqrtOp, TanhOp, PowFOp, ErfOp, FloorOp, CeilOp, math::TruncOp, RoundOp,
             RoundEvenOp, FmaOp, CopySignOp, IsNaNOp, IsInfOp, IsFiniteOp>(op);
}

Val applyElementwise(Emitter &e, Operation *op, Vals operands) {
  if (isa<arith::FPToSIOp, arith::FPToUIOp>(op))
    return (isa<arith::FPToSIOp>(op)
                ? toInteger<arith::FPToSIOp>
                : toInteger<arith::FPToUIOp>)(operands.front(),
                                              getElementTypeOrSelf(op->getResult(0)));
  if (op->hasAttr(kSubnormalAttr))
    return (isa<math::ExpOp>(op) ? downToSubnormal<math::ExpOp>
                                 : downToSubnormal<math::Exp2Op>)(operands.front());
  if (isa<arith::TruncFOp>(op) &&
      isClamped(operands.front(), getElementTypeOrSelf(op->getResult(0))))
    return rounded(operands.front(), getElementTypeOrSelf(op->getResult(0)));
  makeDefined(op, operands);
  OperationState state(op->getLoc(), op->getName());
  state.addOperands(Emitter::raw(operands));
  state.addTypes(getElementTypeOrSelf(op->getResult(0)));
  if (Attribute predicate = op->getAttr("predicate"); isa<arith::CmpFOp, arith::CmpIOp>(op))
    state.addAttribute("predicate", predicate);
  if (isa<math::LogOp, math::Log2Op, math::Log10Op, math::Log1pOp>(op))
    state.addAttribute("fastmath",
                       arith::FastMathFlagsAttr::get(e.getContext(), arith::FastMathFlags::afn));
  return e(e.OpBuilder::create(state)->getResult(0));
}

} // namespace samp::compiler
