#include "compiler/kernel/SweepShape.h"

#include "compiler/Plan.h"
#include "compiler/kernel/Heuristics.h"
#include "mlir/Analysis/SliceAnalysis.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/SetVector.h"

using namespace mlir;

namespace samp::compiler {
namespace {

/// In a shorter row, most packs would be the masked ones at its ends.
constexpr int64_t kMinPackedColumns = 16;

bool isOutside(Value value, row::SweepOp sweep) {
  return value.getParentBlock() != sweep.getBody();
}

/// Whether a value is the same for all columns of a pack.
bool isPerPack(Value value, row::SweepOp sweep) {
  Operation *op = value.getDefiningOp();
  return isOutside(value, sweep) ||
         (op && isa<arith::ArithDialect>(op->getDialect()) &&
          (isPackIndex(op) ||
           llvm::all_of(op->getOperands(), [&](Value each) { return isPerPack(each, sweep); })));
}

bool anyHas(row::SweepOp sweep, bool AccumulatorTraits::*trait) {
  return llvm::any_of(traitsOf(sweep), std::mem_fn(trait));
}

SmallVector<Operation *> formulaOf(row::SweepOp sweep) {
  return llvm::filter_to_vector(llvm::make_pointer_range(*sweep.getBody()), [](Operation *op) {
    return op->hasTrait<OpTrait::Elementwise>() || isa<func::CallOp>(op);
  });
}

} // namespace

SmallVector<AccumulatorTraits> traitsOf(row::SweepOp sweep) {
  return llvm::map_to_vector(sweep.getOps<DescribedAccumulator>(),
                             [](DescribedAccumulator op) { return op.traits(); });
}

std::optional<int64_t> columnOffset(Value value, row::SweepOp sweep) {
  if (value == sweep.getColumn())
    return 0;
  auto sum = value.getDefiningOp<arith::AddIOp>();
  const auto step = sum ? getConstantIntValue(sum.getRhs()) : std::nullopt;
  if (!step || *step < 0 || *step % kWidestPack != 0)
    return std::nullopt;
  const std::optional<int64_t> rest = columnOffset(sum.getLhs(), sweep);
  return rest ? std::optional(*rest + *step) : std::nullopt;
}

bool uses(Operation *op, function_ref<bool(Value)> suits) {
  return op
      ->walk([&](Operation *user) {
        return llvm::any_of(user->getOperands(), suits) ? WalkResult::interrupt()
                                                        : WalkResult::advance();
      })
      .wasInterrupted();
}

bool isStream(row::LoadOp load) {
  auto sweep = dyn_cast<row::SweepOp>(load->getParentOp());
  return sweep && columnOffset(load.getColumn(), sweep) &&
         (!load.getGuard() || isPerPack(load.getGuard(), sweep)) &&
         isOutside(load.getRow(), sweep) && !simt::isShared(load.getBuffer()) &&
         (load.getBuffer().getType().isDynamicDim(1) ||
          load.getBuffer().getType().getDimSize(1) > 1);
}

bool hasStreams(row::SweepOp sweep) {
  return !sweep.getOps<row::LoadPackOp>().empty() ||
         llvm::any_of(sweep.getOps<row::LoadOp>(), isStream);
}

int packWidth(row::SweepOp sweep) {
  if (sweep.getWidth())
    return static_cast<int>(*sweep.getWidth());
  const bool mustPack = keepsSlots(sweep) || anyHas(sweep, &AccumulatorTraits::takesPacks);
  if (sweep.getColumns() < kMinPackedColumns && !mustPack)
    return 1;
  int width = kPackBytes / 4;
  DenseSet<Value> varying{sweep.getColumn()};
  for (Operation &op : *sweep.getBody()) {
    if (isPackIndex(&op) || !uses(&op, [&](Value operand) { return varying.contains(operand); }))
      continue;
    varying.insert_range(op.getResults());
    auto load = dyn_cast<row::LoadOp>(op);
    if (!mustPack && (load ? !isStream(load) : op.getNumRegions() > 0 && !isPackBranch(&op)))
      return 1;
    if (load && load.getType().getIntOrFloatBitWidth() == 16)
      width = kWidestPack;
  }
  // A lane's two stores of a wider pack would each fill only half of a sector.
  if (isWide(sweep) && !hasFloatSum(sweep) &&
      llvm::any_of(sweep.getOps<row::StoreOp>(), [](row::StoreOp store) {
        return store.getValue().getType().getIntOrFloatBitWidth() >= 32;
      }))
    width = kPackBytes / 4;
  return anyHas(sweep, &AccumulatorTraits::takesSingleColumns) ? 1 : width;
}

bool isPackIndex(Operation *op) {
  auto shift = dyn_cast<arith::ShRUIOp>(op);
  auto sweep = dyn_cast<row::SweepOp>(op->getParentOp());
  return shift && sweep && columnOffset(shift.getLhs(), sweep) &&
         getConstantIntValue(shift.getRhs()).value_or(0) >= llvm::Log2_32(kWidestPack);
}

bool isPackBranch(Operation *op) {
  auto branch = dyn_cast<scf::IfOp>(op);
  auto sweep = dyn_cast<row::SweepOp>(op->getParentOp());
  return branch && sweep && isPerPack(branch.getCondition(), sweep) &&
         llvm::all_of(op->getRegions(), [](Region &region) {
           return llvm::all_of(region.getOps(), [](Operation &inner) {
             return isa<scf::YieldOp>(inner) || isa<arith::ArithDialect>(inner.getDialect());
           });
         });
}

int loadsPerPack(row::SweepOp sweep) {
  int64_t bits = 0;
  for (row::LoadOp load : sweep.getOps<row::LoadOp>())
    bits += isStream(load) ? load.getType().getIntOrFloatBitWidth() : 0;
  for (row::LoadPackOp load : sweep.getOps<row::LoadPackOp>())
    bits += load.getType().getElementTypeBitWidth();
  return std::max(1, ceilDiv(bits * packWidth(sweep) / 8, kPackBytes));
}

DenseSet<Operation *> earlyOps(row::SweepOp sweep) {
  DenseSet<Operation *> possible;
  auto isKnown = [&](Value value) {
    return isOutside(value, sweep) || value == sweep.getColumn() ||
           possible.contains(value.getDefiningOp());
  };
  SmallVector<Operation *> needed;
  for (Operation &op : *sweep.getBody()) {
    auto load = dyn_cast<row::LoadOp>(op);
    const bool ready = llvm::all_of(op.getOperands(), isKnown);
    if (isa<row::LoadPackOp>(op) ||
        (load && ready && packWidth(sweep) > 1 && !simt::isShared(load.getBuffer())))
      needed.push_back(&op);
    else if (ready && isa<arith::ArithDialect>(op.getDialect()))
      possible.insert(&op);
  }
  DenseSet<Operation *> early;
  while (!needed.empty())
    if (Operation *op = needed.pop_back_val(); early.insert(op).second)
      for (Value operand : op->getOperands())
        if (possible.contains(operand.getDefiningOp()))
          needed.push_back(operand.getDefiningOp());
  return early;
}

bool isApproximate(Operation *op) {
  return isa<func::CallOp>(op) ||
         (isa<math::MathDialect>(op->getDialect()) &&
          isa<FloatType>(getElementTypeOrSelf(op->getResult(0))) && !isa<math::AbsFOp>(op));
}

SmallVector<Value> tableGuardsOf(row::SweepOp sweep) {
  if (!isWide(sweep) || packWidth(sweep) == 1)
    return {};
  llvm::SetVector<Value> guards;
  Value widest;
  unsigned mostBits = 0;
  llvm::SetVector<Operation *> dependent;
  auto note = [&](Operation *load, Value guard, unsigned bits) {
    if (!guard || !isOutside(guard, sweep))
      return;
    guards.insert(guard);
    getForwardSlice(load, &dependent);
    if (bits > std::exchange(mostBits, std::max(mostBits, bits)))
      widest = guard;
  };
  for (row::LoadPackOp load : sweep.getOps<row::LoadPackOp>())
    note(load, load.getGuard(), load.getType().getElementTypeBitWidth());
  for (row::LoadOp load : sweep.getOps<row::LoadOp>())
    note(load, load.getGuard(), 1);
  if (llvm::any_of(dependent, isApproximate))
    return {};
  auto slotOf = [](Value guard) {
    auto inTable = guard.getDefiningOp<arith::CmpIOp>();
    return inTable ? inTable.getLhs() : guard;
  };
  return llvm::filter_to_vector(guards, [&](Value each) { return slotOf(each) == slotOf(widest); });
}

int weightOf(ArrayRef<Operation *> ops) {
  int weight = 0;
  for (Operation *op : ops)
    weight += isa<math::TanhOp>(op) ? 10 : isa<math::MathDialect>(op->getDialect()) ? 4 : 1;
  return weight;
}

bool isHeavy(row::SweepOp sweep) {
  const SmallVector<Operation *> formula = formulaOf(sweep);
  return isWide(sweep) && llvm::any_of(formula, isApproximate) && weightOf(formula) >= kLeastHeavy;
}

bool hasBranches(row::SweepOp sweep) {
  return llvm::any_of(*sweep.getBody(),
                      llvm::IsaPred<arith::DivFOp, math::LogOp, math::Log2Op, math::TanhOp,
                                    scf::IfOp, scf::WhileOp, row::RecomputeOp>);
}

int mostLiveIn(ArrayRef<Operation *> ops) {
  const DenseSet<Operation *> own(ops.begin(), ops.end());
  DenseSet<Value> live;
  size_t most = 0;
  for (Operation *op : llvm::reverse(ops)) {
    live.erase(op->getResult(0));
    for (Value operand : op->getOperands())
      if (own.contains(operand.getDefiningOp()))
        live.insert(operand);
    most = std::max<size_t>(most, live.size());
  }
  return static_cast<int>(most);
}

bool isBulky(row::SweepOp sweep) {
  return isWide(sweep) && mostLiveIn(formulaOf(sweep)) > kMostLive;
}

bool keepsSlots(row::SweepOp sweep) { return anyHas(sweep, &AccumulatorTraits::keepsSlots); }

bool hasFloatSum(row::SweepOp sweep) { return anyHas(sweep, &AccumulatorTraits::sumsFloats); }

bool isWorthSplitting(row::SweepOp sweep) {
  // A narrow sweep with an end runs over a list, whose order differs from block to block.
  return isWide(sweep) || (sweep.getColumns() > kMostDrawnAlone && !sweep.getEnd() &&
                           !sweep.getOps<simt::PhiloxOp>().empty());
}

bool isSplit(row::SweepOp sweep) {
  return isWorthSplitting(sweep) && !anyHas(sweep, &AccumulatorTraits::staysInBlock);
}

SmallVector<row::SweepOp> sweepsNeededBy(Operation *op) {
  SmallVector<row::SweepOp> sweeps;
  llvm::SetVector<Operation *> reached;
  reached.insert(op);
  for (size_t next = 0; next < reached.size(); ++next) {
    if (auto sweep = dyn_cast<row::SweepOp>(reached[next]); sweep && next > 0) {
      sweeps.push_back(sweep);
      continue;
    }
    reached[next]->walk([&](Operation *user) {
      for (Value operand : user->getOperands())
        if (Operation *producer = operand.getDefiningOp())
          if (producer->getBlock() == op->getBlock())
            reached.insert(producer);
    });
  }
  return sweeps;
}

} // namespace samp::compiler
