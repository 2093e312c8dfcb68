#include "compiler/gpu/Visitor.h"

#include "mlir/IR/IRMapping.h"

using namespace mlir;

namespace samp::compiler {

Type Visitor::visitedType(Region &region) {
  return cast<row::YieldOp>(region.front().back()).getValues().getType().getElementType();
}

SmallVector<Column> Visitor::visit(Val pack) const {
  Block &body = region_.front();
  IRMapping values;
  values.map(body.getArgument(0), pack.get());
  for (Operation &inner : body.without_terminator())
    e.clone(inner, values);
  auto yield = cast<row::YieldOp>(body.back());
  const Vals keys = order.keys(e(values.lookupOrDefault(Value(yield.getValues()))));

  SmallVector<Column> columns;
  const Val first = pack * map.width;
  for (int lane = 0; lane < map.width; ++lane) {
    const Val index = first + lane;
    Column column{keys[lane], ranking.entry(keys[lane], index)};
    if (map.endsInPartialPack() && lane >= map.columns % map.width)
      column.inRow = index < map.columns;
    if (Value weights = yield.getWeights())
      column.weight = e(values.lookupOrDefault(weights)).lane(lane);
    columns.push_back(column);
  }
  return columns;
}

void Visitor::visitAll(int spacing, function_ref<void(ArrayRef<Column>)> body) const {
  e.forEach(team.thread() * spacing, map.packs(), team.threads() * spacing,
            [&](Val pack) { body(visit(pack)); });
}

} // namespace samp::compiler
