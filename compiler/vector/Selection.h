// What the accumulators that follow the order have in common.
#pragma once

#include "compiler/emit/Order.h"
#include "compiler/vector/Accumulator.h"
#include "mlir/IR/TypeUtilities.h"

namespace samp::compiler {

class Selection : public Accumulator {
public:
  Selection(const SweepContext &sweep, mlir::Value value, bool smallest)
      : Accumulator(sweep), value_(value), order_(mlir::getElementTypeOrSelf(value), smallest),
        smallest_(smallest) {}

protected:
  [[nodiscard]] Ranking packRanking() const { return {order_, sweep_.map.packs()}; }
  [[nodiscard]] Ranking columnRanking() const { return {order_, sweep_.map.columns}; }
  [[nodiscard]] Ranking listRanking() const { return Ranking::compact(order_, sweep_.map.columns); }

  Vals none(const Ranking &ranking, int count) {
    return Vals(count, e_.constant(ranking.type(e_), 0));
  }

  /// A pack ranks by its best value.
  Val packEntry(const Pack &pack) {
    const Val key = order_.bestKey(pack.valueOf(value_), pack.lanesInRow);
    return select(pack.valid, packRanking().entry(key, pack.index), 0);
  }

  Vals columnEntries(const Pack &pack, const Ranking &ranking) {
    Vals entries = order_.keys(pack.valueOf(value_));
    for (int lane = 0; lane < sweep_.map.width; ++lane) {
      const Val inRow = pack.lanesInRow.exists() ? pack.lanesInRow.lane(lane) : pack.valid;
      entries[lane] = select(inRow, ranking.entry(entries[lane], pack.firstColumn + lane), 0);
    }
    return entries;
  }

  /// The first column of the order, from the best pack's entry. It reads that pack again.
  Val firstColumnOf(Val packEntry);

  [[nodiscard]] const ColumnRange &range() const { return sweep_.tiling.range; }
  [[nodiscard]] Val reported(Val column) const {
    return sweep_.base.exists() ? column + sweep_.base : column;
  }

  /// Gives a team op the region that visits a pack.
  void addVisit(mlir::Operation *op);

  /// A pack's values, their entries in the `listRanking`, whether each reaches the bar, and a
  /// state.
  using PackStep = llvm::function_ref<Vals(Val, const Vals &, Vals, Vals)>;
  /// Few packs have a column that reaches a bar, but nearly every warp has such a pack in each
  /// stream. So lanes note theirs, and then all take one at a time.
  Vals forPacksReaching(const Tile &tile, Val bar, const Vals &state, PackStep step);

  mlir::Value value_;
  Order order_;

private:
  Val mayReach(const Pack &pack, Val bar);
  Val valuesOf(const Tile &tile, Val stream);

  bool smallest_;
};

} // namespace samp::compiler
