#include "compiler/samp/RowEvaluator.h"

#include "compiler/kernel/Fallback.h"
#include "compiler/samp/Elementwise.h"
#include "compiler/samp/Interfaces.h"
#include "compiler/samp/sampler/Steps.h"

using namespace mlir;

namespace samp::compiler {
namespace {

using ir::columnsOf;
using ir::elementType;

bool isMatrix(Value value) {
  auto type = dyn_cast<RankedTensorType>(value.getType());
  return type && type.getRank() == 2;
}

} // namespace

void RowEvaluator::store(Value tensor, int buffer) {
  if (columnsOf(tensor) == 1) {
    const Val value = scalar(tensor);
    kernel.store(value, buffer, index, e.i32(0));
    return;
  }
  emitSweep(e, columnsOf(tensor),
            [&](Val column) { kernel.store(element(tensor, column), buffer, index, column); });
}

Vals RowEvaluator::sweep(Value matrix, function_ref<void(Val, Val)> body) {
  return emitSweep(e, columnsOf(matrix),
                   [&](Val column) { body(element(matrix, column), column); });
}

ColumnRange RowEvaluator::range(Value matrix, Value starts, Value lengths) {
  Type i64 = e.getI64Type();
  const Val width = kernel.widthOf(matrix).to(i64);
  auto clipped = [&](Val index) {
    return select(~index.isNegative(), min(index, width), 0).to(e.getI32Type());
  };
  const Val start = starts ? scalar(starts).signedTo(i64) : e.constant(i64, 0);
  if (!lengths)
    return {clipped(start), width.to(e.getI32Type())};
  const Val given = scalar(lengths).signedTo(i64);
  const Val end = start + select(~given.isNegative(), given, 0);
  // From a start that is not negative, the sum is right as unsigned.
  return {clipped(start), clipped(select(start.isNegative(), end, min(end, width)))};
}

Val RowEvaluator::define(Value matrix) {
  if (!matrix)
    return {};
  return defineRow(e, columnsOf(matrix), elementType(matrix),
                   [&](Val column) { return element(matrix, column); });
}

RowEvaluator &RowEvaluator::tableRow(Value table, Value slot) {
  const std::pair key{kernel.program().extents.of(table), slot};
  if (!tableRows_.contains(key)) {
    const Vals place = kernel.outsideSweeps([&] {
      // As unsigned, a negative slot is too large as well.
      const Val wanted = scalar(slot).signedTo(e.getIndexType());
      const Val exists = both(wanted < kernel.rowsOf(table), guard);
      return Vals{select(exists, wanted, 0), exists};
    });
    tableRows_[key] = std::make_unique<RowEvaluator>(kernel, place[0], place[1]);
  }
  return *tableRows_.at(key);
}

Val RowEvaluator::argmax(Value matrix) {
  return sweep(matrix, [&](Val value, Val) { row::ArgmaxOp::create(e, value); })[0];
}

Val RowEvaluator::scalar(Value value) {
  if (!value)
    return {};
  if (!scalars_.contains(value)) {
    const Vals result = kernel.outsideSweeps(
        [&] { return Vals{isMatrix(value) ? element(value, e.i32(0)) : compute(value, {})}; });
    scalars_[value] = result.front();
  }
  return scalars_.at(value);
}

Val RowEvaluator::element(Value tensor, Val column) {
  if (!isa<TensorType>(tensor.getType()) || !column.exists())
    return scalar(tensor);
  if (columnsOf(tensor) == 0)
    return e.constant(elementType(tensor), 0);
  const std::tuple key{e.getBlock(), tensor, column.get()};
  if (!elements_.contains(key)) {
    const Val result = compute(tensor, column);
    elements_[key] = result;
  }
  return elements_.at(key);
}

Val RowEvaluator::compute(Value value, Val column) {
  if (auto stored = kernel.program().stored.find(value); stored != kernel.program().stored.end()) {
    if (column.exists() && !isMatrix(value))
      return kernel.loadColumn(stored->second, column);
    return kernel.load(stored->second, index, column.exists() ? column : e.i32(0), guard);
  }
  auto result = cast<OpResult>(value);
  Operation *op = result.getOwner();
  if (auto evaluated = dyn_cast<EvaluatedOp>(op))
    return evaluated.evaluate(*this, result, column);
  if (isa<SweptOp>(op))
    return swept(op)[result.getResultNumber()].to(elementType(value));
  if (isFallback(op) && !kernel.program().stored.contains(op->getOperand(1)))
    return guessed(op, column);
  return applyElementwise(e, op, llvm::map_to_vector(op->getOperands(), [&](Value operand) {
                            return element(operand, column);
                          }));
}

Val RowEvaluator::guessed(Operation *choice, Val column) {
  const Val guess = element(choice->getOperand(2), column);
  const Val isInDoubt = scalar(choice->getOperand(0));
  auto written = cast<OpResult>(choice->getOperand(1));
  // These may be too many for shared memory, so each is summed where it is needed.
  if (isa<ir::GroupSumOp>(written.getOwner())) {
    const Val sum = e.ifElse(
        isInDoubt, [&] { return Vals{element(written, column)}; }, [&] { return Vals{guess}; })[0];
    sum.get().getDefiningOp()->setAttr(kFallbackAttr, e.getUnitAttr());
    return sum;
  }
  if (!fallbacks_.contains(written.getOwner())) {
    const Vals results =
        kernel.outsideSweeps([&] { return fallBack(written.getOwner(), isInDoubt); });
    fallbacks_[written.getOwner()] = results;
  }
  const Val own = fallbacks_.at(written.getOwner())[written.getResultNumber()];
  return select(isInDoubt, isMatrix(written) ? loadOwn(own, column) : own, guess);
}

Vals RowEvaluator::fallBack(Operation *op, Val isInDoubt) {
  const auto blanks = llvm::map_to_vector<4>(op->getResults(), [&](Value result) {
    return isMatrix(result) && !result.use_empty()
               ? e.make<row::NewBufferOp>(simt::sharedArray(elementType(result), columnsOf(result)))
               : e.constant(elementType(result), 0);
  });
  // What is first evaluated inside the branch could not be used after it.
  RowEvaluator rare(kernel, index, guard);
  rare.scalars_ = scalars_;
  rare.sweeps_ = sweeps_;
  rare.fallbacks_ = fallbacks_;
  auto fill = [&](Value result, Val blank) {
    if (result.use_empty())
      return blank;
    if (!isMatrix(result))
      return rare.scalar(result);
    const Val first = e.i32(0);
    return rare.sweep(result, [&](Val value, Val) { row::KeepOp::create(e, value, blank, first); })
        .front();
  };
  const Vals results = e.ifElse(
      isInDoubt,
      [&] {
        Vals filled;
        for (auto [result, blank] : llvm::zip_equal(op->getResults(), blanks))
          filled.push_back(fill(result, blank));
        return filled;
      },
      [&] { return Vals(blanks); });
  results.front().get().getDefiningOp()->setAttr(kFallbackAttr, e.getUnitAttr());
  return results;
}

Vals RowEvaluator::swept(Operation *op) {
  if (!sweeps_.contains(op)) {
    const Location outer = e.getLoc();
    e.setLoc(op->getLoc());
    const Vals results = kernel.outsideSweeps([&] { return cast<SweptOp>(op).sweep(*this); });
    e.setLoc(outer);
    sweeps_[op] = results;
  }
  return sweeps_.at(op);
}

} // namespace samp::compiler
