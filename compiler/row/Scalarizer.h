// Copies the ops of a vectorised sweep back to one column.
#pragma once

#include "compiler/emit/Emitter.h"
#include "dialect/Row/RowOps.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"

namespace samp::compiler {

class Scalarizer {
public:
  /// `input` gives the scalar for a value that no copied op computes and that is no constant.
  Scalarizer(Emitter &e, std::function<mlir::Value(mlir::Value)> input)
      : e_(e), input_(std::move(input)) {}

  /// For an elementwise op.
  mlir::Operation *copy(mlir::Operation *op) {
    const auto operands =
        llvm::map_to_vector(op->getOperands(), [&](mlir::Value each) { return scalarOf(each); });
    mlir::Operation *scalar = e_.clone(*op, scalars_);
    scalar->setOperands(operands);
    for (mlir::Value result : scalar->getResults())
      result.setType(mlir::getElementTypeOrSelf(result));
    return scalar;
  }

  mlir::Value scalarOf(mlir::Value value) {
    if (auto repeated = value.getDefiningOp<mlir::vector::BroadcastOp>())
      value = repeated.getSource();
    if (!scalars_.contains(value))
      scalars_.map(value, create(value));
    return scalars_.lookup(value);
  }

private:
  mlir::Value create(mlir::Value value) {
    mlir::TypedAttr constant;
    if (!mlir::matchPattern(value, mlir::m_Constant(&constant)))
      return input_(value);
    if (auto splat = llvm::dyn_cast<mlir::SplatElementsAttr>(constant))
      constant = splat.getSplatValue<mlir::TypedAttr>();
    if (llvm::isa<mlir::VectorType>(constant.getType()))
      return input_(value);
    return mlir::arith::ConstantOp::create(e_, constant);
  }

  Emitter &e_;
  std::function<mlir::Value(mlir::Value)> input_;
  mlir::IRMapping scalars_;
};

/// Moves a sweep's accumulators to the end of its body, in order, and gives them.
inline llvm::SmallVector<row::AccumulatorOpInterface> sinkAccumulators(row::SweepOp sweep) {
  auto accumulators = llvm::to_vector(sweep.getOps<row::AccumulatorOpInterface>());
  for (mlir::Operation *op : accumulators)
    op->moveBefore(sweep.getBody(), sweep.getBody()->end());
  return accumulators;
}

} // namespace samp::compiler
