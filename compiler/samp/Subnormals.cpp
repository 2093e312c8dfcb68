#include "compiler/samp/Subnormals.h"

#include "compiler/samp/Literals.h"
#include "dialect/Samp/SampOps.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

namespace samp::compiler {
namespace {

/// Beside a number of this size, no subnormal one counts.
constexpr double kLeastAbsorbing = 1e-30;

/// Whether a test of x only decides between 0 and a product of x.
bool guardsProduct(Operation *test, Value x) {
  return llvm::all_of(test->getUsers(), [&](Operation *user) {
    return isa<arith::SelectOp>(user) &&
           llvm::all_of(user->getOperands().drop_front(), [&](Value side) {
             auto product = side.getDefiningOp<arith::MulFOp>();
             return literalOf(side) == 0 ||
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
      std::abs(literalOf(op->getOperand(1 - use.getOperandNumber())).value_or(0)) >=
          kLeastAbsorbing)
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
