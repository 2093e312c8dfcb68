#include "compiler/samp/rewrite/MonotoneSteps.h"

using namespace mlir;

namespace samp::compiler {

OpOperand *monotoneOperand(Operation *op, Rewriter &r) {
  if (!op || op->getNumResults() != 1)
    return nullptr;
  if (isa<arith::ExtFOp, arith::TruncFOp>(op))
    return &op->getOpOperand(0);
  if (!ir::elementType(op->getResult(0)).isF32())
    return nullptr;
  if (isa<arith::NegFOp, math::ExpOp, math::Exp2Op, math::LogOp, math::Log2Op, math::Log10Op,
          math::SqrtOp, math::TanhOp>(op))
    return &op->getOpOperand(0);
  const bool takesEither =
      isa<arith::AddFOp, arith::SubFOp, arith::MulFOp, arith::MaximumFOp, arith::MinimumFOp>(op);
  if ((takesEither || isa<arith::DivFOp>(op)) && r.isRowValue(op->getOperand(1)))
    return &op->getOpOperand(0);
  return takesEither && r.isRowValue(op->getOperand(0)) ? &op->getOpOperand(1) : nullptr;
}

Value constantOf(OpOperand *step) {
  Operation *op = step->getOwner();
  return op->getNumOperands() == 2 ? op->getOperand(1 - step->getOperandNumber()) : Value();
}

bool falls(OpOperand *step) {
  Operation *op = step->getOwner();
  if (isa<arith::MulFOp, arith::DivFOp>(op))
    return literalOf(constantOf(step)).value_or(1) < 0;
  return isa<arith::NegFOp>(op) || (isa<arith::SubFOp>(op) && step->getOperandNumber() == 1);
}

bool needsPositive(OpOperand *step) {
  return isa<math::LogOp, math::Log2Op, math::Log10Op, math::SqrtOp>(step->getOwner());
}

Value measuredBy(Operation *op) {
  auto product = dyn_cast_if_present<arith::MulFOp>(op);
  const bool isSquare = product && product.getLhs() == product.getRhs();
  return isSquare || isa_and_present<math::AbsFOp>(op) ? op->getOperand(0) : Value();
}

} // namespace samp::compiler
