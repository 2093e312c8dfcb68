// Float sums whose bits depend on the row alone.
//
// The order of additions is fixed by the row's length. A tile is summed as a binary tree over its
// packs, farthest first, which is the same tree however many lanes share it. Tile t then joins
// slot t mod kSumSlots, in ascending order, and `row.team_sum` adds the slots. Every team whose
// warps divide kSumSlots has each slot in one warp, and keeps it in one lane of that warp.

#include "compiler/emit/ShiftedSum.h"
#include "compiler/vector/Accumulator.h"

using namespace mlir;

namespace samp::compiler {
namespace {

constexpr double kMinusInfinity = -std::numeric_limits<double>::infinity();

/// Terms that are missing from the end count as zero.
Val treeSum(Vals terms) {
  for (size_t half = powerOfTwoFrom(static_cast<int64_t>(terms.size())) / 2; half > 0; half /= 2)
    for (size_t low = 0; low < half && low + half < terms.size(); ++low)
      terms[low] = terms[low] + terms[low + half];
  return terms.front();
}

class SlottedSum : public Accumulator {
public:
  SlottedSum(const SweepContext &sweep, bool shifted) : Accumulator(sweep), shifted_(shifted) {}

  Vals update(const Vals &state, const Tile &tile) override {
    Vals sums = sumTile(tile);
    if (isOneTileOfOneWarp())
      return sums;
    if (sweep_.map.tiles() > kSumSlots)
      sums = add(state, sums);
    const Val owner = tile.step % (kSumSlots / sweep_.map.warps());
    const Val owns = (sweep_.member % simt::kWarpSize).equals(owner);
    Vals next;
    for (auto [sum, kept] : llvm::zip_equal(sums, state))
      next.push_back(select(owns, sum, kept));
    return next;
  }

  Vals merge(const Vals &state) override {
    if (isOneTileOfOneWarp())
      return state;
    const SmallVector<Value> partials = Emitter::raw(state);
    const int slots = std::clamp(powerOfTwoFrom(sweep_.map.tiles()), simt::kWarpSize, kSumSlots);
    return e_(row::TeamSumOp::create(e_, ValueRange(partials).getTypes(), partials, slots, shifted_)
                  .getResults());
  }

  Vals finish(const Vals &merged) override {
    // Whether padding turned a sum of -0 into +0 depends on the team, so always do.
    Vals results = merged;
    for (Val &sum : llvm::drop_begin(results, shifted_ ? 1 : 0))
      sum = sum + 0.0;
    return results;
  }

protected:
  /// The tile's state, in all of its lanes.
  virtual Vals sumTile(const Tile &tile) = 0;
  virtual Vals add(const Vals &left, const Vals &right) = 0;

  Val sumOfPacks(const Vals &packs) {
    const Vals sums = llvm::map_to_vector(packs, [](Val pack) { return treeSum(pack.lanes()); });
    return e_.reduce(simt::Combiner::Add, treeSum(sums), sweep_.map.lanes());
  }

private:
  [[nodiscard]] bool isOneTileOfOneWarp() const {
    return sweep_.map.warps() == 1 && sweep_.map.tiles() <= 1;
  }

  bool shifted_;
};

class PlainSum : public SlottedSum {
public:
  PlainSum(const SweepContext &sweep, row::ReduceOp op) : SlottedSum(sweep, false), op_(op) {}

  Vals initial() override { return {e_.f32(0)}; }

private:
  Vals sumTile(const Tile &tile) override {
    return {sumOfPacks(llvm::map_to_vector(tile.packs, [&](const Pack &pack) {
      return select(pack.mask(), pack.valueOf(op_.getValue()), 0);
    }))};
  }

  Vals add(const Vals &left, const Vals &right) override { return {left[0] + right[0]}; }

  row::ReduceOp op_;
};

/// A tile is shifted by its own largest value, so nothing is rescaled within it.
class SoftmaxSum : public SlottedSum {
public:
  SoftmaxSum(const SweepContext &sweep, row::SoftmaxOp op) : SlottedSum(sweep, true), op_(op) {}

  Vals initial() override {
    Vals state(op_->getNumOperands() + 1, e_.f32(0));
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
    const Val shift = clamp(largestOfLanes(largest.to(f32), sweep_.map.lanes()) + 0.0, kLowestShift,
                            -kLowestShift);

    Vals weights, weighted;
    for (auto [pack, x] : llvm::zip_equal(tile.packs, logits)) {
      weights.push_back(expRelative(x.to(f32), shift.splat(x.width())));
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
    const Val leftScale = expRelative(left[0], sums[0]);
    const Val rightScale = expRelative(right[0], sums[0]);
    for (size_t index = 1; index < left.size(); ++index)
      sums.push_back(fma(left[index], leftScale, right[index] * rightScale));
    return sums;
  }

  row::SoftmaxOp op_;
};

} // namespace

std::unique_ptr<Accumulator> makeFloatSum(const SweepContext &sweep, Operation *op) {
  if (auto softmax = dyn_cast<row::SoftmaxOp>(op))
    return std::make_unique<SoftmaxSum>(sweep, softmax);
  return std::make_unique<PlainSum>(sweep, cast<row::ReduceOp>(op));
}

} // namespace samp::compiler
