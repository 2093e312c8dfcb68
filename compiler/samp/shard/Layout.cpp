#include "compiler/samp/shard/Layout.h"

#include "compiler/samp/Elementwise.h"
#include "compiler/samp/Interfaces.h"
#include "dialect/Samp/SampOps.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;

namespace samp::compiler {
namespace {

/// Each is an argument of the stages.
constexpr size_t kMaxShards = 32;

template <class... Parts>
Status invalid(const char *format, const Parts &...parts) {
  return {ErrorCode::InvalidArgument, llvm::formatv(format, parts...)};
}

int64_t totalOf(func::FuncOp function, const Sharding &sharding) {
  return ir::columnsOf(function.getArgument(sharding.arguments.front()));
}

} // namespace

Status Layout::check(func::FuncOp function, const Sharding &sharding) {
  if (sharding.arguments.empty())
    return invalid("expected a sharded argument");
  for (const int index : sharding.arguments) {
    if (index < 0 || std::cmp_greater_equal(index, function.getNumArguments()))
      return invalid("there is no argument {0} to shard", index);
    Value argument = function.getArgument(index);
    if (ir::tensorType(argument).getRank() != 2 || ir::columnsOf(argument) < 1 ||
        ir::columnsOf(argument) != totalOf(function, sharding))
      return invalid("expected sharded arguments to have the same static columns, but argument "
                     "{0} is {1}",
                     index, argument.getType());
  }
  const size_t count = sharding.widths.size();
  if (count == 0 || count > kMaxShards)
    return invalid("expected 1 to {0} shards, but got {1}", kMaxShards, count);
  if (sharding.index < 0 || std::cmp_greater_equal(sharding.index, count))
    return invalid("expected the index of one of {0} shards, but got {1}", count, sharding.index);
  for (const int64_t width : sharding.widths)
    if (width < 0 || width > ir::kMaxColumns)
      return invalid("expected shards of 0 to {0} columns, but got {1}", ir::kMaxColumns, width);
  if (const int64_t sum = llvm::sum_of(sharding.widths); sum < totalOf(function, sharding))
    return invalid("the shards have {0} columns, but the logits {1}", sum,
                   totalOf(function, sharding));
  if (sharding.maxTopK < 0)
    return invalid("expected a positive bound on top_k, but got {0}", sharding.maxTopK);
  return {};
}

Layout Layout::of(func::FuncOp function, const Sharding &sharding) {
  Layout layout;
  layout.total = totalOf(function, sharding);
  layout.index = sharding.index;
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
