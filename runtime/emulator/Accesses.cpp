// Checks each access to memory before the kernel makes it.
#include "runtime/emulator/Cluster.h"

#include <algorithm>

namespace samp::emulator {
namespace {

using compiler::abi::Access;
using compiler::abi::Space;

thread_local uint64_t globalBytesRead = 0;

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

void Cluster::checkAccess(void *address, int32_t bytes, int32_t alignment, Space space,
                          Access kind) {
  if (bytes == 0)
    return;
  const auto number = reinterpret_cast<uintptr_t>(address);
  if (alignment > 1 && number % static_cast<uint32_t>(alignment) != 0)
    fault("misaligned ", bytes, "-byte ", nameOf(kind), ": its address is ", number % alignment,
          " past a multiple of ", alignment);
  if (space != Space::Global)
    recordShared(*running_->block, sharedOffset(address, bytes, kind), bytes, kind);
  else if (!global_.allows(number, bytes, kind != Access::Read))
    fault(bytes, "-byte ", nameOf(kind), " ", Refusal{&global_, number, bytes});
  else if (kind == Access::Read)
    globalBytesRead += bytes;
}

uint64_t bytesRead() { return globalBytesRead; }

size_t Cluster::sharedOffset(const void *address, int32_t bytes, Access kind) {
  SharedMemory &shared = running_->block->shared;
  const std::optional<size_t> offset = shared.offsetOf(address, bytes);
  if (!offset)
    fault(bytes, "-byte ", nameOf(kind), " is out of bounds: at byte ",
          static_cast<const std::byte *>(address) - shared.data(), " of ", grid_.entry.sharedBytes,
          " bytes of shared memory");
  return *offset;
}

Moment Cluster::now() const {
  const Thread &thread = *running_;
  return {static_cast<int16_t>(thread.block->rank), static_cast<int16_t>(thread.index),
          thread.warp->barriers, thread.block->barriers, thread.clusterArrivals};
}

void Cluster::recordShared(Block &owner, size_t offset, int32_t bytes, Access kind) {
  const Moment moment = now();
  if (kind == Access::Read && owner.shared.isRepeatedRead(offset, bytes, moment))
    return;
  if (const auto other = owner.shared.record(offset, bytes, {moment, kind}, running_->clusterWaits))
    fault("race at byte ", offset, " of the shared memory of block ", firstBlock_ + owner.rank,
          ": no barrier separates this ", nameOf(kind), " from the ", nameOf(other->kind),
          " by block ", firstBlock_ + other->moment.block, ", thread ", other->moment.thread);
}

} // namespace samp::emulator
