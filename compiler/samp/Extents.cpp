#include "compiler/samp/Extents.h"

#include "compiler/Plan.h"
#include "dialect/Samp/SampOps.h"
#include "llvm/ADT/EquivalenceClasses.h"

using namespace mlir;

namespace samp::compiler {
namespace {

bool isTensor(Value value) { return value && isa<TensorType>(value.getType()); }

SmallVector<SmallVector<Value>> groupsWithEqualRows(Operation *op) {
  if (auto described = dyn_cast<ir::DescribedOp>(op))
    return described.getRowGroups();
  if (op->hasTrait<OpTrait::IsTerminator>())
    return {};
  SmallVector<Value> all(op->getOperands());
  llvm::append_range(all, op->getResults());
  return {all};
}

} // namespace

FailureOr<Extents> Extents::infer(func::FuncOp function, bool mustBeGiven) {
  SmallVector<Value> tensors(function.getArguments());
  llvm::EquivalenceClasses<Value> classes;
  for (Operation &op : function.front()) {
    llvm::append_range(tensors, llvm::make_filter_range(op.getResults(), isTensor));
    for (SmallVector<Value> &group : groupsWithEqualRows(&op)) {
      llvm::erase_if(group, std::not_fn(isTensor));
      for (Value tensor : group)
        classes.unionSets(group.front(), tensor);
    }
  }

  Extents result;
  DenseMap<Value, int> leaders;
  for (Value tensor : tensors) {
    const int next = static_cast<int>(leaders.size());
    const int extent =
        leaders.try_emplace(classes.getOrInsertLeaderValue(tensor), next).first->second;
    result.extents_[tensor] = extent;
    result.sizes_.resize(leaders.size());
    const int64_t rows = ir::tensorType(tensor).getDimSize(0);
    if (ShapedType::isDynamic(rows))
      continue;
    std::optional<int64_t> &size = result.sizes_[extent];
    if (size.value_or(rows) != rows)
      return emitError(tensor.getLoc(), "expected ")
             << *size << " rows like the tensors that this one is used with, but got " << rows;
    size = rows;
  }

  if (!mustBeGiven)
    return result;
  DenseSet<int> given;
  for (Value tensor : function.getArguments())
    given.insert(result.of(tensor));
  for (Value tensor : function.front().getTerminator()->getOperands())
    given.insert(result.of(tensor));
  for (Value tensor : tensors)
    if (!result.sizes_[result.of(tensor)] && !given.contains(result.of(tensor)))
      return emitError(tensor.getLoc(), "no argument or result gives the rows of this ")
             << tensor.getType() << "; make them static";
  for (Value matrix : llvm::make_filter_range(tensors, ir::hasDynamicWidth))
    if (failed(result.addWidth(matrix)))
      return failure();
  return result;
}

LogicalResult Extents::addWidth(Value matrix) {
  static_assert(kMaxDynamicWidth == ops::kMaxHistory);
  Operation *op = matrix.getDefiningOp();
  if (!op) {
    widths_[matrix] = static_cast<int>(sizes_.size());
    sizes_.emplace_back();
    return success();
  }
  // No launch can store such a matrix, so its entries must be in memory from the start.
  Value source = op->getOperand(0);
  if (!isa<BlockArgument>(source))
    return op->emitOpError("expected an argument of the function; ") << ir::kDynamicWidthRule;
  const int extent = ir::hasDynamicWidth(source) ? ofWidth(source) : of(source);
  if (const int64_t size = sizes_[extent].value_or(0); size > kMaxDynamicWidth)
    return op->emitOpError("expected at most ") << kMaxDynamicWidth << " values, but got " << size;
  widths_[matrix] = extent;
  return success();
}

} // namespace samp::compiler
