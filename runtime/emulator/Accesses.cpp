// Checks each access to memory before the kernel makes it.
#include "runtime/emulator/Cluster.h"

#include <algorithm>

namespace samp::emulator {
namespace {

using compiler::abi::Access;
using compiler::abi::Space;

const char *nameOf(Access kind) {
  if (kind == Access::Atomic)
    return "atomic";
  return kind == Access::Read ? "read" : "write";
}

/// Prints why an access to global memory was refused.
struct Refusal {
  const GlobalMemory *memory;
  uintptr_t address;
  int32_t bytes;

  friend std::ostream &operator<<(std::ostream &out, const Refusal &refusal) {
    return out << refusal.memory->explain(refusal.address, refusal.bytes);
  }
};

} // namespace

void *Cluster::mapShared(void *address, int32_t rank) {
  if (rank < 0 || rank >= grid_.entry.cluster)
    fault("maps the shared memory of block ", rank, " in a cluster of ", grid_.entry.cluster);
  const std::optional<size_t> offset = running_->block->shared.offsetOf(address, 0);
  if (!offset)
    fault("maps an address outside its shared memory");
  return blocks_[rank].shared.data() + *offset;
}

void Cluster::checkAccess(void *address, int32_t bytes, int32_t alignment, Space space,
                          Access kind) {
  if (bytes == 0)
    return;
  const auto number = reinterpret_cast<uintptr_t>(address);
  if (alignment > 1 && number % static_cast<uint32_t>(alignment) != 0)
    fault("misaligned ", bytes, "-byte ", nameOf(kind), ": its address is ", number % alignment,
          " past a multiple of ", alignment);
  if (space != Space::Global)
    checkShared(address, bytes, space, kind);
  else if (!global_.allows(number, bytes, kind != Access::Read))
    fault(bytes, "-byte ", nameOf(kind), " ", Refusal{&global_, number, bytes});
}

void Cluster::checkShared(void *address, int32_t bytes, Space space, Access kind) {
  const Thread &thread = *running_;
  Block *owner = thread.block;
  if (space == Space::ClusterShared)
    for (Block &block : blocks_)
      if (block.shared.offsetOf(address, 0))
        owner = &block;
  const std::optional<size_t> offset = owner->shared.offsetOf(address, bytes);
  if (!offset)
    fault(bytes, "-byte ", nameOf(kind), " is out of bounds: at byte ",
          static_cast<std::byte *>(address) - owner->shared.data(), " of ", grid_.entry.sharedBytes,
          " bytes of shared memory");
  if (owner != thread.block)
    noteRemoteAccess(*owner);

  const Moment now{static_cast<int16_t>(thread.block->rank), static_cast<int16_t>(thread.index),
                   thread.warp->barriers, thread.block->barriers, thread.clusterArrivals};
  if (kind == Access::Read && owner->shared.isRepeatedRead(*offset, bytes, now))
    return;
  if (const auto other = owner->shared.record(*offset, bytes, {now, kind}, thread.clusterWaits))
    fault("race at byte ", *offset, " of the shared memory of block ", firstBlock_ + owner->rank,
          ": no barrier separates this ", nameOf(kind), " from the ", nameOf(other->kind),
          " by block ", firstBlock_ + other->moment.block, ", thread ", other->moment.thread);
}

void Cluster::noteRemoteAccess(Block &owner) {
  if (running_->clusterWaits == 0)
    fault("accesses the shared memory of block ", firstBlock_ + owner.rank,
          ", which may not have started: no cluster barrier has completed");
  if (owner.live == 0)
    fault("accesses the shared memory of block ", firstBlock_ + owner.rank, ", which has returned");
  owner.clusterWaitsNeeded = std::max(owner.clusterWaitsNeeded, running_->clusterArrivals + 1);
}

} // namespace samp::emulator
