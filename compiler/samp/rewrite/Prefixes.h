// Masks of the first entries in the order of some keys, with no sort. Each ends at a
// `row.crossing`.
#pragma once

#include "compiler/samp/rewrite/Rewriter.h"

namespace samp::compiler {

/// Whether a matrix is a softmax, perhaps masked and normalised again. A row of it is NaN
/// throughout or nowhere.
bool isDistribution(mlir::Value masses);

class Prefixes {
public:
  using Value = mlir::Value;

  struct End {
    Value column;
    Value isReached;
  };

  Prefixes(Rewriter &r, Value keys, bool smallest) : r_(r), keys_(keys), smallest_(smallest) {}

  /// The entry with so many before it, or the nearest that exists. The rank is an integer vector.
  End atRank(Value rank);
  /// The first entry at which the running sum of a distribution reaches the target, or `exceeds`
  /// it.
  End atMass(Value masses, Value target, bool exceeds);

  /// The entries before an end, or all if it is never reached. Where `includes` holds, so is the
  /// end.
  Value before(const End &end, Value includes = {});
  /// The first `count` entries.
  Value first(int64_t count);
  Value first(Value counts);

private:
  End cross(Value target, Value masses, bool exceeds);
  Value lastOfLargest();
  /// As an i32 from -1 to the number of columns.
  Value clamped(Value integers);

  Rewriter &r_;
  Value keys_;
  bool smallest_;
};

} // namespace samp::compiler
