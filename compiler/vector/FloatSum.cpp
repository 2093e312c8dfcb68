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

using row::kSumSlots;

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
  /// With a `rate`, the state starts with a shift.
  SlottedSum(const SweepContext &sweep, Val rate, bool keepsSlots)
      : Accumulator(sweep), rate_(rate), keepsSlots_(keepsSlots) {}

  Vals update(const Vals &state, const Tile &tile) override {
    Vals sums = sumTile(tile);
    if (isOneTileOfOneWarp())
      return sums;
    const int lanes = sweep_.map.sumLanes();
    if (sweep_.map.streamLength() / lanes > kSumSlots)
      sums = add(state, sums);
    const Val owner = tile.step % (kSumSlots / (sweep_.map.threads / lanes));
    const Val owns = (sweep_.member % lanes).equals(owner);
    Vals next;
    for (auto [sum, kept] : llvm::zip_equal(sums, state))
      next.push_back(select(owns, sum, kept));
    return next;
  }

  Vals merge(const Vals &state) override {
    if (isOneTileOfOneWarp())
      return state;
    const int slots =
        keepsSlots_ ? kSumSlots
                    : std::clamp(powerOfTwoFrom(sweep_.map.tiles()), simt::kWarpSize, kSumSlots);
    SmallVector<Type> types(state.size(), e_.getF32Type());
    types.append(state.size(), simt::sharedArray(e_.getF32Type(), slots));
    Vals results = e_(
        row::TeamSumOp::create(e_, types, Emitter::raw(state), rate_, slots, sweep_.map.sumLanes())
            .getResults());
    results.truncate(state.size() + (keepsSlots_ ? 2 : 0));
    return results;
  }

  Vals finish(const Vals &merged) override {
    // Whether padding turned a sum of -0 into +0 depends on the team, so always do.
    Vals results = merged;
    for (Val &sum : llvm::drop_begin(results, rate_.exists() ? 1 : 0))
      if (sum.type().isF32())
        sum = sum + 0.0;
    return results;
  }

protected:
  /// The tile's state, in all of its lanes.
  virtual Vals sumTile(const Tile &tile) = 0;
  virtual Vals add(const Vals &left, const Vals &right) = 0;

  Val sumOfPacks(const Vals &packs) {
    const Vals sums = llvm::map_to_vector(packs, [](Val pack) { return treeSum(pack.lanes()); });
    return e_.reduce(simt::Combiner::Add, treeSum(sums), sweep_.map.sumLanes());
  }

  Val rate_;

private:
  [[nodiscard]] bool isOneTileOfOneWarp() const {
    return !keepsSlots_ && sweep_.map.warps() == 1 && sweep_.map.tiles() <= 1;
  }

  bool keepsSlots_;
};

class PlainSum : public SlottedSum {
public:
  PlainSum(const SweepContext &sweep, row::ReduceOp op) : SlottedSum(sweep, {}, false), op_(op) {}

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
  SoftmaxSum(const SweepContext &sweep, row::SoftmaxOp op)
      : SlottedSum(sweep, rateOf(sweep.e, sweep.e(op.getScale())), op.getKeepSlots()), op_(op) {}

  Vals initial() override {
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

/// The whole row is the first warp's one tile, and the state is its running sums.
class Scan : public Accumulator {
public:
  Scan(const SweepContext &sweep, row::ScanOp op) : Accumulator(sweep), op_(op) {}

  Vals initial() override { return Vals(sweep_.map.unroll, e_.f32(0)); }

  Vals update(const Vals &, const Tile &tile) override {
    Vals sums;
    for (const Pack &pack : tile.packs) {
      const Val term = select(pack.valid, pack.valueOf(op_.getValue()).lane(0), 0);
      const Val sum = e_.runningSum(term, sweep_.member % simt::kWarpSize);
      sums.push_back(sums.empty() ? sum : sum + e_.shuffle(sums.back(), simt::kWarpSize - 1));
    }
    return sums;
  }

  Vals merge(const Vals &state) override {
    return {e_.make<row::TeamShareOp>(row::accumulatedTypes(op_).front(),
                                      ValueRange(Emitter::raw(state)))};
  }

private:
  row::ScanOp op_;
};

} // namespace

std::unique_ptr<Accumulator> makeFloatSum(const SweepContext &sweep, Operation *op) {
  if (auto scan = dyn_cast<row::ScanOp>(op))
    return std::make_unique<Scan>(sweep, scan);
  if (auto softmax = dyn_cast<row::SoftmaxOp>(op))
    return std::make_unique<SoftmaxSum>(sweep, softmax);
  return std::make_unique<PlainSum>(sweep, cast<row::ReduceOp>(op));
}

} // namespace samp::compiler
