// `topk`, `argmax`, `max`, `count_ge` and `sum`: one accumulator each.

#include "compiler/ops/Model.h"
#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;

namespace samp::compiler {
namespace {

using simt::Combiner;

constexpr double kInfinity = std::numeric_limits<double>::infinity();

Values noteWidening(arith::ExtFOp op, Decomposer &b) {
  if (isa<TensorType>(op.getType()))
    b.noteWidened(op, op.getIn());
  return {};
}

Values decomposeTopk(ir::TopkOp op, Decomposer &b) {
  return b.topk(op.getX(), op.getK(), op.getLargest(), op->getResultTypes(), op.getLengths());
}

/// An i32 from 0 to the number of columns. Does not exist without `lengths`.
Val lengthOf(ir::TopkOp op, RowEvaluator &row) {
  const Val given = row.scalar(op.getLengths());
  if (!given.exists())
    return {};
  return select(~given.isNegative(), min(given, ir::columnsOf(op.getX())), 0)
      .to(row.e.getI32Type());
}

Vals sweepTopk(ir::TopkOp op, RowEvaluator &row) {
  const auto k = static_cast<uint32_t>(op.getK());
  const Val length = lengthOf(op, row);
  auto body = [&](Val column) {
    // Columns past the length rank last: they have the last value, and the highest indices.
    const Val value = row.element(op.getX(), column);
    const Val counts = length.exists() ? column < length : Val();
    row::TopKOp::create(row.e, select(counts, value, op.getLargest() ? -kInfinity : std::nan("")),
                        k, !op.getLargest());
  };
  return emitSweep(row.e, ir::columnsOf(op.getX()), body,
                   {.end = length.exists() ? max(length, k) : Val()});
}

Val entryOfRank(ir::TopkOp op, RowEvaluator &row, Place at) {
  const Vals buffers = row.swept(op);
  const Val index = loadOwn(buffers[1], at.column);
  if (at.result == op.getIndices())
    return index.to(ir::elementType(at.result));
  auto stored = row.kernel.program().stored.find(op.getX());
  if (stored == row.kernel.program().stored.end())
    return row.element(op.getX(), index);
  // Only zeros and NaNs lose bits in selection, so only they are worth another trip to memory.
  const Val canonical = loadOwn(buffers[0], at.column);
  const Val lossy = row.e.make<arith::CmpFOp>(arith::CmpFPredicate::UEQ, canonical,
                                              row.e.constant(canonical.type(), 0));
  return select(lossy, row.kernel.load(stored->second, row.index, index, lossy), canonical);
}

Val selected(ir::TopkOp op, RowEvaluator &row, Place at) {
  const Val entry = entryOfRank(op, row, at);
  const Val length = lengthOf(op, row);
  if (!length.exists())
    return entry;
  return select(at.column < length, entry, entry.isFloat() ? Operand(-kInfinity) : Operand(-1));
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
