#include "runtime/emulator/GlobalMemory.h"

#include <algorithm>
#include <cstdlib>

namespace samp::emulator {

GlobalMemory::GlobalMemory(std::span<const Region> regions) {
  for (const Region &region : regions) {
    if (region.rows <= 0 || region.rowBytes <= 0)
      continue;
    const int64_t lastRow = (region.rows - 1) * region.strideBytes;
    ranges_.push_back({
        .name = region.name,
        .begin = reinterpret_cast<uintptr_t>(region.base) + std::min<int64_t>(lastRow, 0),
        .bytes = static_cast<uint64_t>(std::abs(lastRow) + region.rowBytes),
        .rowBytes = static_cast<uint64_t>(region.rowBytes),
        .strideBytes = static_cast<uint64_t>(std::abs(region.strideBytes)),
        .writable = region.writable,
    });
  }
}

bool GlobalMemory::Range::holds(uintptr_t address, uint64_t size) const {
  const uint64_t offset = address - begin;
  if (offset >= bytes || size > bytes - offset)
    return false;
  return strideBytes <= rowBytes || (offset % strideBytes) + size <= rowBytes;
}

uint64_t GlobalMemory::Range::distanceTo(uintptr_t address) const {
  if (address < begin)
    return begin - address;
  return address - begin < bytes ? 0 : address - begin - bytes + 1;
}

bool GlobalMemory::allows(uintptr_t address, uint64_t bytes, bool writes) const {
  return std::ranges::any_of(ranges_, [&](const Range &range) {
    return (range.writable || !writes) && range.holds(address, bytes);
  });
}

std::string GlobalMemory::explain(uintptr_t address, uint64_t bytes) const {
  if (ranges_.empty())
    return "is out of bounds: the launch has no memory";
  for (const Range &range : ranges_)
    if (range.holds(address, bytes))
      return "is to the input '" + std::string(range.name) + "'";

  const Range &nearest = *std::ranges::min_element(
      ranges_, {}, [&](const Range &range) { return range.distanceTo(address); });
  const auto offset = static_cast<int64_t>(address - nearest.begin);
  return "is out of bounds: at byte " + std::to_string(offset) + " of '" +
         std::string(nearest.name) + "', which spans " + std::to_string(nearest.bytes) +
         " bytes in rows of " + std::to_string(nearest.rowBytes) + " with a stride of " +
         std::to_string(nearest.strideBytes);
}

} // namespace samp::emulator
