// A libcuda that runs nothing. It keeps the driver's rules and records what it is asked to do.
#pragma once

#include "runtime/cuda/DriverApi.h"

#include <atomic>
#include <string_view>

#pragma GCC visibility push(default)

namespace samp::mock {

/// The indices of its GPUs. The driver is CUDA 12.8, which takes PTX up to 8.7.
enum GpuIndex { kSm90, kSm90WithSmallClusters, kSm80, kSm75, kSm121, kSm86, kSm89, kGpuCount };

/// Makes a green context in the place of the previous one, so they all have one handle. That
/// also serves as its stream. The occupancy queries may claim larger clusters than a launch takes.
cuda::Handle replacePartition(unsigned maxCluster, unsigned claimedCluster = 0);

struct RecordedLaunch {
  std::string_view symbol;
  int device = -1;
  /// What the PTX was written for.
  int arch = 0;
  unsigned blocks = 0;
  unsigned cluster = 1;
  bool overlaps = false;
  cuda::Handle stream = nullptr;
  std::array<uint64_t, 16> parameters{};
};

/// By this thread.
const RecordedLaunch &lastLaunch();

struct State {
  std::atomic<int64_t> launches, ptxCompilations, loadedLibraries, clusterQueries;
  /// Makes the PTX compiler fail, with a log.
  std::atomic<bool> rejectPtx;
  /// Makes the mock of nvJitLink give code that the driver does not load.
  std::atomic<bool> linksUnloadable;
};

State &state();

/// What the PTX compiler puts before its input.
inline constexpr std::string_view kCubinMark = "cubin ";

} // namespace samp::mock

#pragma GCC visibility pop
