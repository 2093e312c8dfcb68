// What the accumulators that sum exponentials have in common.
#pragma once

#include "compiler/emit/ShiftedSum.h"
#include "compiler/vector/SlottedSum.h"

namespace samp::compiler {

/// A tile is shifted by its own largest value, so nothing is rescaled within it.
struct ShiftedTile {
  /// By pack, with -inf outside the row.
  Vals logits;
  Val shift;
  /// By pack, and relative to the shift.
  Vals weights;

  ShiftedTile(const SweepContext &sweep, const Tile &tile, mlir::Value x, Val rate) {
    mlir::Type f32 = sweep.e.getF32Type();
    Val largest;
    for (const Pack &pack : tile.packs) {
      logits.push_back(
          select(pack.mask(), pack.valueOf(x), -std::numeric_limits<double>::infinity()));
      const Val top = largestLane(logits.back());
      largest = largest.exists() ? max(largest, top) : top;
    }
    shift = clamp(largestOfLanes(largest.to(f32), sweep.map.sumLanes()) + 0.0, kLowestShift,
                  -kLowestShift);
    for (const Val pack : logits)
      weights.push_back(
          expRelative(pack.to(f32), shift.splat(pack.width()), rate.splat(pack.width())));
  }
};

/// Whether an accumulator asks for the shift and the sum of these values, and no more.
inline bool isPlainLogSum(mlir::Operation *accumulator, mlir::Value x, mlir::Value scale) {
  auto sum = llvm::dyn_cast<row::SoftmaxOp>(accumulator);
  return sum && sum.getX() == x && sum.getScale() == scale && !sum.getValues() &&
         !sum.getKeepSlots();
}

} // namespace samp::compiler
