// `row.softmax`: a sum of exponentials, and of values under those weights.

#include "compiler/accumulators/Model.h"
#include "compiler/emit/ShiftedSum.h"
#include "compiler/vector/SlottedSum.h"

using namespace mlir;

namespace samp::compiler {
namespace {

constexpr double kMinusInfinity = -std::numeric_limits<double>::infinity();

/// A tile is shifted by its own largest value, so nothing is rescaled within it.
class SoftmaxSum : public SlottedSum {
public:
  SoftmaxSum(const SweepContext &sweep, row::SoftmaxOp op)
      : SlottedSum(sweep, rateOf(sweep.e, sweep.e(op.getScale())), op.getKeepSlots()), op_(op) {}

  Vals start() override {
    Vals state(op_.getValues() ? 3 : 2, e_.f32(0));
    state[0] = e_.f32(kLowestShift);
    return state;
  }

private:
  Vals sumTile(const Tile &tile) override {
    Type f32 = e_.getF32Type();
    Vals logits;
    Val largest;
    for (const Pack &pack : tile.packs) {
      logits.push_back(select(pack.mask(), pack.valueOf(op_.getX()), kMinusInfinity));
      const Val top = largestLane(logits.back());
      largest = largest.exists() ? max(largest, top) : top;
    }
    const Val shift = clamp(largestOfLanes(largest.to(f32), sweep_.map.sumLanes()) + 0.0,
                            kLowestShift, -kLowestShift);

    Vals weights, weighted;
    for (auto [pack, x] : llvm::zip_equal(tile.packs, logits)) {
      weights.push_back(expRelative(x.to(f32), shift.splat(x.width()), rate_.splat(x.width())));
      if (op_.getValues())
        weighted.push_back(weights.back() *
                           select(x.differs(kMinusInfinity), pack.valueOf(op_.getValues()), 0));
    }
    Vals sums{shift, sumOfPacks(weights)};
    if (op_.getValues())
      sums.push_back(sumOfPacks(weighted));
    return sums;
  }

  Vals add(const Vals &left, const Vals &right) override {
    Vals sums{max(left[0], right[0])};
    const Val leftScale = expRelative(left[0], sums[0], rate_);
    const Val rightScale = expRelative(right[0], sums[0], rate_);
    for (size_t index = 1; index < left.size(); ++index)
      sums.push_back(fma(left[index], leftScale, right[index] * rightScale));
    return sums;
  }

  row::SoftmaxOp op_;
};

struct Description : AccumulatorModel<Description, row::SoftmaxOp> {
  static AccumulatorTraits traits(row::SoftmaxOp op) {
    return {.sumsFloats = true, .keepsSlots = op.getKeepSlots()};
  }

  static std::string describe(row::SoftmaxOp op, const Plan &) {
    return op.getValues() ? "softmax mean" : "log-sum";
  }

  static std::unique_ptr<Accumulator> lower(row::SoftmaxOp op, const SweepContext &sweep) {
    return std::make_unique<SoftmaxSum>(sweep, op);
  }
};

} // namespace

void attachSoftmax(MLIRContext &context) { Description::attach(context); }

} // namespace samp::compiler
