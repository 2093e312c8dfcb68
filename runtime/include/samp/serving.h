// Keeps compilation out of a serving loop. See also `Launch::warmUp`, and docs/serving.md.
#pragma once

#include "samp/status.h"

#include <cstdint>

namespace samp {

/// In strict mode a call whose kernel is not loaded fails with `ErrorCode::NotCompiled`, and
/// neither compiles nor loads one. Warm-up calls still do. It holds for the whole process.
SAMP_API void setStrict(bool strict);
SAMP_API bool isStrict();

/// Totals for the process. Each kernel that a call or a warm-up needs adds to one of the counts.
struct Statistics {
  /// It was loaded already.
  uint64_t memoryHits = 0;
  /// It was loaded from the disk cache.
  uint64_t diskHits = 0;
  /// It was compiled.
  uint64_t misses = 0;
  /// Strict mode refused to fetch it.
  uint64_t refusals = 0;
  /// Parsing programs, and compiling and loading the misses, the driver's part included.
  double compileSeconds = 0;
  /// Reading and loading the disk hits.
  double diskSeconds = 0;
};

SAMP_API Statistics statistics();

} // namespace samp
