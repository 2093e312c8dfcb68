#include "runtime/emulator/Grid.h"

#include "runtime/emulator/Cluster.h"

#include <new>

namespace samp::emulator {
namespace {

constexpr int kMaxCluster = 16;
constexpr int kMaxSharedBytes = 227 << 10;
constexpr int64_t kMaxBlocks = INT32_MAX;

/// Refuses what the most capable GPU would refuse.
Status checkShape(const Grid &grid) {
  const auto refuse = [&](const char *what, int64_t got, const std::string &expected) {
    return Status(ErrorCode::DeviceError, "cannot launch " + grid.entry.symbol + " with " +
                                              std::to_string(got) + " " + what + ": expected " +
                                              expected);
  };
  const compiler::Entry &entry = grid.entry;
  if (entry.threads < 1 || entry.threads > Stacks::kCount)
    return refuse("threads per block", entry.threads, "1 to " + std::to_string(Stacks::kCount));
  if (entry.cluster < 1 || entry.cluster > kMaxCluster)
    return refuse("blocks per cluster", entry.cluster, "1 to " + std::to_string(kMaxCluster));
  if (entry.sharedBytes < 0 || entry.sharedBytes > kMaxSharedBytes)
    return refuse("bytes of shared memory", entry.sharedBytes,
                  "0 to " + std::to_string(kMaxSharedBytes));
  if (grid.blocks < 0 || grid.blocks > kMaxBlocks || grid.blocks % entry.cluster != 0)
    return refuse("blocks", grid.blocks,
                  "a multiple of " + std::to_string(entry.cluster) + " below 2^31");
  return {};
}

Status runClusters(const Grid &grid) {
  std::vector<Stacks> stacks;
  for (int block = 0; block < grid.entry.cluster; ++block) {
    Result<Stacks> acquired = Stacks::acquire();
    if (!acquired.ok())
      return acquired.status();
    stacks.push_back(*std::move(acquired));
  }

  Cluster cluster(grid, stacks);
  // A GPU promises no order of blocks either. A prime step above the count visits each once.
  constexpr uint64_t kStep = 2654435761;
  const uint64_t count = grid.blocks / grid.entry.cluster;
  for (uint64_t i = 0; i < count; ++i) {
    const uint64_t index = ((grid.seed % count) + (i * kStep)) % count;
    if (Status status = cluster.run(static_cast<int32_t>(index)); !status.ok())
      return status;
  }
  return {};
}

} // namespace

Status run(const Grid &grid) {
  if (Status status = checkShape(grid); !status.ok())
    return status;
  try {
    return runClusters(grid);
  } catch (const std::bad_alloc &) {
    return {ErrorCode::Internal, "the emulator ran out of memory"};
  }
}

} // namespace samp::emulator
