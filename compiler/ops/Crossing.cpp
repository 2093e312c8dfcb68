// `row.crossing`: a `row.prefix` by any key.

#include "compiler/emit/Order.h"
#include "compiler/emit/Weights.h"
#include "compiler/ops/Model.h"
#include "compiler/samp/sampler/Statistics.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"

using namespace mlir;

namespace samp::compiler {
namespace {

/// The column of the first entry, or of the last.
Val edge(row::CrossingOp op, RowEvaluator &row, Val isLast) {
  Emitter &e = row.e;
  const Order order(e.getF32Type(), op.getSmallest());
  const Ranking ranking(order, kAnyColumn);
  const Val reversal = select(isLast, e.constant(ranking.type(e), -1), 0);
  const Val best = row.sweep(op.getKeys(), [&](Val key, Val column) {
    const Val entry = ranking.entry(order.keyInSweep(key.to(e.getF32Type())), column);
    row::ReduceOp::create(e, simt::Combiner::Max, entry ^ reversal);
  })[0];
  return ranking.position(best ^ reversal);
}

Vals cross(row::CrossingOp op, RowEvaluator &row) {
  Emitter &e = row.e;
  const int64_t columns = ir::columnsOf(op.getKeys());
  const Val given = row.scalar(op.getTarget());
  if (const std::optional<int64_t> count = getConstantIntValue(given.get());
      count == 1 || count == columns)
    return {edge(op, row, e.i1(count != 1)), e.i1(true)};

  Val target, isAtOnce;
  Vals weighing;
  if (op.getMasses()) {
    const Val scaled = clamp(given, 0, 2) * kUnitWeight;
    const Val whole =
        op.getExceeds() ? e.make<math::FloorOp>(scaled) : e.make<math::CeilOp>(scaled);
    target = max(e.make<arith::FPToUIOp>(e.getI64Type(), whole) + (op.getExceeds() ? 1 : 0), 1);
    isAtOnce = op.getExceeds() ? given < 0 : given <= 0;
    weighing = {op.getLightFirst() ? max(given, 1 / kUnitWeight) * -1 : max(e.f32(1) - given, 0)};
  } else {
    target = max(select(~given.isNegative(), given, 0), 1);
  }
  const Vals found = row.sweep(op.getKeys(), [&](Val key, Val column) {
    const Val mass = op.getMasses() ? row.element(op.getMasses(), column) : Val();
    row::PrefixOp prefix = accumulatePrefix(key, columns, target, weighing);
    if (mass.exists())
      prefix.getMassesMutable().assign(mass);
    prefix.setSmallest(op.getSmallest());
    prefix.setToEntry(true);
  });
  // A search only stops at an entry that weighs something.
  const Val isFound = isAtOnce.exists() ? both(found[2] >= target, ~isAtOnce) : found[2] >= target;
  const Val isReached = isAtOnce.exists() ? isFound | isAtOnce : isFound;
  const Vals column = e.ifElse(
      isFound, [&] { return Vals{found[1]}; }, [&] { return Vals{edge(op, row, ~isReached)}; });
  return {column[0], isReached};
}

} // namespace

void attachCrossing(MLIRContext &context) { attachSweep<cross>(context); }

} // namespace samp::compiler
