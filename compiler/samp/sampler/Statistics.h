// The sampler's first pass over a row, which for most rows is the only one.
#pragma once

#include "compiler/samp/sampler/Race.h"

namespace samp::compiler {

struct Statistics {
  /// Emits the sweep. The temperature may not exist.
  Statistics(Emitter &e, int64_t columns, LazyRow logit, Val temperature, bool lists);

  [[nodiscard]] Val shift() const { return masses[0]; }
  [[nodiscard]] Val total() const { return masses[1]; }
  /// Relative to the best entry's.
  [[nodiscard]] Val weight(Val value) const { return exp2(row.logWeight(value, shift())); }

  Emitter &e;
  int64_t columns;
  LazyRow logit;
  /// One over the temperature, if there is one.
  Val scale;
  WeightedRow row;
  Vals masses;
  /// How many of the best entries are in the two lists, which do not exist if it is 0.
  int64_t listed;
  Val listValues, listColumns;
  Val best;
  Val valid;
  Val greedy;
};

} // namespace samp::compiler
