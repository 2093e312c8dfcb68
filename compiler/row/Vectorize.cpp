#include "compiler/Passes.h"
#include "compiler/emit/Emitter.h"
#include "compiler/kernel/SweepShape.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"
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
    const auto replacements = llvm::map_to_vector(sweep_.getOps<arith::SelectOp>(),
                                                  [&](auto op) { return replacementBy(op); });
    for (arith::ShRUIOp shift : sweep_.getOps<arith::ShRUIOp>())
      if (isColumn(shift.getLhs()) && getConstantIntValue(shift.getRhs()) == 2)
        quartered_[shift] = shift.getLhs();
    if (failed(widenAll(*sweep_.getBody())))
      return failure();
    for (const std::optional<Replacement> &each : replacements)
      if (each && !isSplat(each->usual->get()))
        confineToItsPack(*each);
    for (Operation &op : llvm::make_early_inc_range(llvm::reverse(*sweep_.getBody())))
      if (op.use_empty() && isa<arith::ArithDialect, vector::VectorDialect>(op.getDialect()))
        op.erase();
    sweep_.setWidth(width_);
    return success();
  }

private:
  /// A choice that changes a single column of the row, such as a token's own.
  struct Replacement {
    arith::SelectOp op;
    Value column;
    Value target;
    OpOperand *usual;
  };

  static bool isSplat(Value pack) {
    return isa_and_present<vector::BroadcastOp, arith::ConstantOp>(pack.getDefiningOp());
  }

  std::optional<Replacement> replacementBy(arith::SelectOp op) {
    auto compare = op.getCondition().getDefiningOp<arith::CmpIOp>();
    const bool isEqual = compare && compare.getPredicate() == arith::CmpIPredicate::eq;
    if (!compare || (!isEqual && compare.getPredicate() != arith::CmpIPredicate::ne) ||
        !isWide(sweep_) || width_ == 1)
      return std::nullopt;
    for (const unsigned side : {0, 1}) {
      Value column = compare->getOperand(side), target = compare->getOperand(1 - side);
      while (isa_and_present<arith::ExtUIOp, arith::ExtSIOp, arith::TruncIOp>(
                 column.getDefiningOp()) &&
             column.getType().getIntOrFloatBitWidth() >= 32)
        column = column.getDefiningOp()->getOperand(0);
      if (isColumn(column) && target.getParentBlock() != sweep_.getBody())
        return Replacement{op, column, target, &op->getOpOperand(isEqual ? 2 : 1)};
    }
    return std::nullopt;
  }

  /// Other packs then pay one comparison, and not several instructions for each column.
  void confineToItsPack(Replacement each) {
    e_.setInsertionPoint(each.op);
    const Val usual = e_(each.usual->get());
    const Val other = e_(each.op->getOperand(3 - each.usual->getOperandNumber()));
    const Val lane = e_(each.target) - e_(each.column).to(each.target.getType());
    auto replaced = [&] {
      const Val isIt =
          e_.ascending(e_.i32(0), width_).equals(lane.to(e_.getI32Type()).splat(width_));
      return Vals{select(isIt, other, usual)};
    };
    each.op.replaceAllUsesWith(
        e_.ifElse(lane < width_, replaced, [&] { return Vals{usual}; })[0].get());
    each.op.erase();
  }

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
      if (auto random = dyn_cast<simt::PhiloxOp>(op); random && shareAmongFour(random))
        return success();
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

  /// If the counter is a fourth of the column, a pack needs only one block or two.
  bool shareAmongFour(simt::PhiloxOp op) {
    const Value column = quartered_.lookup(op.getC0());
    if (!column ||
        llvm::any_of(op->getOperands().drop_front(), [&](Value each) { return varies(each); }))
      return false;
    SmallVector<Vals> words(op->getNumResults());
    for (int first = 0; first < width_; first += 4) {
      IRMapping counter;
      counter.map(op.getC0(), ((e_(column) + first) >> 2).get());
      for (auto [lanes, word] : llvm::zip_equal(words, e_.clone(*op, counter)->getResults()))
        lanes.append(4, e_(word));
    }
    for (auto [lanes, result] : llvm::zip_equal(words, op->getResults()))
      result.replaceAllUsesWith(e_.vector(lanes).get());
    op.erase();
    return true;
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
  /// For each fourth of a column: that column.
  DenseMap<Value, Value> quartered_;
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
