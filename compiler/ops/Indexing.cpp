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

Val perRow(ir::PerRowOp op, RowEvaluator &row, Place at) {
  const int64_t groups = columnsOf(op.getValues());
  if (groups == 1)
    return row.scalar(op.getValues());
  const auto size = static_cast<uint64_t>(columnsOf(op) / groups);
  if (size == 1)
    return row.element(op.getValues(), at.column);
  // The shift shows that a pack lies in one group. Lanes past the row's end may ask for any column.
  const int twos = llvm::countr_zero(size);
  return row.element(op.getValues(), min((at.column >> twos) / (size >> twos), groups - 1));
}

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

/// Whether it is the column of a sweep that ends within so many.
bool staysWithin(Val column, int64_t columns) {
  auto argument = dyn_cast<BlockArgument>(column.get());
  auto sweep =
      argument ? dyn_cast_if_present<row::SweepOp>(argument.getOwner()->getParentOp()) : nullptr;
  return sweep && sweep.getColumns() <= columns;
}

Val concat(ir::ConcatOp op, RowEvaluator &row, Place at) {
  // A row that was padded and is cut back keeps its wide loads.
  if (op.getParts().size() == 1 || staysWithin(at.column, columnsOf(op.getParts().front())))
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

Values decomposeSlice(ir::SliceOp op, Decomposer &b) {
  return {b.pickFrom(op.getX(), op.getType(), [&](Value source, TensorType type) -> Value {
    return ir::SliceOp::create(b, type, source, op.getStart(), op.getCols());
  })};
}

Val slice(ir::SliceOp op, RowEvaluator &row, Place at) {
  return row.element(op.getX(), at.column + op.getStart());
}

Values decomposeGather(ir::GatherOp op, Decomposer &b) {
  return {b.gather(op.getX(), op.getIds(), op.getType())};
}

Val gather(ir::GatherOp op, RowEvaluator &row, Place at) {
  const Val id = row.element(op.getIds(), at.column);
  // As unsigned, a negative id is too large as well.
  const Val inRange = id < columnsOf(op.getX());
  const Val value = row.element(op.getX(), select(inRange, id, 0).to(row.e.getI32Type()));
  if (value.isFloat())
    return select(inRange, value, std::numeric_limits<double>::quiet_NaN());
  return select(inRange, value, value.type().isInteger(1) ? 0 : -1);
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
  attachDecomposition<decomposeSlice>(context);
  attachEvaluation<slice, Indexing::View>(context);
  attachDecomposition<decomposeGather>(context);
  attachEvaluation<gather>(context);
}

} // namespace samp::compiler
