#include "compiler/select/Visitor.h"

#include "compiler/emit/Lanes.h"
#include "compiler/kernel/Heuristics.h"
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

Vals Visitor::yielded(Request request) const {
  Block &body = region_.front();
  for (Operation &inner : llvm::make_range(endOfLoads(), std::prev(body.end())))
    e.clone(inner, request.values);
  return llvm::map_to_vector<4>(body.back().getOperands(), [&](Value each) {
    return e(request.values.lookupOrDefault(each));
  });
}

Val Visitor::massAt(Val column) const {
  const Val masses = yielded(request(column / map.width))[1];
  return laneAt({masses}, column % map.width);
}

SmallVector<Column> Visitor::evaluate(Request request) const {
  const Val pack = request.pack;
  const Vals packs = yielded(std::move(request));
  const Vals keys = order.keys(packs[0]);
  SmallVector<Column> columns;
  const Val first = pack * map.width;
  for (int lane = 0; lane < map.width; ++lane) {
    const Val index = first + lane;
    columns.push_back({keys[lane], ranking.entry(keys[lane], index), tiling.holds(index, lane),
                       packs.size() > 1 ? packs[1].lane(lane) : Val()});
  }
  return columns;
}

bool Visitor::isBrief() const {
  return region_.front().getOperations().size() <= kMostRepeatedOps &&
         llvm::all_of(region_.front(), [](Operation &op) { return op.getNumRegions() == 0; });
}

} // namespace samp::compiler
