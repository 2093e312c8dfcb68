// `topk`, `argmax`, `max`, `count_ge` and `sum`: one accumulator each.

#include "compiler/kernel/Schedule.h"
#include "compiler/ops/Model.h"
#include "compiler/samp/HeldValues.h"
#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;

namespace samp::compiler {
namespace {

using simt::Combiner;

Values noteWidening(arith::ExtFOp op, Decomposer &b) {
  if (isa<TensorType>(op.getType()))
    b.noteWidened(op, op.getIn());
  return {};
}

/// NaN comes last among the smallest, so this takes the smallest of -x.
bool negates(ir::TopkOp op) { return op.getLargest() && op.getNanLast(); }

Val negatedIf(bool negates, Val value) {
  return negates ? value.emitter().make<arith::NegFOp>(value) : value;
}

Values decomposeTopk(ir::TopkOp op, Decomposer &b) {
  return b.topk(op.getX(), op.getK(), op->getResultTypes(),
                {op.getLargest(), op.getSorted(), op.getLengths(), op.getStarts(), negates(op)});
}

/// Does not exist for a whole row of a static width.
ColumnRange rangeOf(ir::TopkOp op, RowEvaluator &row) {
  if (!op.getLengths() && !op.getStarts() && !ir::hasDynamicWidth(op.getX()))
    return {};
  const ColumnRange range = row.range(op.getX(), op.getStarts(), op.getLengths());
  return {op.getStarts() ? range.begin : Val(), range.end};
}

/// A row may have fewer columns than k.
int64_t listedBy(ir::TopkOp op) {
  return std::min(static_cast<int64_t>(op.getK()), ir::mostColumnsOf(op.getX()));
}

/// The keys' values, their columns, and perhaps x at those columns.
Vals sweepTopk(ir::TopkOp op, RowEvaluator &row) {
  const ColumnRange range = rangeOf(op, row);
  // So that it can share a read of the whole row, columns past the length rank last: they have the
  // last value, and the highest indices.
  const bool mayTakeAll = range.exists() && !op.getStarts() && !ir::hasDynamicWidth(op.getX());
  const bool smallest = !op.getLargest() || op.getNanLast();
  auto body = [&](Val column) {
    const Val value = negatedIf(negates(op), row.element(op.getX(), column));
    const Val counts = mayTakeAll ? column < range.end : Val();
    row::TopKOp::create(row.e, select(counts, value, smallest ? std::nan("") : -kInfinity),
                        static_cast<uint32_t>(listedBy(op)), smallest,
                        !op.getSorted() && listedBy(op) > kMaxThresholdK, /*guard=*/Value());
  };
  Vals buffers = emitSweepOver(row.e, ir::mostColumnsOf(op.getX()), range, body, mayTakeAll);
  if (row.kernel.program().stored.contains(op.getX()) || !holdsValues(op))
    return buffers;
  const Val held =
      row.e.make<row::NewBufferOp>(simt::sharedArray(ir::elementType(op.getX()), listedBy(op)));
  const Val first = row.e.i32(0);
  buffers.append(emitSweep(row.e, listedBy(op), [&](Val rank) {
    row::KeepOp::create(row.e, row.element(op.getX(), loadOwn(buffers[1], rank)), held, first);
  }));
  return buffers;
}

/// Where the row has no such entry, nothing is read from x.
Val entryOfRank(ir::TopkOp op, RowEvaluator &row, Place at, Val exists) {
  const Vals buffers = row.swept(op);
  const Val rank =
      listedBy(op) < static_cast<int64_t>(op.getK()) ? min(at.column, listedBy(op) - 1) : at.column;
  const Val index = loadOwn(buffers[1], rank);
  if (at.result == op.getIndices())
    return index.to(ir::elementType(at.result));
  if (buffers.size() > 2)
    return loadOwn(buffers[2], rank);
  auto stored = row.kernel.program().stored.find(op.getX());
  if (stored == row.kernel.program().stored.end()) {
    // A row of a dynamic width may have no column 0, and only ever holds a copy.
    if (ir::hasDynamicWidth(op.getX()))
      return row.e.ifElse(
          exists, [&] { return Vals{row.element(op.getX(), index)}; },
          [&] { return Vals{row.e.constant(ir::elementType(at.result), 0)}; })[0];
    return row.element(op.getX(), select(exists, index, 0));
  }
  // Only zeros and NaNs lose bits in selection, so only they are worth another trip to memory.
  const Val canonical = negatedIf(negates(op), loadOwn(buffers[0], rank));
  const Val lossy = both(row.e.make<arith::CmpFOp>(arith::CmpFPredicate::UEQ, canonical,
                                                   row.e.constant(canonical.type(), 0)),
                         exists);
  return select(lossy, row.kernel.load(stored->second, row.index, index, lossy), canonical);
}

/// One element of the op's results, for whichever sweep stores or uses it.
Val selected(ir::TopkOp op, RowEvaluator &row, Place at) {
  const Operand padding = at.result == op.getIndices() ? Operand(-1) : Operand(-kInfinity);
  if (listedBy(op) == 0)
    return row.e.constant(ir::elementType(at.result), padding);
  const Vals length = row.kernel.outsideSweeps([&] {
    const ColumnRange range = rangeOf(op, row);
    return Vals{range.begin.exists() ? range.end - range.begin : range.end};
  });
  const Val exists = length[0].exists() ? at.column < length[0] : Val();
  return select(exists, entryOfRank(op, row, at, exists), padding);
}

Values decomposeArgmax(ir::ArgmaxOp op, Decomposer &b) {
  op.getXMutable().assign(b.innermost(op.getX()));
  return {};
}

Vals sweepArgmax(ir::ArgmaxOp op, RowEvaluator &row) { return {row.argmax(op.getX())}; }

Values decomposeMax(ir::MaxOp op, Decomposer &b) {
  return {b.pickFrom(op.getX(), op.getType(), [&](Value source, TensorType type) -> Value {
    return ir::MaxOp::create(b, type, source);
  })};
}

Vals sweepMax(ir::MaxOp op, RowEvaluator &row) {
  return row.sweep(op.getX(), [&](Val value, Val) {
    row::ReduceOp::create(row.e, Combiner::Max, value.to(row.e.getF32Type()));
  });
}

Values decomposeCountGe(ir::CountGeOp op, Decomposer &b) {
  return {b.countGe(op.getX(), op.getY(), op.getType())};
}

Vals sweepCountGe(ir::CountGeOp op, RowEvaluator &row) {
  return row.sweep(op.getX(), [&](Val value, Val) {
    const Val reaches = value >= row.scalar(op.getY());
    row::ReduceOp::create(row.e, Combiner::Add, reaches.to(row.e.getI32Type()));
  });
}

Vals sweepSum(ir::SumOp op, RowEvaluator &row) {
  return row.sweep(op.getX(), [&](Val value, Val) {
    row::ReduceOp::create(row.e, Combiner::Add, value.to(ir::elementType(op)));
  });
}

} // namespace

void attachSelection(MLIRContext &context) {
  attachDecomposition<noteWidening>(context);
  attachDecomposition<decomposeTopk>(context);
  attachSweep<sweepTopk>(context);
  attachEvaluation<selected>(context);
  attachDecomposition<decomposeArgmax>(context);
  attachSweep<sweepArgmax>(context);
  attachDecomposition<decomposeMax>(context);
  attachSweep<sweepMax>(context);
  attachDecomposition<decomposeCountGe>(context);
  attachSweep<sweepCountGe>(context);
  attachSweep<sweepSum>(context);
}

} // namespace samp::compiler
