// A mean under a softmax finds the log-sum as it goes, with exponentials of its own and a whole
// tile of values in registers. If its values wait for an earlier pass anyway, a plain sum costs
// less.

#include "compiler/kernel/Fallback.h"
#include "compiler/samp/rewrite/Rewriter.h"

using namespace mlir;

namespace samp::compiler {

void sumLateMeans(func::FuncOp program) {
  for (ir::SoftmaxMeanOp op : llvm::to_vector(program.getOps<ir::SoftmaxMeanOp>())) {
    Phases phases;
    if (!looksAtWideRow(op) || op->hasAttr(kEveryColumnAttr) ||
        llvm::any_of(op->getUsers(), isFallback) ||
        phases.before(op.getValues()) <= phases.before(op.getX()))
      continue;
    Rewriter r(op, /*phases=*/0);
    Value x = r.convert(op.getX(), r.getF32Type());
    Value weights = r.make<math::ExpOp>(r.decomposer().normalize(x, unwidened(x)));
    // The weights of a row without a softmax are NaN, in skipped columns too.
    Value values =
        r.decomposer().cast(r.convert(op.getValues(), r.getF32Type()), ir::tensorType(x));
    values = r.select(r.negation(r.equals(x, -std::numeric_limits<double>::infinity())), values, 0);
    op.replaceAllUsesWith(r.decomposer().cast(r.sum(r.multiply(weights, values)), op.getType()));
  }
}

} // namespace samp::compiler
