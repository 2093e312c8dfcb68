#include "compiler/samp/Literals.h"

#include "dialect/Row/RowOps.h"
#include "dialect/Samp/SampOps.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;

namespace samp::compiler {

std::optional<double> literalOf(Value tensor) {
  tensor = unshaped(tensor);
  if (auto splat = tensor.getDefiningOp<ir::SplatOp>())
    tensor = splat.getValue();
  if (APFloat real(0.0); matchPattern(tensor, m_ConstantFloat(&real)))
    return real.convertToDouble();
  if (APInt whole; matchPattern(tensor, m_ConstantInt(&whole)))
    return whole.roundToDouble(/*isSigned=*/whole.getBitWidth() > 1);
  return std::nullopt;
}

Value unshaped(Value tensor) {
  Operation *op = tensor.getDefiningOp();
  if (!isa_and_present<ir::PerRowOp, ir::GatherOp, row::CastOp>(op) ||
      ir::columnsOf(op->getOperand(0)) != 1)
    return tensor;
  if (auto gather = dyn_cast<ir::GatherOp>(op); gather && literalOf(gather.getIds()) != 0)
    return tensor;
  return unshaped(op->getOperand(0));
}

} // namespace samp::compiler
