// Leaves only ops that are a sweep, a ragged loop, or computed entry by entry.

#include "compiler/Passes.h"
#include "compiler/kernel/Fallback.h"
#include "compiler/samp/Decomposer.h"
#include "compiler/samp/Interfaces.h"
#include "compiler/samp/Subnormals.h"
#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;

namespace samp::compiler {

#define GEN_PASS_DEF_SAMPDECOMPOSE
#include "compiler/Passes.h.inc"

namespace {

struct SampDecompose : impl::SampDecomposeBase<SampDecompose> {
  using Base::Base;

  void runOnOperation() override {
    if (getOperation().isExternal())
      return;
    Decomposer decomposer(getOperation().getLoc(), &getContext());
    decomposer.hasWholeRows = !forShards;
    for (DecomposedOp op : llvm::make_early_inc_range(getOperation().getOps<DecomposedOp>())) {
      decomposer.setLoc(op.getLoc());
      decomposer.expand(op);
    }
    // Nothing would decide the rows of a value that only unused results need.
    for (Operation &op : llvm::make_early_inc_range(llvm::reverse(getOperation().front()))) {
      // Only `samp-rewrite` may set these.
      op.removeAttr(kFallbackAttr);
      op.removeAttr(kEveryColumnAttr);
      if (isOpTriviallyDead(&op))
        op.erase();
    }
    if (!forShards)
      markSubnormals(getOperation());
  }
};

} // namespace
} // namespace samp::compiler
