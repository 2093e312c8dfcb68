// A kernel that only writes wide rows has nothing to merge, so it needs no cluster. Many small
// teams share each row, and even one row then fills the GPU.

#include "compiler/Passes.h"
#include "compiler/kernel/Heuristics.h"
#include "compiler/kernel/PlanAttrs.h"
#include "compiler/kernel/SweepShape.h"
#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;

namespace samp::compiler {

#define GEN_PASS_DEF_ROWSPREADSTORES
#include "compiler/Passes.h.inc"

namespace {

bool onlyStores(func::FuncOp kernel) {
  auto suits = [](Operation &op) {
    auto sweep = dyn_cast<row::SweepOp>(op);
    if (!sweep)
      return isa<row::LoadOp, row::StoreOp>(op) || isMemoryEffectFree(&op);
    return !sweep.getBegin() && !sweep.getEnd() &&
           llvm::all_of(sweep.getOps<row::AccumulatorOpInterface>(), llvm::IsaPred<row::StoreOp>);
  };
  return llvm::any_of(kernel.getOps<row::SweepOp>(), isWide) && llvm::all_of(kernel.front(), suits);
}

struct RowSpreadStores : impl::RowSpreadStoresBase<RowSpreadStores> {
  void runOnOperation() override {
    func::FuncOp kernel = getOperation();
    if (kernel.isExternal() || kernel->hasAttr(kRowsPerUnitAttr) || !onlyStores(kernel))
      return;
    int64_t teams = 1;
    for (row::SweepOp sweep : kernel.getOps<row::SweepOp>())
      teams = std::max<int64_t>(
          teams, ceilDiv(sweep.getColumns(), int64_t{packWidth(sweep)} * kPacksOfSpreadTeam));
    Emitter e(&kernel.front().front());
    kernel->setAttr(kRowsPerUnitAttr, e.getI64IntegerAttr(teams));
    kernel->setAttr(kIsSpreadAttr, e.getUnitAttr());
    for (row::IndexOp index : llvm::to_vector(kernel.getOps<row::IndexOp>())) {
      e.setInsertionPointAfter(index);
      // A launch has fewer than 2^31 blocks.
      const Val launched = e(index.getResult()).to(e.getI32Type());
      index.getResult().replaceAllUsesExcept((launched / teams).toIndex(),
                                             launched.get().getDefiningOp());
    }
  }
};

} // namespace
} // namespace samp::compiler
