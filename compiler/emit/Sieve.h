// Compares packs with a bar as floats, which takes a third of the instructions that entries would.
#pragma once

#include "compiler/emit/Order.h"

namespace samp::compiler {

/// Passes the columns that reach a bar. A tie is settled by the first column of its pack, so it
/// also passes the bar's equals in the rest of the bar's own pack.
class Sieve {
public:
  Sieve(const Order &order, const Ranking &ranking, Val bar);

  /// An i32 with a bit for each lane that passes, of packs that are laid end to end.
  [[nodiscard]] Val passing(const Vals &packs, const Vals &firstColumns) const;

private:
  bool smallest_;
  Val lastTie_;
  /// The greatest value on the lower side of the bar: up to the last tie, and after it.
  Val earlyLimit_;
  Val lateLimit_;
  Val isNaN_;
};

} // namespace samp::compiler
