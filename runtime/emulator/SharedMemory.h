// A block's shared memory, with enough of its history to find races.
#pragma once

#include "compiler/EmulatorAbi.h"

#include <array>
#include <cstddef>
#include <optional>
#include <vector>

namespace samp::emulator {

inline constexpr int kWarpSize = 32;

/// A thread, and how far it has got. Only barriers order memory; shuffles and votes do not.
struct Moment {
  /// The rank of its block in the cluster.
  int16_t block = 0;
  int16_t thread = 0;
  uint32_t warpBarriers = 0;
  uint32_t blockBarriers = 0;
  uint32_t clusterArrivals = 0;
};

struct SharedAccess {
  Moment moment;
  compiler::abi::Access kind = compiler::abi::Access::Read;
};

class SharedMemory {
public:
  explicit SharedMemory(size_t bytes);

  /// Fills the memory with `poison` and forgets its history.
  void reset(std::byte poison);

  [[nodiscard]] std::byte *data() { return reinterpret_cast<std::byte *>(lines_.data()); }

  /// Where `size` bytes at `address` start in this memory, if they all lie in it.
  [[nodiscard]] std::optional<size_t> offsetOf(const void *address, size_t size) const;

  /// Records an access by a thread that has passed `clusterWaits` cluster barriers. Returns an
  /// earlier access that conflicts with it and that no barrier separates from it.
  std::optional<SharedAccess> record(size_t offset, size_t size, const SharedAccess &access,
                                     uint32_t clusterWaits);

private:
  static constexpr size_t kWordBytes = 4;

  struct alignas(16) Line {
    std::array<std::byte, 16> bytes;
  };
  struct Record {
    SharedAccess access;
    /// One bit for each byte of the word; none in an unused record.
    unsigned bytes = 0;
  };
  /// Keeping only two of a word's readers can miss a race, but never invents one.
  struct History {
    Record write;
    Record latest;
    Record earlier;
  };

  size_t bytes_;
  std::vector<Line> lines_;
  std::vector<History> words_;
};

} // namespace samp::emulator
