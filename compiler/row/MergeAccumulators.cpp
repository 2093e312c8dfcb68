#include "compiler/Passes.h"
#include "compiler/kernel/Interfaces.h"
#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;

namespace samp::compiler {

#define GEN_PASS_DEF_ROWMERGEACCUMULATORS
#include "compiler/Passes.h.inc"

namespace {

struct Part {
  DescribedAccumulator op;
  ValueRange results;

  [[nodiscard]] bool isUsed() const {
    return llvm::any_of(results, [](Value result) { return !result.use_empty(); });
  }
};

/// Those with results, which leaves out stores.
SmallVector<Part> partsOf(row::SweepOp sweep) {
  SmallVector<Part> parts;
  ValueRange rest = sweep.getResults();
  for (auto op : sweep.getOps<row::AccumulatorOpInterface>()) {
    const size_t count = op.getAccumulatedTypes().size();
    if (count > 0)
      parts.push_back({cast<DescribedAccumulator>(*op), rest.take_front(count)});
    rest = rest.drop_front(count);
  }
  return parts;
}

Vals answer(Emitter &e, Part known, Part wanted) {
  if (OperationEquivalence::isEquivalentTo(known.op, wanted.op,
                                           OperationEquivalence::exactValueMatch, nullptr,
                                           OperationEquivalence::IgnoreLocations))
    return e(known.results);
  return known.op.answerFor(wanted.op, e(known.results));
}

void merge(row::SweepOp sweep) {
  Emitter e(sweep->getNextNode());
  SmallVector<Part> parts = partsOf(sweep);
  for (const Part &wanted : llvm::reverse(parts))
    for (const Part &known : parts)
      if (&known != &wanted && known.isUsed() && wanted.isUsed())
        for (auto [result, same] : llvm::zip(wanted.results, answer(e, known, wanted)))
          result.replaceAllUsesWith(same);

  SmallVector<Value> kept;
  for (Part &part : parts) {
    if (part.isUsed())
      llvm::append_range(kept, part.results);
    else
      part.op.erase();
  }
  if (kept.size() == sweep.getNumResults())
    return;
  if (!sweep.getOps<row::AccumulatorOpInterface>().empty())
    for (auto [result, same] : llvm::zip_equal(kept, sweep.withAccumulatedResults().getResults()))
      result.replaceAllUsesWith(same);
  sweep.erase();
}

struct RowMergeAccumulators : impl::RowMergeAccumulatorsBase<RowMergeAccumulators> {
  void runOnOperation() override { getOperation().walk(merge); }
};

} // namespace
} // namespace samp::compiler
