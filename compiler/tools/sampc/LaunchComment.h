// What a host needs to launch an entry, in words.
#pragma once

#include "compiler/Plan.h"

#include <string>
#include <string_view>

namespace samp::cli {

/// The calls that an entry serves.
struct Serves {
  int64_t minRows = 1;
  int64_t maxRows = INT64_MAX;
  bool aligned = true;
};

/// Lines that each start with `marker`, such as "//".
std::string launchComment(std::string_view marker, const compiler::Plan &plan, int kernel,
                          const compiler::Entry &entry, std::string_view schedule, Serves serves);

} // namespace samp::cli
