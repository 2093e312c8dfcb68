// Sorts and merges lists that live in registers. Lists descend, and their length is a power of two.
#pragma once

#include "compiler/emit/Emitter.h"

namespace samp::compiler {

Vals sortDescending(Vals list);

/// The larger half of two sorted lists of one length, sorted.
Vals mergeLargest(const Vals &left, const Vals &right);

/// The `count` largest of any number of entries, sorted, with zeros for those that are missing.
Vals largestOf(Vals entries, size_t count);

/// Gives each of a run of `lanes` neighbouring lanes the largest of all their sorted lists: `count`
/// at most.
Vals mergeLanes(Vals list, size_t count, int lanes);

} // namespace samp::compiler
