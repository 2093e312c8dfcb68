// Nothing in a `splat`, `column_index` or `per_column` says which rows it has. CSE would make one
// op of two equal ones, and so tie row counts that are unrelated.

#include "compiler/Passes.h"
#include "compiler/kernel/PlanAttrs.h"
#include "compiler/samp/Extents.h"
#include "dialect/Samp/SampOps.h"

using namespace mlir;

namespace samp::compiler {

#define GEN_PASS_DEF_SAMPTAGROWS
#include "compiler/Passes.h.inc"

namespace {

struct SampTagRows : impl::SampTagRowsBase<SampTagRows> {
  void runOnOperation() override {
    func::FuncOp function = getOperation();
    if (function.isExternal())
      return;
    // Rows that nothing decides may yet get their count from an equal op. If not, a later pass says
    // so.
    const FailureOr<Extents> extents = Extents::infer(function, /*mustBeGiven=*/false);
    if (failed(extents))
      return signalPassFailure();
    DenseSet<int> given;
    for (Value argument : function.getArguments())
      given.insert(extents->of(argument));
    for (ir::DescribedOp op : function.getOps<ir::DescribedOp>()) {
      const int extent = extents->of(op->getResult(0));
      const bool followsOperand = llvm::any_of(op.getRowGroups(), [&](ArrayRef<Value> group) {
        return llvm::is_contained(group, op->getResult(0)) && llvm::any_of(group, [&](Value each) {
                 return each && each.getDefiningOp() != op && isa<TensorType>(each.getType());
               });
      });
      if (!followsOperand && extent > 0 && given.contains(extent))
        op->setAttr(kExtentAttr, Builder(op).getI64IntegerAttr(extent));
    }
  }
};

} // namespace
} // namespace samp::compiler
