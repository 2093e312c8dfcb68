// What the ops do on one shard of the columns, and how the shards' states merge.

#include "compiler/ops/Model.h"
#include "compiler/samp/shard/States.h"

using namespace mlir;

namespace samp::compiler {
namespace {

using ir::columnsOf;
using ir::elementType;

// Column by column

Value splat(ir::SplatOp op, ShardBuilder &b, TensorType type) {
  return b.make<ir::SplatOp>(type, b.whole(op.getValue()));
}

Value perRow(ir::PerRowOp op, ShardBuilder &b, TensorType type) {
  if (b.layout.isAsWide(op.getValues()))
    return b.local(op.getValues(), type.getDimSize(1));
  return columnsOf(op.getValues()) == 1 ? b.make<ir::PerRowOp>(type, b.whole(op.getValues()))
                                        : Value();
}

Value columnIndex(ir::ColumnIndexOp, ShardBuilder &b, TensorType type) {
  return b.plus(b.make<ir::ColumnIndexOp>(type), b.layout.own().first);
}

Value takeRows(ir::TakeRowsOp op, ShardBuilder &b, TensorType type) {
  return b.make<ir::TakeRowsOp>(type, b.local(op.getTable(), type.getDimSize(1)),
                                b.whole(op.getSlot()));
}

/// An id of another shard is outside the row, also if the difference wraps around.
Value ownIds(ShardBuilder &b, Value ids) { return b.plus(b.whole(ids), -b.layout.own().first); }

Value addAt(ir::AddAtOp op, ShardBuilder &b, TensorType type) {
  return b.make<ir::AddAtOp>(type, b.local(op.getX(), type.getDimSize(1)), ownIds(b, op.getIds()),
                             b.whole(op.getValues()), b.whole(op.getLengths()));
}

// Sums and maxima

template <class Op>
Values reducePart(Op op, ShardBuilder &b) {
  return {b.make<Op>(op.getType(), b.local(op.getX()))};
}

template <class Op>
Values reduceAll(Op op, ShardBuilder &b, const States &states) {
  return {b.make<Op>(op.getType(), states.sideBySide(0))};
}

Values countPart(ir::CountGeOp op, ShardBuilder &b) {
  return {b.make<ir::CountGeOp>(TensorBuilder::vector(op, b.getI32Type()), b.local(op.getX()),
                                b.whole(op.getY()))};
}

Values countAll(ir::CountGeOp op, ShardBuilder &b, const States &states) {
  return {b.convert(b.sum(states.sideBySide(0)), elementType(op))};
}

// Exponentials

/// A row's shift, and a logit for each shard that weighs as much as all its columns do. Each state
/// starts with `maxAndExcess`.
Values logitsOfShards(ShardBuilder &b, const States &states) {
  Value maxima = states.sideBySide(0);
  Value shift = b.finite(b.make<ir::MaxOp>(TensorBuilder::vector(maxima), maxima));
  Value logits = b.make<arith::AddFOp>(
      b.make<arith::SubFOp>(maxima, b.perRow(shift, columnsOf(maxima))), states.sideBySide(1));
  return {shift, b.make<arith::SelectOp>(b.make<math::IsFiniteOp>(maxima), logits, maxima)};
}

Values statsPart(row::SoftmaxStatsOp op, ShardBuilder &b) {
  return b.maxAndExcess(b.local(op.getX()));
}

Values statsAll(row::SoftmaxStatsOp, ShardBuilder &b, const States &states) {
  const Values parts = logitsOfShards(b, states);
  return {parts[0], b.make<ir::LogSumExpOp>(parts[0].getType(), parts[1])};
}

Values meanPart(ir::SoftmaxMeanOp op, ShardBuilder &b) {
  Values state = b.maxAndExcess(b.local(op.getX()));
  state.push_back(
      b.make<ir::SoftmaxMeanOp>(op.getType(), b.local(op.getX()), b.local(op.getValues())));
  return state;
}

Values meanAll(ir::SoftmaxMeanOp op, ShardBuilder &b, const States &states) {
  return {
      b.make<ir::SoftmaxMeanOp>(op.getType(), logitsOfShards(b, states)[1], states.sideBySide(2))};
}

Values entropyPart(ir::EntropyOp op, ShardBuilder &b) {
  Values state = b.maxAndExcess(b.local(op.getX()));
  state.append(reducePart(op, b));
  return state;
}

/// That of the choice of a shard, plus the mean of those within the shards.
Values entropyAll(ir::EntropyOp op, ShardBuilder &b, const States &states) {
  Value logits = logitsOfShards(b, states)[1];
  return {
      b.make<arith::AddFOp>(b.make<ir::EntropyOp>(op.getType(), logits),
                            b.make<ir::SoftmaxMeanOp>(op.getType(), logits, states.sideBySide(2)))};
}

// Selection. Shards stand in the order of their columns, so ties still go to the lower index.

Values argmaxPart(ir::ArgmaxOp op, ShardBuilder &b) {
  Value x = b.local(op.getX());
  Value column = b.make<ir::ArgmaxOp>(TensorBuilder::vector(x, b.getI32Type()), x);
  return {b.gather(x, column), b.plus(column, b.layout.own().first)};
}

Values argmaxAll(ir::ArgmaxOp op, ShardBuilder &b, const States &states) {
  Value shard = b.make<ir::ArgmaxOp>(op.getType(), states.sideBySide(0));
  return {b.convert(b.gather(states.sideBySide(1), shard), elementType(op))};
}

bool hasRange(ir::TopkOp op) { return op.getLengths() || op.getStarts(); }

/// The range in the shard's own columns. A negative start is clipped first, so that nothing wraps.
Decomposer::TopkOptions ownRange(ir::TopkOp op, ShardBuilder &b) {
  Type i64 = b.getI64Type();
  Value starts = op.getStarts() ? b.convert(b.whole(op.getStarts()), i64)
                                : b.filled(TensorBuilder::vector(op.getX(), i64), 0);
  Value zero = b.filledLike(starts, 0);
  Value lengths;
  if (op.getLengths())
    lengths = b.make<arith::AddIOp>(
        b.make<arith::MaxSIOp>(b.convert(b.whole(op.getLengths()), i64), zero),
        b.make<arith::MinSIOp>(starts, zero));
  return {.lengths = lengths,
          .starts = b.plus(b.make<arith::MaxSIOp>(starts, zero), -b.layout.own().first)};
}

/// The values, their columns and, with a range, how many there are.
Values topkPart(ir::TopkOp op, ShardBuilder &b) {
  Value x = b.local(op.getX());
  const auto k = static_cast<int64_t>(op.getK());
  Decomposer::TopkOptions options = hasRange(op) ? ownRange(op, b) : Decomposer::TopkOptions();
  options.largest = op.getLargest();
  options.nanLast = op.getNanLast();
  const Values best = b.topk(x, std::min(k, columnsOf(x)), options);
  const int64_t most = std::min(k, b.layout.widest());
  Values state{b.padded(best[0], most), b.padded(b.plus(best[1], b.layout.own().first), most)};
  if (hasRange(op))
    state.push_back(b.sum(b.convert(b.atLeast(best[1], 0), b.getI32Type())));
  return state;
}

/// For each place, the candidate that goes there if the shards' unused places are closed up. Also
/// how many there are.
Values closedUp(ir::TopkOp op, ShardBuilder &b, const States &states, Value ids) {
  const int64_t columns = columnsOf(ids);
  Value place = b.make<ir::ColumnIndexOp>(ids.getType());
  Value source = place;
  Value used = b.filled(TensorBuilder::vector(ids), 0);
  int64_t end = 0;
  for (auto [index, shard] : llvm::enumerate(b.layout.shards)) {
    if (shard.columns == 0)
      continue;
    end += std::min(static_cast<int64_t>(op.getK()), shard.columns);
    used = b.make<arith::AddIOp>(used, states.of(index, 2));
    Value past = b.make<arith::SubIOp>(place, b.perRow(used, columns));
    source = b.make<arith::SelectOp>(b.atLeast(past, 0), b.plus(past, end), source);
  }
  return {source, used};
}

Values topkAll(ir::TopkOp op, ShardBuilder &b, const States &states) {
  Value values = states.sideBySide(0), ids = states.sideBySide(1);
  Decomposer::TopkOptions options{
      .largest = op.getLargest(), .sorted = op.getSorted(), .nanLast = op.getNanLast()};
  if (hasRange(op)) {
    const Values closed = closedUp(op, b, states, ids);
    values = b.gather(values, closed[0]);
    ids = b.gather(ids, closed[0]);
    options.lengths = closed[1];
  }
  const Values best = b.topk(values, static_cast<int64_t>(op.getK()), options);
  return {best[0], b.convert(b.gather(ids, best[1]), elementType(op.getIndices()))};
}

Values gatherPart(ir::GatherOp op, ShardBuilder &b) {
  return {b.gather(b.local(op.getX()), ownIds(b, op.getIds()))};
}

/// An id outside the whole row is also outside that of the first or the last shard.
Values gatherAll(ir::GatherOp op, ShardBuilder &b, const States &states) {
  Value result;
  for (auto [index, shard] : llvm::enumerate(b.layout.shards)) {
    if (shard.columns == 0)
      continue;
    Value own = states.of(index, 0);
    result =
        result ? b.make<arith::SelectOp>(b.atLeast(b.whole(op.getIds()), shard.first), own, result)
               : own;
  }
  return {result};
}

/// `Value onShard(Op, ShardBuilder &, TensorType)`
template <auto OnShard>
void attachColumnWise(MLIRContext &context) {
  using Op = OpOf<OnShard>;
  struct Model : ColumnWiseOp::ExternalModel<Model, Op> {
    Value onShard(Operation *op, ShardBuilder &b, TensorType type) const {
      return OnShard(Op(op), b, type);
    }
  };
  Op::template attachInterface<Model>(context);
}

/// `Values partial(Op, ShardBuilder &)` and `Values merge(Op, ShardBuilder &, const States &)`
template <auto Partial, auto Merge, unsigned ShardedOperands = 1>
void attachMerge(MLIRContext &context) {
  using Op = OpOf<Partial>;
  struct Model : MergedOp::ExternalModel<Model, Op> {
    unsigned shardedOperands(Operation *) const { return ShardedOperands; }
    Values partial(Operation *op, ShardBuilder &b) const { return Partial(Op(op), b); }
    Values merge(Operation *op, ShardBuilder &b, const States &states) const {
      return Merge(Op(op), b, states);
    }
  };
  Op::template attachInterface<Model>(context);
}

} // namespace

void attachShards(MLIRContext &context) {
  attachColumnWise<splat>(context);
  attachColumnWise<perRow>(context);
  attachColumnWise<columnIndex>(context);
  attachColumnWise<takeRows>(context);
  attachColumnWise<addAt>(context);
  attachMerge<reducePart<ir::SumOp>, reduceAll<ir::SumOp>>(context);
  attachMerge<reducePart<ir::MaxOp>, reduceAll<ir::MaxOp>>(context);
  attachMerge<countPart, countAll>(context);
  attachMerge<statsPart, statsAll>(context);
  attachMerge<meanPart, meanAll, 2>(context);
  attachMerge<entropyPart, entropyAll>(context);
  attachMerge<argmaxPart, argmaxAll>(context);
  attachMerge<topkPart, topkAll>(context);
  attachMerge<gatherPart, gatherAll>(context);
}

} // namespace samp::compiler
