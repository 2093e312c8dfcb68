// The limits of SampBase.td, and the most inputs, outputs and attributes that an op has.
#pragma once

#include <cstddef>
#include <cstdint>

namespace samp::ops {

#include "dialect/Samp/OpLimits.h.inc"

} // namespace samp::ops
