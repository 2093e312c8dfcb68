// The running sums, or products, of a group of entries in shared memory, as a Fenwick tree.
//
// Level 0 adds up each run of 17 entries in place, level 1 each run of 17 of their last entries,
// and so on. A running sum is then one entry of each level. The group's size alone decides the
// order of additions. Each level's term joins the sum of those below it, so an entry of zero never
// changes a running sum, and a positive one never lowers it.
#pragma once

#include "compiler/kernel/Sweeps.h"

namespace samp::compiler {

struct RunningTree {
  /// It is odd, so the runs of neighbouring threads lie in different banks.
  static constexpr int64_t kRun = 17;

  int64_t size;
  bool isProduct = false;

  [[nodiscard]] Val identity(Emitter &e, mlir::Type type) const {
    return e.constant(type, isProduct ? 1 : 0);
  }

  [[nodiscard]] Val join(Val earlier, Val later) const {
    return isProduct ? earlier * later : earlier + later;
  }

  /// Joins to `later` the first `count` entries of the group that starts at `first`.
  [[nodiscard]] Val onto(Val later, Val buffer, Val first, Val count) const {
    for (int64_t stride = 1; stride <= size; stride *= kRun) {
      const Val blocks = count / stride;
      const Val hasTerm = (stride * kRun > size ? blocks : blocks % kRun).differs(0);
      const Val term = loadOwn(buffer, first + select(hasTerm, blocks * stride - 1, 0));
      later = select(hasTerm, join(term, later), later);
    }
    return later;
  }

  /// The running sum at a column of the buffer.
  [[nodiscard]] Val at(Val buffer, Val column) const {
    Emitter &e = buffer.emitter();
    const Val inGroup = sizeOf(buffer) == size ? column : column % size;
    const Val none = identity(e, buffer.elementType());
    const Val first = column - inGroup;
    return onto(none, buffer, first, inGroup + 1);
  }
};

} // namespace samp::compiler
