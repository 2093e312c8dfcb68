// Sorts and merges lists that live in registers. Lists descend, and their length is a power of two.
#pragma once

#include "compiler/emit/Emitter.h"

namespace samp::compiler {

Vals sortDescending(Vals list);

/// The larger half of two sorted lists of one length, sorted.
Vals mergeLargest(const Vals &left, const Vals &right);

} // namespace samp::compiler
