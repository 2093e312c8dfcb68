// The ops that say where to find their entries.

#include "compiler/ops/Model.h"
#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;

namespace samp::compiler {
namespace {

using ir::columnsOf;

Val constant(arith::ConstantOp op, RowEvaluator &row, Place) {
  auto splat = dyn_cast<SplatElementsAttr>(op.getValue());
  return row.e.make<arith::ConstantOp>(splat ? splat.getSplatValue<TypedAttr>() : op.getValue());
}

Val splat(ir::SplatOp op, RowEvaluator &row, Place) { return row.scalar(op.getValue()); }

Values decomposePerRow(ir::PerRowOp op, Decomposer &b) {
  return {b.perRow(op.getValues(), op.getType())};
}

Val perRow(ir::PerRowOp op, RowEvaluator &row, Place) { return row.scalar(op.getValues()); }

Val perColumn(ir::PerColumnOp op, RowEvaluator &row, Place at) {
  return row.element(op.getValues(), at.column);
}

Val columnIndex(ir::ColumnIndexOp op, RowEvaluator &, Place at) {
  return at.column.to(ir::elementType(op));
}

Val castRows(row::CastOp op, RowEvaluator &row, Place at) {
  return row.element(op.getX(), at.column);
}

Values decomposeConcat(ir::ConcatOp op, Decomposer &b) {
  return {b.concat(op.getParts(), op.getType())};
}

Val concat(ir::ConcatOp op, RowEvaluator &row, Place at) {
  if (op.getParts().size() == 1)
    return row.element(op.getParts().front(), at.column);
  Val result;
  int64_t begin = 0;
  for (Value part : op.getParts()) {
    if (columnsOf(part) == 0)
      continue;
    const Val local = at.column - begin;
    const Val value = columnsOf(part) == 1 ? row.scalar(part)
                                           : row.element(part, min(local, columnsOf(part) - 1));
    result = result.exists() ? select(at.column >= begin, value, result) : value;
    begin += columnsOf(part);
  }
  return result;
}

Values decomposeGather(ir::GatherOp op, Decomposer &b) {
  return {b.gather(op.getX(), op.getIds(), op.getType())};
}

Val gather(ir::GatherOp op, RowEvaluator &row, Place at) {
  const Val id = row.element(op.getIds(), at.column);
  // As unsigned, a negative id is too large as well.
  const Val inRange = id < columnsOf(op.getX());
  const Val value = row.element(op.getX(), select(inRange, id, 0).to(row.e.getI32Type()));
  return select(inRange, value, std::numeric_limits<double>::quiet_NaN());
}

} // namespace

void attachIndexing(MLIRContext &context) {
  attachEvaluation<constant, Indexing::View>(context);
  attachEvaluation<splat, Indexing::View>(context);
  attachDecomposition<decomposePerRow>(context);
  attachEvaluation<perRow, Indexing::View>(context);
  attachEvaluation<perColumn, Indexing::ViewAcrossRows>(context);
  attachEvaluation<columnIndex, Indexing::View>(context);
  attachEvaluation<castRows>(context);
  attachDecomposition<decomposeConcat>(context);
  attachEvaluation<concat>(context);
  attachDecomposition<decomposeGather>(context);
  attachEvaluation<gather>(context);
}

} // namespace samp::compiler
