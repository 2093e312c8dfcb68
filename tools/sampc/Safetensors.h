// The safetensors format, which unlike .npy has bf16.
#pragma once

#include "tools/sampc/Array.h"

#include <string_view>

namespace samp::cli {

/// The tensor called `name`. Unless that `isChosen` by the user, a file's only tensor does too.
Result<Array> parseSafetensors(std::string_view file, std::string_view name, bool isChosen);

} // namespace samp::cli
