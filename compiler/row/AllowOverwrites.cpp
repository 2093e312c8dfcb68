// A result may share an argument's memory only if no thread can read an entry that another has
// already written.

#include "compiler/Passes.h"
#include "compiler/kernel/PlanAttrs.h"
#include "compiler/kernel/SweepShape.h"

using namespace mlir;

namespace samp::compiler {

#define GEN_PASS_DEF_ROWALLOWOVERWRITES
#include "compiler/Passes.h.inc"

namespace {

template <class Op>
SmallVector<Op> accessesOf(func::FuncOp kernel, std::optional<int> buffer) {
  SmallVector<Op> found;
  kernel.walk([&](Op op) {
    if (!buffer || bufferOf(op.getBuffer()) == buffer)
      found.push_back(op);
  });
  return found;
}

/// Whether each thread of the sweep writes its columns once, after it has read them for good.
/// Other accumulators may read the row again, and the blocks of a cluster repeat a narrow sweep.
bool onlyStores(row::SweepOp sweep, func::FuncOp kernel) {
  const bool mayHaveCluster =
      kernel.walk([](row::SweepOp each) { return WalkResult(failure(isWide(each))); })
          .wasInterrupted();
  return sweep.getNumResults() == 0 && (isWide(sweep) || !mayHaveCluster);
}

bool readsFirst(row::LoadOp load, row::StoreOp store, func::FuncOp kernel) {
  if (!load.getRow().getDefiningOp<row::IndexOp>())
    return false;
  auto reading = load->getParentOfType<row::SweepOp>();
  auto writing = store->getParentOfType<row::SweepOp>();
  if (reading && reading != writing)
    return llvm::is_contained(sweepsNeededBy(writing ? writing : store.getOperation()), reading);
  if (!writing)
    return accessesOf<row::StoreOp>(kernel, {}).size() == 1;
  return reading && load.getColumn() == store.getColumn();
}

LogicalResult allow(ModuleOp module, const Plan &plan, int output, int input) {
  bool isWritten = false;
  for (func::FuncOp kernel : module.getOps<func::FuncOp>()) {
    const auto loads = accessesOf<row::LoadOp>(kernel, input);
    const auto stores = accessesOf<row::StoreOp>(kernel, output);
    auto isSafe = [&](row::StoreOp store) {
      auto sweep = store->getParentOfType<row::SweepOp>();
      return (!sweep || onlyStores(sweep, kernel)) &&
             llvm::all_of(loads, [&](row::LoadOp load) { return readsFirst(load, store, kernel); });
    };
    const bool puts = !accessesOf<row::PutOp>(kernel, output).empty();
    if (!loads.empty() && (isWritten || puts || !llvm::all_of(stores, isSafe)))
      return emitError(kernel.getLoc(), "'")
             << plan.buffers[output].name << "' cannot overwrite '" << plan.buffers[input].name
             << "', which is read at other columns, or again afterwards";
    if (stores.empty() && !puts)
      continue;
    isWritten = true;
    for (BlockArgument argument : kernel.getArguments())
      if (bufferOf(argument) == input)
        kernel.removeArgAttr(argument.getArgNumber(), kReadOnlyAttr);
  }
  return success();
}

struct RowAllowOverwrites : impl::RowAllowOverwritesBase<RowAllowOverwrites> {
  void runOnOperation() override {
    const Plan plan = readPlan(getOperation());
    for (auto [index, buffer] : llvm::enumerate(plan.buffers))
      if (buffer.overwrites &&
          failed(allow(getOperation(), plan, static_cast<int>(index), *buffer.overwrites)))
        return signalPassFailure();
  }
};

} // namespace
} // namespace samp::compiler
