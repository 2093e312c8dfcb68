// What a host needs to launch an entry, in words.
#pragma once

#include "compiler/Plan.h"
#include "samp/ops.h"

#include <string>
#include <string_view>

namespace samp::cli {

/// The calls that an entry serves.
struct Serves {
  /// Ascending. INT64_MAX stands for no upper limit.
  std::vector<RowRange> rows;
  bool aligned = true;

  void add(RowRange range) {
    if (!rows.empty() && rows.back().last == range.first - 1)
      rows.back().last = range.last;
    else
      rows.push_back(range);
  }
};

/// Lines that each start with `marker`, such as "//".
std::string launchComment(std::string_view marker, const compiler::Plan &plan, int kernel,
                          const compiler::Entry &entry, std::string_view schedule,
                          const Serves &serves);

} // namespace samp::cli
