#include "compiler/gpu/Visitor.h"

#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;

namespace samp::compiler {

Type Visitor::visitedType(Region &region) {
  return cast<row::YieldOp>(region.front().back()).getValues().getType().getElementType();
}

Block::iterator Visitor::endOfLoads() const {
  Block &body = region_.front();
  Block::iterator end = body.begin();
  body.walk([&](vector::LoadOp load) {
    end = std::next(body.findAncestorOpInBlock(*load)->getIterator());
  });
  return end;
}

Visitor::Request Visitor::request(Val pack) const {
  Block &body = region_.front();
  Request request{pack};
  request.values.map(body.getArgument(0), pack.get());
  for (Operation &inner : llvm::make_range(body.begin(), endOfLoads()))
    e.clone(inner, request.values);
  return request;
}

Val Visitor::valuesOf(Request request) const {
  Block &body = region_.front();
  for (Operation &inner : llvm::make_range(endOfLoads(), std::prev(body.end())))
    e.clone(inner, request.values);
  return e(request.values.lookupOrDefault(Value(cast<row::YieldOp>(body.back()).getValues())));
}

SmallVector<Column> Visitor::evaluate(Request request) const {
  const Val pack = request.pack;
  const Vals keys = order.keys(valuesOf(std::move(request)));
  SmallVector<Column> columns;
  const Val first = pack * map.width;
  for (int lane = 0; lane < map.width; ++lane) {
    const Val index = first + lane;
    Column column{keys[lane], ranking.entry(keys[lane], index)};
    column.inRow = tiling.holds(index, lane);
    columns.push_back(column);
  }
  return columns;
}

void Visitor::visitAll(EntryConsumer consume, int inFlight) const {
  auto step = [&](ArrayRef<Column> columns, const Vals &) {
    consume(columns);
    return Vals();
  };
  foldAll({}, step, inFlight);
}

Vals Visitor::foldAll(const Vals &initial, function_ref<Vals(ArrayRef<Column>, const Vals &)> step,
                      int inFlight) const {
  const Val end = tiling.endPack();
  const Val start = team.thread() + tiling.firstPack();
  return e.forRange(start, end, inFlight * team.threads(), initial, [&](Val first, Vals carried) {
    SmallVector<Request> requests{request(first)};
    for (int next = 1; next < inFlight; ++next)
      requests.push_back(request(min(first + next * team.threads(), end - 1)));
    for (auto [next, each] : llvm::enumerate(requests)) {
      SmallVector<Column> columns = evaluate(std::move(each));
      const Val exists = next > 0 ? first + next * team.threads() < end : Val();
      for (Column &column : columns)
        column.inRow = both(column.inRow, exists);
      carried = step(columns, carried);
    }
    return carried;
  });
}

bool Visitor::isBrief() const {
  constexpr size_t kMostOps = 32;
  return region_.front().getOperations().size() <= kMostOps &&
         llvm::all_of(region_.front(), [](Operation &op) { return op.getNumRegions() == 0; });
}

} // namespace samp::compiler
