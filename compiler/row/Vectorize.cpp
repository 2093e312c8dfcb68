#include "compiler/Passes.h"
#include "compiler/emit/Emitter.h"
#include "compiler/kernel/SweepShape.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/IRMapping.h"

using namespace mlir;

namespace samp::compiler {

#define GEN_PASS_DEF_ROWVECTORIZE
#include "compiler/Passes.h.inc"

namespace {

/// Rewrites a body in place. A value that is the same in all columns stays a scalar, and so does
/// all the arithmetic of a sweep that takes one column at a time. A branch on such a value stays
/// one branch, around packs.
class Vectorizer {
public:
  explicit Vectorizer(row::SweepOp sweep) : sweep_(sweep), width_(packWidth(sweep)), e_(sweep) {}

  LogicalResult run() {
    if (failed(widenAll(*sweep_.getBody())))
      return failure();
    sweep_.setWidth(width_);
    return success();
  }

private:
  LogicalResult widenAll(Block &block) {
    for (Operation &op : llvm::make_early_inc_range(block)) {
      e_.setInsertionPoint(&op);
      e_.setLoc(op.getLoc());
      if (isa<scf::YieldOp>(op))
        widenOperands(op.getOpOperands());
      else if (failed(widen(&op)))
        return op.emitOpError("cannot be vectorised");
    }
    return success();
  }

  LogicalResult widen(Operation *op) {
    if (auto load = dyn_cast<row::LoadOp>(op); load && isStream(load)) {
      const int64_t ahead = columnOffset(load.getColumn(), sweep_).value_or(0) / width_;
      const Val pack =
          e_.make<row::LoadPackOp>(VectorType::get(width_, load.getType()), load.getBuffer(),
                                   load.getRow(), load.getGuard(), static_cast<uint32_t>(ahead));
      load.replaceAllUsesWith((width_ == 1 ? pack.lane(0) : pack).get());
      load.erase();
    } else if (auto accumulator = dyn_cast<row::AccumulatorOpInterface>(op)) {
      widenOperands(accumulator.getColumnOperands());
    } else if (width_ > 1 && !staysScalar(op) && uses(op, [&](Value v) { return varies(v); })) {
      if (auto load = dyn_cast<row::LoadOp>(op)) {
        loadLaneByLane(load);
        return success();
      }
      if (isPackBranch(op)) {
        for (Region &region : op->getRegions())
          if (failed(widenAll(region.front())))
            return failure();
      } else if (op->getNumRegions() > 0) {
        repeatLaneByLane(op);
        return success();
      } else if (op->hasTrait<OpTrait::Vectorizable>()) {
        widenOperands(op->getOpOperands());
      } else {
        return failure();
      }
      for (Value result : op->getResults())
        result.setType(VectorType::get(width_, result.getType()));
    }
    return success();
  }

  void loadLaneByLane(row::LoadOp load) {
    // Lanes past the row's end may ask for any column.
    const Val columns = min(packOf(load.getColumn()), load.getBuffer().getType().getDimSize(1) - 1);
    auto laneOf = [&](Value value, int lane) {
      return value && varies(value) ? packOf(value).lane(lane) : e_(value);
    };
    Vals lanes;
    for (int lane = 0; lane < width_; ++lane) {
      const Val row = laneOf(load.getRow(), lane);
      const Val guard = laneOf(load.getGuard(), lane);
      lanes.push_back(e_.make<row::LoadOp>(load.getBuffer(), row, columns.lane(lane), guard));
    }
    load.replaceAllUsesWith(e_.vector(lanes).get());
    load.erase();
  }

  void repeatLaneByLane(Operation *op) {
    SmallVector<Vals> results(op->getNumResults());
    for (int lane = 0; lane < width_; ++lane) {
      IRMapping scalars;
      op->walk([&](Operation *user) {
        for (Value value : user->getOperands())
          if (varies(value) && !op->isAncestor(value.getParentBlock()->getParentOp()))
            scalars.map(value, packOf(value).lane(lane).get());
      });
      for (auto [lanes, result] : llvm::zip_equal(results, e_.clone(*op, scalars)->getResults()))
        lanes.push_back(e_(result));
    }
    for (auto [lanes, result] : llvm::zip_equal(results, op->getResults()))
      result.replaceAllUsesWith(e_.vector(lanes).get());
    op->erase();
  }

  void widenOperands(MutableArrayRef<OpOperand> operands) {
    for (OpOperand &operand : operands)
      if (!isa<MemRefType>(operand.get().getType()))
        operand.set(packOf(operand.get()));
  }

  /// A column stands for its pack's first.
  bool isColumn(Value value) { return columnOffset(value, sweep_).has_value(); }

  bool staysScalar(Operation *op) {
    return isPackIndex(op) || (op->getNumResults() == 1 && isColumn(op->getResult(0)));
  }

  bool varies(Value value) { return isColumn(value) || isa<VectorType>(value.getType()); }

  Val packOf(Value value) {
    if (isColumn(value))
      return e_.ascending(e_(value), width_);
    return varies(value) ? e_(value) : e_(value).splat(width_);
  }

  row::SweepOp sweep_;
  int width_;
  Emitter e_;
};

struct RowVectorize : impl::RowVectorizeBase<RowVectorize> {
  void runOnOperation() override {
    getOperation().walk([&](row::SweepOp sweep) {
      if (!sweep.getWidth() && failed(Vectorizer(sweep).run()))
        signalPassFailure();
    });
  }
};

} // namespace
} // namespace samp::compiler
