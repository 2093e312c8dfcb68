// `row.reduce`: sums, minima and maxima.

#include "compiler/accumulators/Model.h"
#include "compiler/emit/Order.h"
#include "compiler/vector/SlottedSum.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

namespace samp::compiler {
namespace {

/// The comparison, if the reduction counts where one 16-bit float is at least another.
arith::CmpFOp countedPairs(row::ReduceOp op) {
  auto widened = op.getValue().getDefiningOp<arith::ExtUIOp>();
  auto compare = widened ? widened.getIn().getDefiningOp<arith::CmpFOp>() : nullptr;
  if (!compare || op.getCombiner() != simt::Combiner::Add ||
      compare.getPredicate() != arith::CmpFPredicate::OGE)
    return nullptr;
  auto type = dyn_cast<VectorType>(compare.getLhs().getType());
  return type && type.getNumElements() > 1 && type.getElementTypeBitWidth() == 16 ? compare
                                                                                  : nullptr;
}

/// For all but float sums, the order of the columns does not matter.
class Reduction : public Accumulator {
public:
  Reduction(const SweepContext &sweep, row::ReduceOp op)
      : Accumulator(sweep), op_(op), type_(getElementTypeOrSelf(op.getValue())),
        pairs_(countedPairs(op)) {}

  Vals start() override { return {e_.identity(op_.getCombiner(), type_)}; }

  Vals update(const Vals &state, const Tile &tile) override {
    Val total = state[0];
    Val masks, largest;
    for (const Pack &pack : tile.packs) {
      if (pairs_ && !pack.lanesInRow.exists()) {
        const Val own = select(pack.valid, sumOfMasks(pack), 0);
        masks = masks.exists() ? masks + own : own;
        continue;
      }
      if (auto widened = op_.getValue().getDefiningOp<arith::ExtFOp>();
          widened && op_.getCombiner() == simt::Combiner::Max) {
        // In pairs, and with the very ops of a log-sum's shift.
        const Val narrow = select(pack.mask(), pack.valueOf(widened.getIn()), -kInfinity);
        largest = largest.exists() ? max(largest, largestLane(narrow)) : largestLane(narrow);
        continue;
      }
      const Val values = pack.valueOf(op_.getValue());
      const Val masked = select(pack.mask(), values, e_.identity(op_.getCombiner(), values.type()));
      for (const Val value : masked.lanes())
        total = combine(op_.getCombiner(), total, value);
    }
    if (largest.exists())
      total = combine(op_.getCombiner(), total, largest.to(type_));
    return {masks.exists() ? total + countOf(masks).to(type_) : total};
  }

  Vals merge(const Vals &state) override {
    const Val integer = type_.isF32() ? Order(type_).key(state[0]) : state[0];
    return {e_.make<row::TeamReduceOp>(op_.getCombiner(), integer)};
  }

  Vals finish(const Vals &merged) override {
    return {type_.isF32() ? Order(type_).value(merged[0]) : merged[0]};
  }

private:
  /// Comparing in pairs takes a third of the instructions.
  Val sumOfMasks(const Pack &pack) {
    Val sum = e_.i32(0);
    for (int lane = 0; lane < sweep_.map.width; lane += 2) {
      const Val left = pairAt(pack.valueOf(pairs_.getLhs()), lane);
      sum = sum + e_.make<simt::AtLeastOp>(left, pairAt(pack.valueOf(pairs_.getRhs()), lane));
    }
    return sum;
  }

  /// With l low halves and h high ones set, masks add up to -l + 2^16 (l - h).
  Val countOf(Val masks) {
    const Val negated = e_.i32(0) - masks;
    const Val low = negated & 0xffff;
    return low * 2 + e_.make<arith::ShRSIOp>(negated, e_.i32(16));
  }

  row::ReduceOp op_;
  Type type_;
  arith::CmpFOp pairs_;
};

class FloatSum : public SlottedSum {
public:
  FloatSum(const SweepContext &sweep, row::ReduceOp op) : SlottedSum(sweep, {}, false), op_(op) {}

  Vals start() override { return {e_.f32(0)}; }

  void digest(const Pack &pack) override {
    Val sum = sumOf(pack);
    // Or LLVM would move the sum, and all that it needs, past the branches of later packs and sums.
    row::SweepOp sweep = op_.getParentOp();
    if (hasBranches(sweep) || !llvm::hasSingleElement(sweep.getOps<row::ReduceOp>()))
      sum = e_.make<simt::RefreshOp>(sum.bitcast(e_.getI32Type())).bitcast(sum.type());
    digests_[&pack] = sum;
  }

private:
  Val sumOf(const Pack &pack) {
    const Val known = digests_.lookup(&pack);
    return known.exists() ? known
                          : treeSum(select(pack.mask(), pack.valueOf(op_.getValue()), 0).lanes());
  }

  Vals sumTile(const Tile &tile) override {
    const Vals sums =
        llvm::map_to_vector(tile.packs, [&](const Pack &pack) { return sumOf(pack); });
    digests_.clear();
    return {e_.reduce(simt::Combiner::Add, treeSum(sums), sweep_.map.sumLanes())};
  }

  Vals add(const Vals &left, const Vals &right) override { return {left[0] + right[0]}; }

  row::ReduceOp op_;
  DenseMap<const Pack *, Val> digests_;
};

struct Description : AccumulatorModel<Description, row::ReduceOp> {
  static AccumulatorTraits traits(row::ReduceOp op) {
    Type type = getElementTypeOrSelf(op.getValue());
    if (op.getCombiner() == simt::Combiner::Add && type.isF32())
      return {.sharedBytes = sharedBySums(op, 1), .sumsFloats = true};
    return {.sharedBytes = sharedByReduction(op, type.isInteger(64) ? 8 : 4)};
  }

  static std::string describe(row::ReduceOp op, const Plan &) {
    return op.getCombiner() == simt::Combiner::Add ? "sum" : stringifyEnum(op.getCombiner()).str();
  }

  static std::unique_ptr<Accumulator> lower(row::ReduceOp op, const SweepContext &sweep) {
    if (traits(op).sumsFloats)
      return std::make_unique<FloatSum>(sweep, op);
    return std::make_unique<Reduction>(sweep, op);
  }
};

} // namespace

void attachReduce(MLIRContext &context) { Description::attach(context); }

} // namespace samp::compiler
