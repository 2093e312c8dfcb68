// Which global memory a launch may touch.
#pragma once

#include "runtime/emulator/Emulator.h"

#include <string>
#include <vector>

namespace samp::emulator {

class GlobalMemory {
public:
  explicit GlobalMemory(std::span<const Region> regions);

  [[nodiscard]] bool allows(uintptr_t address, uint64_t bytes, bool writes) const;

  /// Says where a refused access fell, relative to the nearest region.
  [[nodiscard]] std::string explain(uintptr_t address, uint64_t bytes) const;

private:
  struct Range {
    std::string_view name;
    uintptr_t begin;
    uint64_t bytes;
    uint64_t rowBytes;
    uint64_t strideBytes;
    bool writable;

    [[nodiscard]] bool holds(uintptr_t address, uint64_t size) const;
    [[nodiscard]] uint64_t distanceTo(uintptr_t address) const;
  };
  std::vector<Range> ranges_;
};

} // namespace samp::emulator
