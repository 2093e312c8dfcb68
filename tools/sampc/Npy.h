// NumPy's .npy format.
#pragma once

#include "samp/status.h"
#include "tools/sampc/Array.h"

#include <string>
#include <string_view>

namespace samp::cli {

/// Takes either memory order and byte order, and header versions 1 to 3.
Result<Array> parseNpy(std::string_view file);

/// What precedes `array.bytes` in a .npy file. The format has no bf16: convert that first.
std::string npyHeader(const Array &array);

} // namespace samp::cli
