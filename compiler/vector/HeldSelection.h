// Selection from a row that the lanes of one warp hold in their registers, all at once.
#pragma once

#include "compiler/vector/Accumulator.h"

namespace samp::compiler {

/// Null where the sorting network is the better way, or the only one.
std::unique_ptr<Accumulator> selectFromHeld(const SweepContext &sweep, row::TopKOp op);

/// The most shared memory that it takes for one row, beside the results.
int sharedByHeldSelection(row::TopKOp op);

} // namespace samp::compiler
