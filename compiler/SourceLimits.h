#pragma once

#include "samp/status.h"

#include <string_view>

namespace samp::compiler {

/// Refuses text on which MLIR's recursive parser or printer could overflow the stack or take very
/// long, since neither can be stopped once it runs.
Status checkSourceLimits(std::string_view text, const std::string &sourceName);

} // namespace samp::compiler
