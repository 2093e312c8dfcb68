// `truncate`, and what can be known of its result from the search for its end alone. That search
// lists the best entries, which usually hold all that is kept.

#include "compiler/emit/MarkPath.h"
#include "compiler/kernel/Regions.h"
#include "compiler/kernel/Schedule.h"
#include "compiler/kernel/SweepShape.h"
#include "compiler/ops/Model.h"
#include "compiler/samp/sampler/Steps.h"
#include "mlir/Dialect/Math/IR/Math.h"

using namespace mlir;

namespace samp::compiler {
namespace {

using ir::columnsOf;

Values decompose(ir::TruncateOp op, Decomposer &b) {
  return {b.pickFrom(op.getX(), op.getType(), [&](Value x, TensorType type) -> Value {
    if (!b.hasWholeRows)
      return ir::TruncateOp::create(b, type, x, op.getTopK(), op.getTopP(), op.getMinP(),
                                    op.getJoint());
    auto each = [&](Type element) { return RankedTensorType::get({type.getDimSize(0)}, element); };
    Type floats = each(b.getF32Type());
    auto end = row::KeptEndOp::create(b, floats, each(b.getI32Type()), floats, floats, x,
                                      op.getTopK(), op.getTopP(), op.getMinP(), op.getJoint());
    return row::UpToEndOp::create(b, type, x, end.getValue(), end.getLimit());
  })};
}

/// The op's results, and then the regions that may keep anything.
Vals searchEnd(row::KeptEndOp op, RowEvaluator &row) {
  const Filters filters{row.scalar(op.getTopK()), row.scalar(op.getTopP()),
                        row.scalar(op.getMinP()), op.getJoint()};
  const SamplerSteps steps(row.define(op.getX()), {}, {}, filters);
  Vals end = row.e(row::PrefixEndOp::create(row.e, steps.kept).getResults());
  end[3] = row.e.make<math::LogOp>(end[3]);
  return end;
}

/// An entry, or -inf if it comes after the end. A NaN never does.
Val upTo(const Prefix &end, Val entry, Val column) {
  const Val wide = entry.to(end.value.type());
  const Val losesTie = both(wide.equals(end.value), column >= end.limit);
  return select(~((wide < end.value) | losesTie), entry, -kInfinity);
}

template <class Op>
Prefix endOf(Op op, RowEvaluator &row) {
  return {row.scalar(op.getValue()), row.scalar(op.getLimit())};
}

template <class Op>
Val kept(Op op, RowEvaluator &row, Val entry, Val column) {
  return op.getValue() ? upTo(endOf(op, row), entry, column) : entry;
}

template <class Op>
Val keptAt(Op op, RowEvaluator &row, Val column) {
  return kept(op, row, row.element(op.getX(), column), column);
}

/// A sweep that follows the search reads x again only in the regions that keep something.
Val upToEnd(row::UpToEndOp op, RowEvaluator &row, Place at) {
  const auto &stored = row.kernel.program().stored;
  auto sweep = dyn_cast_if_present<row::SweepOp>(row.e.getBlock()->getParentOp());
  auto search = op.getValue().getDefiningOp<row::KeptEndOp>();
  if (!sweep || !isWide(sweep) || !stored.contains(op.getX()) || !search ||
      stored.contains(op.getValue()))
    return keptAt(op, row, at.column);
  const Val regions = row.swept(search).back();
  const Val mayKeep = (regions & regionBit(at.column, columnsOf(op))).differs(0);
  const Val entry =
      row.kernel.load(stored.at(op.getX()), row.index, at.column, both(row.guard, mayKeep));
  const Prefix end = endOf(op, row);
  return row.e.ifElse(
      mayKeep, [&] { return Vals{upTo(end, entry, at.column)}; },
      [&] { return Vals{row.e.constant(entry.type(), -kInfinity)}; })[0];
}

/// The values and the columns. After fusion these are the start of the sampler's own list.
Vals listBest(Value x, RowEvaluator &row, int64_t count) {
  return row.sweep(x, [&](Val value, Val) { row::TopKOp::create(row.e, value, count); });
}

/// The best entries of x that stay above -inf come first. The lowest columns that hold -inf follow,
/// and those are among the first k. Gives the best columns, how many stay, and a bit for the
/// others.
Vals findTop(row::KeptTopKOp op, RowEvaluator &row) {
  Emitter &e = row.e;
  const int64_t k = columnsOf(op);
  const Vals best = listBest(op.getX(), row, k);
  const Vals found = emitSweep(e, k, [&](Val index) {
    const Val value = loadOwn(best[0], index);
    const Val stays = kept(op, row, value, loadOwn(best[1], index)).differs(-kInfinity);
    row::ReduceOp::create(e, simt::Combiner::Add, stays.to(e.getI32Type()));
    const Val isLowest = keptAt(op, row, index).equals(-kInfinity);
    row::ReduceOp::create(e, simt::Combiner::Add,
                          isLowest.to(e.getI64Type()) << index.to(e.getI64Type()));
  });
  return {best[1], found[0], found[1]};
}

/// The position of a set bit, counting them from the lowest.
Val nthBit(Val bits, Val nth) {
  Emitter &e = bits.emitter();
  Val position = e.constant(bits.type(), 0);
  for (int step = 32; step > 0; step /= 2) {
    const Val next = position + step;
    const Val below = countBits(bits & ((e.constant(bits.type(), 1) << next) - 1));
    position = select(below.to(nth.type()) <= nth, next, position);
  }
  return position.to(nth.type());
}

Val topColumn(row::KeptTopKOp op, RowEvaluator &row, Place at) {
  const Vals found = row.swept(op);
  const Val listed = loadOwn(found[0], at.column);
  const Val column = select(at.column < found[1], listed, nthBit(found[2], at.column - found[1]));
  return column.to(ir::elementType(op));
}

Vals countListed(row::ListedCountOp op, RowEvaluator &row) {
  Emitter &e = row.e;
  const Vals best = listBest(op.getX(), row, kMaxThresholdK);
  const Val bound = row.scalar(op.getBound());
  // What is first evaluated inside a branch could not be used after it.
  const Val entries = defineRow(e, columnsOf(op.getX()), bound.type(),
                                [&](Val column) { return keptAt(op, row, column); });
  auto count = [&](int64_t columns, function_ref<Val(Val)> entry) {
    return emitSweep(e, columns, [&](Val index) {
      row::ReduceOp::create(e, simt::Combiner::Add, (entry(index) >= bound).to(e.getI32Type()));
    });
  };
  auto listed = [&](Val rank) {
    const Val value = loadOwn(best[0], rank);
    return kept(op, row, value, loadOwn(best[1], rank));
  };
  const Val endsInList = listed(e.i32(kMaxThresholdK - 1)) < bound;
  markPath(e, "truncate: a count in the best 64", endsInList);
  return e.ifElse(
      endsInList, [&] { return count(kMaxThresholdK, listed); },
      [&] {
        markPath(e, "truncate: a count in the row");
        return count(columnsOf(op.getX()),
                     [&](Val column) { return e.make<row::AtOp>(entries, column); });
      });
}

} // namespace

void attachTruncate(MLIRContext &context) {
  attachDecomposition<decompose>(context);
  attachSweep<searchEnd>(context);
  attachEvaluation<upToEnd>(context);
  attachSweep<findTop>(context);
  attachEvaluation<topColumn>(context);
  attachSweep<countListed>(context);
}

} // namespace samp::compiler
