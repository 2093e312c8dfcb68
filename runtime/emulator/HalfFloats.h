// Conversions of 16-bit floats, which generated code calls and older libgcc lacks.
#pragma once

#include <cstdint>

namespace samp::emulator {

/// Both round to nearest, ties to even. A NaN keeps its sign and the top of its payload.
uint16_t roundToF16(double value);
uint16_t roundToBF16(double value);

float widenF16(uint16_t bits);

} // namespace samp::emulator
