#include "compiler/samp/shard/ShardBuilder.h"

#include "compiler/samp/Elementwise.h"
#include "compiler/samp/Interfaces.h"

using namespace mlir;

namespace samp::compiler {

ShardBuilder::ShardBuilder(const Layout &layout, func::FuncOp program, func::FuncOp stage)
    : TensorBuilder(program.getLoc(), program.getContext()), layout(layout) {
  setInsertionPointToEnd(&stage.front());
  wholes_.map(program.getArguments(), stage.getArguments().take_front(program.getNumArguments()));
}

Value ShardBuilder::copy(Operation *op, IRMapping &operands) {
  Operation *copied = clone(*op, operands);
  copied->setDiscardableAttrs(ArrayRef<NamedAttribute>());
  return copied->getResult(0);
}

Value ShardBuilder::whole(Value value) {
  if (!value || wholes_.contains(value))
    return wholes_.lookupOrNull(value);
  Operation *op = value.getDefiningOp();
  for (Value operand : op->getOperands())
    whole(operand);
  if (auto stats = dyn_cast<row::SoftmaxStatsOp>(op))
    wholes_.map(stats.getResults(), spellOutStats(*this, whole(stats.getX())));
  else
    copy(op, wholes_);
  return wholes_.lookup(value);
}

Value ShardBuilder::local(Value value) {
  const int64_t columns = layout.own().columns;
  return columns > 0 ? local(value, columns) : filled(matrix(value, 1), 0);
}

Value ShardBuilder::local(Value value, int64_t columns) {
  const std::pair key{value, columns};
  if (!locals_.contains(key)) {
    Value result = computeLocal(value, matrix(value, columns));
    locals_[key] = result;
  }
  return locals_.at(key);
}

Value ShardBuilder::computeLocal(Value value, TensorType type) {
  const int64_t columns = type.getDimSize(1);
  Operation *op = value.getDefiningOp();
  if (!op && layout.sharded.contains(value))
    return slice(whole(value), 0, columns);
  if (op && isSupportedElementwise(op)) {
    IRMapping operands;
    for (Value operand : op->getOperands())
      operands.map(operand, layout.isAsWide(operand) ? local(operand, columns) : whole(operand));
    Value result = copy(op, operands);
    result.setType(type);
    return result;
  }
  if (auto columnWise = dyn_cast_if_present<ColumnWiseOp>(op))
    if (Value result = columnWise.onShard(*this, type))
      return result;
  return padded(slice(whole(value), layout.own().first, layout.own().columns), columns);
}

Values spellOutStats(TensorBuilder &b, Value x) {
  Type type = TensorBuilder::vector(x, b.getF32Type());
  if (ir::columnsOf(x) == 0)
    return {b.filled(type, 0), b.make<ir::LogSumExpOp>(type, x)};
  const Values parts = b.maxAndExcess(x);
  return {b.finite(parts[0]),
          b.make<arith::SelectOp>(b.make<math::IsFiniteOp>(parts[0]), parts[1], parts[0])};
}

} // namespace samp::compiler
