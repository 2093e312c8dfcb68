#include "compiler/samp/shard/Layout.h"

#include "compiler/samp/Elementwise.h"
#include "compiler/samp/Interfaces.h"
#include "dialect/Samp/SampOps.h"

using namespace mlir;

namespace samp::compiler {
namespace {

/// Each is an argument of the stages.
constexpr size_t kMaxShards = 32;

LogicalResult checkArguments(func::FuncOp function, ArrayRef<int> arguments) {
  if (arguments.empty())
    return function.emitError("expected a sharded argument");
  for (const int index : arguments) {
    if (index < 0 || std::cmp_greater_equal(index, function.getNumArguments()))
      return function.emitError("there is no argument ") << index << " to shard";
    Value argument = function.getArgument(index);
    if (ir::tensorType(argument).getRank() != 2 || ir::columnsOf(argument) < 1 ||
        ir::columnsOf(argument) != ir::columnsOf(function.getArgument(arguments.front())))
      return function.emitError("expected sharded arguments to have the same static columns, but "
                                "argument ")
             << index << " is " << argument.getType();
  }
  return success();
}

LogicalResult checkShards(func::FuncOp function, const Sharding &sharding, int64_t total) {
  const size_t count = sharding.widths.size();
  if (count == 0 || count > kMaxShards)
    return function.emitError("expected 1 to ") << kMaxShards << " shards, but got " << count;
  if (sharding.index < 0 || std::cmp_greater_equal(sharding.index, count))
    return function.emitError("expected the index of one of ")
           << count << " shards, but got " << sharding.index;
  for (const int64_t width : sharding.widths)
    if (width < 0 || width > ir::kMaxColumns)
      return function.emitError("expected shards of 0 to ")
             << ir::kMaxColumns << " columns, but got " << width;
  if (const int64_t sum = llvm::sum_of(sharding.widths); sum < total)
    return function.emitError("the shards have ") << sum << " columns, but the logits " << total;
  if (sharding.maxTopK < 0)
    return function.emitError("expected a positive bound on top_k, but got ") << sharding.maxTopK;
  return success();
}

} // namespace

std::optional<Layout> Layout::of(func::FuncOp function, const Sharding &sharding) {
  if (failed(checkArguments(function, sharding.arguments)))
    return std::nullopt;
  Layout layout;
  layout.total = ir::columnsOf(function.getArgument(sharding.arguments.front()));
  layout.index = sharding.index;
  if (failed(checkShards(function, sharding, layout.total)))
    return std::nullopt;
  int64_t first = 0;
  for (const int64_t width : sharding.widths) {
    layout.shards.push_back({first, std::min(width, layout.total - first), width});
    first += layout.shards.back().columns;
  }

  for (const int index : sharding.arguments)
    layout.sharded.insert(function.getArgument(index));
  for (Operation &op : function.front()) {
    const bool selects =
        isa<MergedOp, ir::ConcatOp>(op) || llvm::any_of(op.getOperands(), [&](Value operand) {
          return layout.selections_.contains(operand);
        });
    for (Value result : op.getResults()) {
      if (!layout.isAsWide(result))
        continue;
      if (layout.readsShards(&op) && !isa<MergedOp>(op))
        layout.sharded.insert(result);
      else if (selects)
        layout.selections_.insert(result);
    }
  }
  return layout;
}

int64_t Layout::widest() const { return std::ranges::max(shards, {}, &Shard::columns).columns; }

bool Layout::isAsWide(Value value) const {
  auto type = dyn_cast<RankedTensorType>(value.getType());
  return type && type.getRank() == 2 && type.getDimSize(1) == total;
}

bool Layout::readsShards(Operation *op) const {
  return llvm::any_of(op->getOperands(), [&](Value operand) { return sharded.contains(operand); });
}

bool Layout::isMerged(Operation *op) const { return isa<MergedOp>(op) && readsShards(op); }

bool Layout::needsWholeRows(Operation *op) const {
  if (isSupportedElementwise(op) || op->hasTrait<OpTrait::IsTerminator>())
    return false;
  unsigned allowed = isa<ColumnWiseOp>(op) && isAsWide(op->getResult(0)) ? 1 : 0;
  if (auto merged = dyn_cast<MergedOp>(op))
    allowed = merged.shardedOperands();
  return llvm::any_of(op->getOperands().drop_front(std::min(allowed, op->getNumOperands())),
                      [&](Value operand) { return sharded.contains(operand); });
}

bool Layout::spansRow(Value value) const { return isAsWide(value) && !selections_.contains(value); }

} // namespace samp::compiler
