#include "dialect/Row/RowOps.h"

#include "mlir/IR/Builders.h"
#include "mlir/IR/DialectImplementation.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/TypeSwitch.h"

#include "dialect/Row/RowDialect.cpp.inc"

#define GET_ATTRDEF_CLASSES
#include "dialect/Row/RowAttrs.cpp.inc"

#define GET_OP_CLASSES
#include "dialect/Row/RowOps.cpp.inc"

using namespace mlir;

namespace samp::row {

void RowDialect::initialize() {
  addAttributes<ScheduleAttr>();
  addOperations<
#define GET_OP_LIST
#include "dialect/Row/RowOps.cpp.inc"
      >();
}

SmallVector<Type> accumulatedTypes(Operation *op) {
  Type i32 = IntegerType::get(op->getContext(), 32);
  if (auto reduce = dyn_cast<ReduceOp>(op))
    return {getElementTypeOrSelf(reduce.getValue())};
  if (isa<SoftmaxOp>(op))
    return SmallVector<Type>(op->getNumOperands() + 1, Float32Type::get(op->getContext()));
  if (isa<ArgmaxOp>(op))
    return {i32};
  if (auto select = dyn_cast<SelectOp>(op))
    return {simt::sharedArray(getElementTypeOrSelf(select.getValue()), select.getK()),
            simt::sharedArray(i32, select.getK())};
  return {};
}

SweepOp SweepOp::createEmpty(OpBuilder &builder, Location location, TypeRange results,
                             int64_t columns) {
  auto sweep = create(builder, location, results, static_cast<uint32_t>(columns), IntegerAttr());
  sweep.getRegion().emplaceBlock().addArgument(builder.getI32Type(), location);
  return sweep;
}

LogicalResult SweepOp::verifyRegions() {
  if (getBody()->getNumArguments() != 1 || !getColumn().getType().isSignlessInteger(32))
    return emitOpError("expected its body to take one i32, the column");
  if ((*this)->getParentOfType<SweepOp>())
    return emitOpError("cannot be inside another sweep");
  if (!llvm::isPowerOf2_32(getWidth().value_or(1)))
    return emitOpError("expected a width of 1, 2, 4 or 8, but got ") << *getWidth();
  SmallVector<Type> expected;
  for (Operation &op : *getBody()) {
    llvm::append_range(expected, accumulatedTypes(&op));
    if (auto store = dyn_cast<StoreOp>(op); store && store.getColumn() != getColumn())
      return store.emitOpError("expected to write the sweep's own column");
    if (!isAccumulator(&op))
      continue;
    auto pack = dyn_cast<VectorType>(op.getOperand(0).getType());
    if ((pack ? pack.getNumElements() : 0) != getWidth().value_or(0))
      return op.emitOpError("expected a value of the sweep's width, but got ")
             << op.getOperand(0).getType();
  }
  if (!llvm::equal(expected, getResultTypes()))
    return emitOpError("expected the results of its accumulators, (")
           << expected << "), but got (" << getResultTypes() << ")";
  return success();
}

LogicalResult StoreOp::verify() {
  Type expected = getBuffer().getType().getElementType();
  if (getElementTypeOrSelf(getValue()) != expected)
    return emitOpError("expected a value of ") << expected << ", but got " << getValue().getType();
  return success();
}

LogicalResult ReduceOp::verify() {
  if (getElementTypeOrSelf(getValue()).isF32() && getCombiner() == simt::Combiner::Min)
    return emitOpError("expected add or max of floats, but got min");
  return success();
}

LogicalResult TeamSumOp::verify() {
  if (getPartials().empty() || getPartials().size() != getTotals().size())
    return emitOpError("expected one total for each of one or more partials");
  if (!llvm::isPowerOf2_32(getSlots()) || getSlots() < simt::kWarpSize)
    return emitOpError("expected a power of two from 32 slots on, but got ") << getSlots();
  return success();
}

LogicalResult TeamSelectOp::verifyRegions() {
  const bool network = getAlgorithm() == Algorithm::Network;
  if (getVisit().empty() != network)
    return emitOpError("expected a region for threshold and radix selection, and for them only");
  if (!network && (getVisit().getNumArguments() != 1 || !isa<YieldOp>(getVisit().front().back())))
    return emitOpError("expected its region to take a pack's index and yield its values");
  if (getBest().empty() != (getAlgorithm() == Algorithm::Radix))
    return emitOpError("expected operands for network and threshold selection, and for them only");
  return success();
}

} // namespace samp::row
