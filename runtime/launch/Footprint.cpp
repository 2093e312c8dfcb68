#include "runtime/launch/Footprint.h"

#include <numeric>

namespace samp {
namespace {

Footprint withoutTouchingRows(Footprint footprint) {
  if (footprint.stride <= footprint.width || footprint.end - footprint.begin == footprint.width)
    footprint.stride = footprint.width = footprint.end - footprint.begin;
  return footprint;
}

} // namespace

bool rowsInterfere(const Footprint &a, const Footprint &b) {
  // Walking the one with the longer stride takes the fewest steps.
  Footprint walked = withoutTouchingRows(a);
  Footprint other = withoutTouchingRows(b);
  if (walked.stride < other.stride)
    std::swap(walked, other);

  const uint64_t rows = (walked.end - walked.begin - walked.width) / walked.stride + 1;
  const uint64_t firstEnd = walked.begin + walked.width;
  const uint64_t first = firstEnd > other.begin ? 0 : (other.begin - firstEnd) / walked.stride + 1;
  // After this many rows the positions among the other's rows repeat: one, for equal strides.
  const uint64_t period = other.stride / std::gcd(walked.stride, other.stride);
  for (uint64_t row = first; row < rows && row - first < period; ++row) {
    const uint64_t start = walked.begin + row * walked.stride;
    if (start >= other.end)
      return false;
    if (start < other.begin)
      return true;
    const uint64_t offset = (start - other.begin) % other.stride;
    if (offset < other.width || offset + walked.width > other.stride)
      return true;
  }
  return false;
}

} // namespace samp
