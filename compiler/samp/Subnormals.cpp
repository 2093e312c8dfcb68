#include "compiler/samp/Subnormals.h"

#include "dialect/Samp/SampOps.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;

namespace samp::compiler {
namespace {

/// Beside a number of this size, no subnormal one counts.
constexpr double kLeastAbsorbing = 1e-30;

std::optional<double> sizeOfLiteral(Value x) {
  while (isa_and_present<ir::SplatOp, ir::PerRowOp>(x.getDefiningOp()))
    x = x.getDefiningOp()->getOperand(0);
  APFloat number(0.0);
  return matchPattern(x, m_ConstantFloat(&number))
             ? std::optional(std::abs(number.convertToDouble()))
             : std::nullopt;
}

/// Whether a test of x only decides between 0 and a product of x.
bool guardsProduct(Operation *test, Value x) {
  return llvm::all_of(test->getUsers(), [&](Operation *user) {
    return isa<arith::SelectOp>(user) &&
           llvm::all_of(user->getOperands().drop_front(), [&](Value side) {
             auto product = side.getDefiningOp<arith::MulFOp>();
             return sizeOfLiteral(side) == 0 ||
                    (product && llvm::is_contained(product->getOperands(), x));
           });
  });
}

bool magnifies(OpOperand &use, const DenseSet<Operation *> &magnified) {
  Operation *op = use.getOwner();
  if (isa<math::LogOp, math::Log2Op, math::Log10Op, math::SqrtOp, math::RsqrtOp, math::PowFOp>(
          op) ||
      (isa<arith::DivFOp>(op) && use.getOperandNumber() == 1))
    return true;
  if (isa<arith::AddFOp, arith::SubFOp, arith::CmpFOp>(op) &&
      sizeOfLiteral(op->getOperand(1 - use.getOperandNumber())) >= kLeastAbsorbing)
    return false;
  if (isa<arith::CmpFOp, ir::CountGeOp>(op))
    return !guardsProduct(op, use.get());
  return !isa<math::ExpOp, math::Exp2Op>(op) && magnified.contains(op);
}

} // namespace

void markSubnormals(func::FuncOp program) {
  DenseSet<Operation *> magnified;
  for (Operation &op : llvm::reverse(program.front())) {
    op.removeAttr(kSubnormalAttr);
    if (llvm::none_of(op.getUses(), [&](OpOperand &use) {
          return isa<FloatType>(getElementTypeOrSelf(use.get())) && magnifies(use, magnified);
        }))
      continue;
    magnified.insert(&op);
    if (isa<math::ExpOp, math::Exp2Op>(op))
      op.setAttr(kSubnormalAttr, UnitAttr::get(op.getContext()));
  }
}

} // namespace samp::compiler
