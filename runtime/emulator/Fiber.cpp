#include "runtime/emulator/Fiber.h"

#include <sys/mman.h>

#include <array>
#include <atomic>

namespace samp::emulator {
namespace {

/// Room under the lowest stack, so that its overflow is seen before it leaves the mapping.
constexpr size_t kSlackBytes = size_t{16} << 20;
constexpr size_t kMappingBytes = kSlackBytes + (Stacks::kCount * Stacks::kBytesEach);

/// Enough for the largest cluster.
std::array<std::atomic<std::byte *>, 16> idleMappings;

} // namespace

Result<Stacks> Stacks::acquire() {
  for (auto &slot : idleMappings)
    if (std::byte *mapping = slot.exchange(nullptr))
      return Stacks(mapping);

  void *mapping = mmap(nullptr, kMappingBytes, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK, -1, 0);
  if (mapping == MAP_FAILED)
    return Status(ErrorCode::Internal, "the emulator has no address space left for its stacks");
  // A thread touches a few pages of its stack; huge pages would commit all of it.
  madvise(mapping, kMappingBytes, MADV_NOHUGEPAGE);
  return Stacks(static_cast<std::byte *>(mapping));
}

void Stacks::Release::operator()(std::byte *mapping) const {
  for (auto &slot : idleMappings) {
    std::byte *empty = nullptr;
    if (slot.compare_exchange_strong(empty, mapping))
      return;
  }
  munmap(mapping, kMappingBytes);
}

std::byte *Stacks::bottom(int index) const {
  return mapping_.get() + kSlackBytes + (index * kBytesEach);
}

} // namespace samp::emulator
