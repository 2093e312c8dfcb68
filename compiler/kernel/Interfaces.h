#pragma once

#include "compiler/Plan.h"
#include "compiler/emit/Emitter.h"
#include "compiler/kernel/Schedule.h"

namespace samp::compiler {

/// The most shared memory that something takes for one row, in one block, the scratch aside.
using SharedBytes = std::function<int(const Schedule &)>;

/// That of a `row.team_reduce` on words of this size.
SharedBytes sharedByReduction(mlir::Operation *accumulator, int wordBytes);
/// That of a `SlottedSum` whose state has so many parts.
SharedBytes sharedBySums(mlir::Operation *accumulator, int parts, bool keepsSlots = false);
/// That of an accumulator whose result is one buffer.
SharedBytes sharedByResult(mlir::Operation *accumulator);

struct AccumulatorTraits {
  SharedBytes sharedBytes = [](const Schedule &) { return 0; };
  /// Its result depends on the order of the columns, so the row's length alone must fix the tiles.
  bool sumsFloats = false;
  /// Its results include the slots of its sums.
  bool keepsSlots = false;
  /// It cannot take packs.
  bool takesSingleColumns = false;
  /// It must take packs, whatever its sweep reads.
  bool takesPacks = false;
  /// The neighbouring columns that lanes of one warp must hold together.
  int groupSize = 1;
  /// A cluster cannot share its work, so each block does all of it.
  bool staysInBlock = false;
  /// How many entries it selects, if any.
  int64_t k = 0;
  bool isUnsorted = false;
  /// Whether it ranks every column, since the row is so short.
  bool isTiny = false;
  /// Most packs cost it one comparison.
  bool skipsPacks = false;
  /// The fewest threads of a block that it works with.
  int leastThreads = 1;
};

} // namespace samp::compiler

#include "compiler/kernel/Interfaces.h.inc"
