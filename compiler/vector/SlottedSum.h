// Float sums whose bits depend on the row alone.
//
// The order of additions is fixed by the row's length. A tile is summed as a binary tree over its
// packs, farthest first, which is the same tree however many lanes share it. Tile t then joins
// slot t mod kSumSlots, in ascending order, and `row.team_sum` adds the slots. Every team whose
// warps divide kSumSlots has each slot in one warp, and keeps it in one lane of that warp.
#pragma once

#include "compiler/vector/Accumulator.h"

namespace samp::compiler {

/// Adds the farthest terms first. Those that are missing from the end count as zero.
Val treeSum(Vals terms);

class SlottedSum : public Accumulator {
public:
  /// With a `rate`, the state starts with a shift.
  SlottedSum(const SweepContext &sweep, Val rate, bool keepsSlots)
      : Accumulator(sweep), rate_(rate), keepsSlots_(keepsSlots) {}

  Vals update(const Vals &state, const Tile &tile) override;
  /// The total of each part of the state, and then, unless one tile held the row, its slots.
  Vals merge(const Vals &state) override;
  Vals finish(const Vals &merged) override;

protected:
  /// The tile's state, in all of its lanes.
  virtual Vals sumTile(const Tile &tile) = 0;
  virtual Vals add(const Vals &left, const Vals &right) = 0;

  Val sumOfPacks(const Vals &packs);

  Val rate_;

private:
  [[nodiscard]] bool isOneTileOfOneWarp() const;

  bool keepsSlots_;
};

} // namespace samp::compiler
