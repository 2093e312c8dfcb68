// Device memory for the numbers that callers give in place of a tensor.
#pragma once

#include "samp/tensor.h"

namespace samp::jit {

/// An address in the current context of that GPU where `bits` lie for good, since a graph may hold
/// it. A new value is uploaded on a stream of its own; a known one costs a look-up. Null for a
/// new value unless `mayUpload`.
SAMP_API Result<void *> constantOnGpu(int index, uint64_t bits, bool mayUpload);

} // namespace samp::jit
