// Runs a host function as every thread of a grid.
#pragma once

#include "runtime/emulator/Emulator.h"

namespace samp::emulator {

/// One thread of a kernel. It reaches the rest of the GPU through Hooks.h.
using ThreadFunction = void (*)(const uint64_t *parameters);

struct Grid {
  ThreadFunction function = nullptr;
  compiler::Entry entry;
  int64_t blocks = 0;
  std::span<const uint64_t> parameters;
  std::span<const Region> regions;
  /// Decides the order of clusters, warps and lanes, and the poison in shared memory.
  uint64_t seed = 0;
};

/// Runs one cluster after another on the calling thread, up to the first fault.
Status run(const Grid &grid);

} // namespace samp::emulator
