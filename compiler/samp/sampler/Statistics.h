// The sampler's first pass over a row, which for most rows is the only one. In a wide row, each
// accumulator works only if the row's settings need it.
#pragma once

#include "compiler/samp/sampler/Race.h"

namespace samp::compiler {

/// A row below it is greedy.
inline constexpr double kGreedyTemperature = 1e-5;

/// One over the temperature, and whether that makes a row greedy. Neither exists without one.
struct Temperature {
  explicit Temperature(Val given);

  Val scale;
  Val isCold;
};

/// A `row.prefix`, which in a wide row has the least list. `row-size-lists` lengthens that.
row::PrefixOp accumulatePrefix(Val logit, int64_t columns, Val target, const Vals &weighing,
                               Val guard = {});

/// For logits that are a list of a wider row: the column of each, and that row's width.
struct Origin {
  LazyRow column;
  int64_t width = 0;
};

struct Statistics {
  /// Emits the sweep. With `needsEnd`, the kept prefix will be asked for its exact end.
  Statistics(Emitter &e, int64_t columns, LazyRow logit, Val temperature, const Filters &filters,
             bool needsEnd, Origin origin);

  [[nodiscard]] Val shift() const { return masses[0]; }
  /// In a wide row, only if a filter or the draw needs it.
  [[nodiscard]] Val total() const { return masses[1]; }
  /// Relative to the best entry's.
  [[nodiscard]] Val weight(Val value) const { return exp2(row.logWeight(value, shift())); }
  [[nodiscard]] Val tokenOf(Val column) const {
    return origin.column ? origin.column(column) : column;
  }

  Emitter &e;
  int64_t columns;
  LazyRow logit;
  Origin origin;
  Temperature temperature;
  Settings settings;
  WeightedRow row;
  Vals masses;
  /// How many of the best entries are in the two lists, which do not exist if it is 0.
  int64_t listed;
  Val listValues, listColumns;
  /// Whether this row has filled them.
  Val isListed;
  /// Whether the end of top-k has to be known. If not, counting can check a draw against it.
  Val appliesTopK;
  /// The results of the sweep's `row.prefix` for such a row, if it has one and the lists are too
  /// short.
  Vals topKEnd;
  Val best;
  Val valid;
  Val greedy;
  /// The mass of a row that is greedy for its logits: NaN, 0 or +inf.
  Val degenerateMass;

private:
  void sweepAll();
  void sweepAsNeeded();
};

} // namespace samp::compiler
