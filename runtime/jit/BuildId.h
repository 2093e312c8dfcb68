// Tells this build of the library from every other.
#pragma once

#include <string>

namespace samp::jit {

/// The linker's hash of the library, as raw bytes. Empty if it was linked without one.
const std::string &buildId();

} // namespace samp::jit
