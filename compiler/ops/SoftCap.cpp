// A soft cap has a division on either side of its `tanh`, and each would cost more than the `tanh`
// does. Beside an approximate function they need not be exact, so they become products.

#include "compiler/ops/Model.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"

using namespace mlir;

namespace samp::compiler {
namespace {

/// The scalar that is in every entry, or null.
Value scalarOf(Value tensor) {
  auto splat = tensor.getDefiningOp<ir::SplatOp>();
  return splat ? splat.getValue() : Value();
}

bool isScaledTanh(Value x) {
  auto product = x.getDefiningOp<arith::MulFOp>();
  return product && llvm::any_of(product->getOperands(), [](Value factor) {
           return factor.getDefiningOp<math::TanhOp>() != nullptr;
         });
}

Values decompose(arith::DivFOp op, Decomposer &b) {
  auto type = dyn_cast<TensorType>(op.getType());
  Value divisor = scalarOf(op.getRhs());
  if (!divisor || !type.getElementType().isF32() ||
      !(isScaledTanh(op.getLhs()) || llvm::all_of(op->getUsers(), llvm::IsaPred<math::TanhOp>)))
    return {};
  Value one = arith::ConstantOp::create(b, b.getF32FloatAttr(1));
  Value inverse = b.createOrFold<arith::DivFOp>(one, divisor);
  return {arith::MulFOp::create(b, op.getLhs(), ir::SplatOp::create(b, type, inverse))};
}

} // namespace

void attachSoftCap(MLIRContext &context) { attachDecomposition<decompose>(context); }

} // namespace samp::compiler
