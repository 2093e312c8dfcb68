// The sample of a row from which the bar for a large k is estimated.
#pragma once

#include "compiler/emit/Order.h"
#include "compiler/vector/Accumulator.h"

namespace samp::compiler {

/// Each block of a cluster takes the same one.
class RowSample {
public:
  /// Reads it, if the sweep has more columns than the list holds.
  RowSample(const SweepContext &sweep, mlir::Value value, const Order &order,
            const Estimate &estimate);

  /// Emits the search for the bar, which ends in a barrier. Without a sample, every entry reaches
  /// it.
  [[nodiscard]] Val findBar() const;

private:
  /// A thread keeps a *cell* for each lane of a pack, with the best entry that it saw there. So the
  /// sample is read once, however many digits the search takes.
  [[nodiscard]] Vals readCells(mlir::Value value, const Order &order) const;
  /// How many cells the sample's best `count` entries are likely to be in.
  [[nodiscard]] int cellsHitBy(int count) const;

  const SweepContext &sweep_;
  Emitter &e_;
  Estimate estimate_;
  Ranking ranking_;
  /// It skips the row's start, whose columns are often special.
  int firstPack_;
  /// The most that it has, and those of this row.
  int packs_;
  Val count_;
  Val isTaken_;
  Vals cells_;
};

} // namespace samp::compiler
