// What the accumulators that follow the order have in common.
#pragma once

#include "compiler/emit/CandidateList.h"
#include "compiler/emit/Order.h"
#include "compiler/vector/Accumulator.h"
#include "mlir/IR/TypeUtilities.h"

namespace samp::compiler {

class Selection : public Accumulator {
public:
  Selection(const SweepContext &sweep, mlir::Value value, bool smallest)
      : Accumulator(sweep), value_(value), order_(mlir::getElementTypeOrSelf(value), smallest) {}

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

  /// A few of a tile's packs, whose columns each have a bit in an i32.
  using Run = llvm::ArrayRef<Pack>;
  static llvm::SmallVector<Run> runsOf(const Tile &tile);
  [[nodiscard]] Vals valuesOf(Run run) const;
  /// The bits of the columns that pass a `Sieve` with this bar.
  Val passing(Run run, Val bar);
  /// Adds the entries of the columns whose bits are set.
  void list(Run run, Val bits, const CandidateList &list);

  mlir::Value value_;
  Order order_;
};

} // namespace samp::compiler
