// A row's filters, and the prefixes of the order that they keep.
#pragma once

#include "compiler/kernel/Sweeps.h"

namespace samp::compiler {

/// The entries above a value, and those equal to it whose column is below a limit.
struct Prefix {
  Val value;
  Val limit;

  [[nodiscard]] Val holds(Val logit, Val column) const;
  /// The other must be shorter only where `applies` holds, if that exists.
  [[nodiscard]] Prefix intersect(const Prefix &other, Val applies = {}) const;
  /// The logits, with -inf for those that it does not hold.
  [[nodiscard]] LazyRow keep(const LazyRow &logit) const;
};

/// As an op gives them. Each may not exist.
struct Filters {
  Val topK;
  Val topP;
  Val minP;
  bool joint = false;

  [[nodiscard]] bool exist() const { return topK.exists() || topP.exists() || minP.exists(); }
};

/// The filters, with the value that turns one off where it does not exist.
struct Settings : Filters {
  Settings(Emitter &e, const Filters &given, int64_t columns);

  /// Whether each is on for this row. It is a constant for one that does not exist.
  Val usesTopK, usesTopP, usesMinP;
};

inline constexpr int kAnyColumn = std::numeric_limits<int32_t>::max();

bool isNever(Val condition);

} // namespace samp::compiler
