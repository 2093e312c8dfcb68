// Draws a kept token without knowing where the kept prefix ends. If that is not among the listed
// entries, a draw from a longer prefix is checked by one more sweep, and repeated among the entries
// above it if it was not kept.
#pragma once

#include "compiler/samp/sampler/KeptPrefix.h"

namespace samp::compiler {

/// An i32, for a row that is not greedy.
Val drawToken(const KeptPrefix &kept, Val seed, Val position, Stream stream);

} // namespace samp::compiler
