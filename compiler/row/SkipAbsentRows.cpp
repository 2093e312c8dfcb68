// A row whose slot is outside a table sees zeros there, and a formula such as a penalty then mostly
// folds away. So that such rows do not pay for it, a wide sweep branches on the table's guard.

#include "compiler/Passes.h"
#include "compiler/kernel/SweepShape.h"
#include "compiler/row/Scalarizer.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;

namespace samp::compiler {

#define GEN_PASS_DEF_ROWSKIPABSENTROWS
#include "compiler/Passes.h.inc"

namespace {

Value guardOf(Operation *op) {
  if (auto pack = dyn_cast<row::LoadPackOp>(op))
    return pack.getGuard();
  auto load = dyn_cast<row::LoadOp>(op);
  return load ? load.getGuard() : Value();
}

void branchOn(Value guard, row::SweepOp sweep) {
  // Loads stay in front, so that they are in flight together.
  const SmallVector<row::AccumulatorOpInterface> accumulators = sinkAccumulators(sweep);
  const DenseSet<Operation *> early = earlyOps(sweep);
  // Branches that do not depend on the table stay in front too, so that there is one copy of them.
  DenseSet<Operation *> shared, dependent;
  for (Operation &op : *sweep.getBody())
    if (guardOf(&op) == guard ||
        uses(&op, [&](Value value) { return dependent.contains(value.getDefiningOp()); }))
      dependent.insert(&op);
  for (Operation &op : llvm::reverse(*sweep.getBody())) {
    const bool feedsShared = llvm::any_of(op.getUsers(), [&](Operation *user) {
      return shared.contains(sweep.getBody()->findAncestorOpInBlock(*user));
    });
    if (!dependent.contains(&op) && (op.getNumRegions() > 0 || feedsShared))
      shared.insert(&op);
  }
  SmallVector<Operation *> work;
  for (Operation &op : *sweep.getBody())
    if (!isa<row::AccumulatorOpInterface>(op) && !early.contains(&op) && !shared.contains(&op))
      work.push_back(&op);
  SmallVector<OpOperand *> results;
  for (Operation *accumulator : accumulators)
    for (OpOperand &operand : accumulator->getOpOperands())
      if (llvm::is_contained(work, operand.get().getDefiningOp()))
        results.push_back(&operand);

  Emitter e(accumulators.front());
  auto copy = [&](IRMapping values) {
    for (Operation *op : work)
      e.clone(*op, values);
    return llvm::map_to_vector<4>(results,
                                  [&](OpOperand *use) { return e(values.lookup(use->get())); });
  };
  const Vals chosen = e.ifElse(
      e(guard), [&] { return copy({}); },
      [&] {
        IRMapping zeros;
        for (Operation &op : *sweep.getBody())
          if (guardOf(&op) == guard && early.contains(&op))
            zeros.map(op.getResult(0), e.constant(op.getResult(0).getType(), 0).get());
        return copy(std::move(zeros));
      });
  for (auto [use, result] : llvm::zip_equal(results, chosen))
    use->set(result);
  for (Operation *op : llvm::reverse(work))
    op->erase();
}

struct RowSkipAbsentRows : impl::RowSkipAbsentRowsBase<RowSkipAbsentRows> {
  void runOnOperation() override {
    getOperation().walk([](row::SweepOp sweep) {
      if (!isWide(sweep) || packWidth(sweep) == 1)
        return;
      for (Operation &op : *sweep.getBody())
        if (Value guard = guardOf(&op); guard && guard.getParentBlock() != sweep.getBody()) {
          branchOn(guard, sweep);
          return;
        }
    });
  }
};

} // namespace
} // namespace samp::compiler
