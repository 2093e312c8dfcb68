#include "dialect/Row/RowOps.h"

#include "mlir/IR/Builders.h"
#include "mlir/IR/DialectImplementation.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/TypeSwitch.h"

#include "dialect/Row/RowDialect.cpp.inc"
#include "dialect/Row/RowInterfaces.cpp.inc"

#define GET_ATTRDEF_CLASSES
#include "dialect/Row/RowAttrs.cpp.inc"

#define GET_TYPEDEF_CLASSES
#include "dialect/Row/RowTypes.cpp.inc"

#define GET_OP_CLASSES
#include "dialect/Row/RowOps.cpp.inc"

using namespace mlir;

namespace samp::row {
namespace {

LogicalResult verifyVisit(Operation *op, unsigned results) {
  Region &visit = op->getRegion(0);
  if (visit.empty() || visit.getNumArguments() != 1 || !isa<YieldOp>(visit.front().back()))
    return op->emitOpError("expected a region that takes a pack's index and yields its values");
  if (op->getNumResults() != results)
    return op->emitOpError("expected ") << results << " results, but got " << op->getNumResults();
  return success();
}

/// For an accumulator whose results are tied to fixed columns.
LogicalResult verifyWholeRow(Operation *op) {
  auto sweep = cast<SweepOp>(op->getParentOp());
  if (sweep.getBegin() || sweep.getEnd())
    return op->emitOpError("expected a sweep over the whole row");
  return success();
}

LogicalResult verifyGroups(Operation *op, uint32_t size) {
  const uint32_t columns = cast<SweepOp>(op->getParentOp()).getColumns();
  if (columns % size != 0)
    return op->emitOpError("expected a size that divides ") << columns << ", but got " << size;
  return verifyWholeRow(op);
}

} // namespace

void RowDialect::initialize() {
  addAttributes<ScheduleAttr>();
  addTypes<ValuesType, StatisticsType, KeptType>();
  addOperations<
#define GET_OP_LIST
#include "dialect/Row/RowOps.cpp.inc"
      >();
}

SweepOp SweepOp::cloneEmpty(OpBuilder &builder, TypeRange results) {
  auto sweep = create(builder, getLoc(), results, getOperands(), getProperties());
  sweep.getRegion().emplaceBlock().addArgument(builder.getI32Type(), getLoc());
  return sweep;
}

SweepOp SweepOp::withAccumulatedResults() {
  OpBuilder builder(*this);
  SweepOp sweep = cloneEmpty(builder, getAccumulatedTypes());
  sweep.getRegion().takeBody(getRegion());
  return sweep;
}

SmallVector<Type> SweepOp::getAccumulatedTypes() {
  SmallVector<Type> types;
  for (AccumulatorOpInterface op : getOps<AccumulatorOpInterface>())
    llvm::append_range(types, op.getAccumulatedTypes());
  return types;
}

LogicalResult SweepOp::verifyRegions() {
  if (getBody()->getNumArguments() != 1 || !getColumn().getType().isSignlessInteger(32))
    return emitOpError("expected its body to take one i32, the column");
  if ((*this)->getParentOfType<SweepOp>())
    return emitOpError("cannot be inside another sweep");
  if (!llvm::isPowerOf2_32(getWidth().value_or(1)))
    return emitOpError("expected a width of 1, 2, 4 or 8, but got ") << *getWidth();
  for (AccumulatorOpInterface op : getOps<AccumulatorOpInterface>()) {
    if (auto store = dyn_cast<StoreOp>(*op); store && store.getColumn() != getColumn())
      return store.emitOpError("expected to write the sweep's own column");
    for (OpOperand &operand : op.getColumnOperands()) {
      auto pack = dyn_cast<VectorType>(operand.get().getType());
      if ((pack ? pack.getNumElements() : 0) != getWidth().value_or(0))
        return op.emitOpError("expected a value of the sweep's width, but got ")
               << operand.get().getType();
    }
  }
  const SmallVector<Type> expected = getAccumulatedTypes();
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
  if (getElementTypeOrSelf(getValue()).isF32() &&
      !llvm::is_contained({simt::Combiner::Add, simt::Combiner::Max}, getCombiner()))
    return emitOpError("expected add or max of floats, but got ") << stringifyEnum(getCombiner());
  return success();
}

LogicalResult SoftmaxOp::verify() { return getKeepSlots() ? verifyWholeRow(*this) : success(); }

LogicalResult ScanOp::verify() {
  if (failed(verifyWholeRow(*this)))
    return failure();
  const uint32_t columns = cast<SweepOp>((*this)->getParentOp()).getColumns();
  if (columns > kMaxScanColumns)
    return emitOpError("expected at most ") << kMaxScanColumns << " columns, but got " << columns;
  return success();
}

LogicalResult GroupSumOp::verify() { return verifyGroups(*this, getSize()); }

LogicalResult RunningOp::verify() { return verifyGroups(*this, getSize()); }

/// Each warp of the largest block takes an equal share, 32 columns at a time.
LogicalResult SortDigitsOp::verify() {
  if (const uint32_t columns = getParentOp().getColumns(); !llvm::isUInt<16>(columns))
    return emitOpError("expected columns that fit 16 bits, but got ") << columns;
  return verifyGroups(*this, simt::kWarpSize * simt::kWarpSize);
}

LogicalResult GroupTopKOp::verify() {
  if (getK() > getSize())
    return emitOpError("expected a k of at most its size, ") << getSize() << ", but got " << getK();
  return verifyGroups(*this, getSize());
}

LogicalResult WeighOp::verify() { return verifyWholeRow(*this); }

LogicalResult PrefixOp::verify() {
  if (getMasses() && getWeighing().size() != 1)
    return emitOpError("expected to weigh masses by one number");
  if (!getMasses() && !getWeighing().empty() && getWeighing().size() != 3)
    return emitOpError("expected to weigh by a shift, a rate and the rest");
  if (!getTarget().getType().isInteger(getWeighing().empty() ? 32 : 64))
    return emitOpError("expected an i64 target with weights, and an i32 without");
  if (getGuard() && !getList())
    return emitOpError("expected a list, since it has a guard");
  return getList() ? verifyWholeRow(*this) : success();
}

LogicalResult DefineOp::verifyRegions() {
  Block &body = getBody().front();
  if (body.getNumArguments() != 1 || !body.getArgument(0).getType().isSignlessInteger(32))
    return emitOpError("expected its body to take one i32, the column");
  auto entry = dyn_cast<EntryOp>(body.back());
  if (!entry || entry.getValue().getType() != getType().getElement())
    return emitOpError("expected its body to end with an entry of ") << getType().getElement();
  return success();
}

LogicalResult RecomputeOp::verifyRegions() {
  auto lanesOf = [](TypeRange types) {
    return llvm::map_to_vector(types, [](Type type) { return getElementTypeOrSelf(type); });
  };
  Block &body = getBody().front();
  SmallVector<Type> arguments{getMarks().getType()};
  arguments.append(lanesOf(getInputs().getTypes()));
  if (!llvm::equal(body.getArgumentTypes(), arguments))
    return emitOpError("expected the body to take a column and a lane of each input");
  if (!llvm::equal(getPlain().getTypes(), getResultTypes()) ||
      !llvm::equal(body.back().getOperandTypes(), lanesOf(getResultTypes())))
    return emitOpError("expected a plain pack and a recomputed lane for each result");
  return success();
}

LogicalResult TeamSumOp::verify() {
  if (getPartials().empty() || 2 * getPartials().size() != getNumResults())
    return emitOpError("expected a total and a buffer for each of one or more partials");
  if (!llvm::isPowerOf2_32(getSlots()) || getSlots() < simt::kWarpSize)
    return emitOpError("expected a power of two from 32 slots on, but got ") << getSlots();
  return success();
}

LogicalResult TeamBoundOp::verify() {
  if (!llvm::all_of(getSample().getTypes(), [&](Type entry) { return entry == getType(); }))
    return emitOpError("expected entries of the bound's type");
  return success();
}

LogicalResult TeamThresholdOp::verifyRegions() { return verifyVisit(*this, 2); }

LogicalResult TeamBracketOp::verifyRegions() { return verifyVisit(*this, 2); }

LogicalResult TeamSearchOp::verifyRegions() {
  const size_t searches = getExact().size();
  for (const OperandRange each :
       {getGuards(), getTargets(), getLists(), getCounts(), getLowest(), getHighest(), getAbove()})
    if (each.size() != searches)
      return emitOpError("expected an operand of each kind for each search");
  return verifyVisit(*this, 3 * searches);
}

LogicalResult TeamTopKOp::verifyRegions() {
  if (getNumResults() != 2 || !llvm::all_of(getResultTypes(), llvm::IsaPred<MemRefType>))
    return emitOpError("expected two buffers as results");
  return getIsShort() ? verifyVisit(*this, 2) : success();
}

} // namespace samp::row
