#include "compiler/select/Results.h"

#include "compiler/kernel/Heuristics.h"
#include "compiler/select/Steps.h"

using namespace mlir;

namespace samp::compiler {
namespace {

MemRefType valuesType(row::TeamTopKOp op) { return cast<MemRefType>(op.getType(0)); }

} // namespace

Results::Results(Team &team, row::TeamTopKOp op)
    : Visitor(team, op, valuesType(op).getElementType()),
      k(static_cast<int>(valuesType(op).getDimSize(1))), values(team.allocate(order.element(), k)),
      columns(team.allocate(e.getI32Type(), k)), base_(e(op.getBase())),
      hasValues_(!op.getResult(0).use_empty()) {}

void Results::place(Val entry, Val rank) const {
  place(ranking.key(entry), ranking.position(entry), rank);
}

void Results::place(Val key, Val column, Val rank) const {
  if (hasValues_)
    e.store(order.value(key), values, rank);
  e.store(base_.exists() ? column + base_ : column, columns, rank);
}

Val sampleOf(Val entries, Val count, Val nth, int samples) {
  return entries.emitter().load(entries, nth * count * (samples + 1) / (samples * samples));
}

Vals writeResults(Team &team, row::TeamTopKOp op) {
  const Results results(team, op);
  Emitter &e = results.e;
  if (op.getList()) {
    const Val count = e(op.getCount());
    const auto byValue = results.k <= kMaxThresholdK ? rankSort : bucketSort;
    e.ifThen(both(e(op.getGuard()), results.tiling.range.exists() ? count > 0 : Val()),
             [&] { (op.getIsShort() ? placeByColumn : byValue)(results, e(op.getList()), count); });
  }
  // A wide row without a range is never short, and its team may be too small to hold one that is.
  if (op.getIsShort() && (results.tiling.range.exists() || results.map.columns <= kMaxShortRange))
    e.ifThen(e(op.getIsShort()), [&] { selectShortRange(results); });
  team.blockBarrier();
  return {results.values, results.columns};
}

} // namespace samp::compiler
