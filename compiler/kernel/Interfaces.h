#pragma once

#include "compiler/Plan.h"
#include "compiler/kernel/Schedule.h"

namespace samp::compiler {

struct AccumulatorTraits {
  /// Its result depends on the order of the columns, so the row's length alone must fix the tiles.
  bool sumsFloats = false;
  /// Its results include the slots of its sums.
  bool keepsSlots = false;
  /// It cannot take packs.
  bool takesSingleColumns = false;
  /// A cluster cannot share its work, so each block does all of it.
  bool staysInBlock = false;
  /// How many entries it selects, if any.
  int64_t k = 0;
};

} // namespace samp::compiler

#include "compiler/kernel/Interfaces.h.inc"
