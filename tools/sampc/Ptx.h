// Joins PTX modules, and assembles them.
#pragma once

#include "samp/status.h"

#include <span>
#include <string>

namespace samp::cli {

/// One kernel's output, and the comment that goes before it.
struct Listing {
  std::string comment;
  std::string code;
};

/// One module with every entry, at the highest version that any of them needs.
std::string joinPtx(std::span<const Listing> modules);

/// A cubin, from the `ptxas` on PATH.
Result<std::string> assemblePtx(const std::string &ptx, const std::string &arch);

} // namespace samp::cli
