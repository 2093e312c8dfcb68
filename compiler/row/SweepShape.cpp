#include "compiler/row/SweepShape.h"

#include "compiler/Plan.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/SetVector.h"

using namespace mlir;

namespace samp::compiler {
namespace {

/// In a shorter row, most packs would be the masked ones at its ends.
constexpr int64_t kMinPackedColumns = 16;

bool isOutside(Value value, row::SweepOp sweep) {
  return value.getParentBlock() != sweep.getBody();
}

} // namespace

bool isStream(row::LoadOp load) {
  auto sweep = dyn_cast<row::SweepOp>(load->getParentOp());
  return sweep && load.getColumn() == sweep.getColumn() && !load.getGuard() &&
         isOutside(load.getRow(), sweep) && !simt::isShared(load.getBuffer());
}

int packWidth(row::SweepOp sweep) {
  if (sweep.getWidth())
    return static_cast<int>(*sweep.getWidth());
  if (sweep.getColumns() < kMinPackedColumns)
    return 1;
  int width = kPackBytes / 4;
  for (row::LoadOp load : sweep.getOps<row::LoadOp>()) {
    if (!isStream(load))
      return 1;
    if (load.getType().getIntOrFloatBitWidth() == 16)
      width = kPackBytes / 2;
  }
  return width;
}

bool isFloatSum(Operation *accumulator) {
  if (auto reduce = dyn_cast<row::ReduceOp>(accumulator))
    return reduce.getCombiner() == simt::Combiner::Add &&
           getElementTypeOrSelf(reduce.getValue()).isF32();
  return isa<row::SoftmaxOp>(accumulator);
}

bool hasFloatSum(row::SweepOp sweep) {
  return llvm::any_of(*sweep.getBody(), [](Operation &op) { return isFloatSum(&op); });
}

SmallVector<row::SweepOp> sweepsNeededBy(Operation *op) {
  SmallVector<row::SweepOp> sweeps;
  llvm::SetVector<Operation *> reached;
  reached.insert(op);
  for (size_t next = 0; next < reached.size(); ++next) {
    if (auto sweep = dyn_cast<row::SweepOp>(reached[next]); sweep && next > 0) {
      sweeps.push_back(sweep);
      continue;
    }
    reached[next]->walk([&](Operation *user) {
      for (Value operand : user->getOperands())
        if (Operation *producer = operand.getDefiningOp())
          if (producer->getBlock() == op->getBlock())
            reached.insert(producer);
    });
  }
  return sweeps;
}

} // namespace samp::compiler
