// The bytes that a strided tensor covers.
#pragma once

#include <cstdint>

namespace samp {

/// Rows of `width` bytes, `stride` apart, from `begin` to `end`. It has no default values so that
/// an array of them costs nothing to create.
struct Footprint {
  uint64_t begin;
  uint64_t end;
  uint64_t width;
  uint64_t stride;
};

bool rowsInterfere(const Footprint &a, const Footprint &b);

/// Exact: tensors whose rows interleave, such as two column slices of a matrix, share no byte.
inline bool shareBytes(const Footprint &a, const Footprint &b) {
  return a.begin < b.end && b.begin < a.end && a.begin != a.end && b.begin != b.end &&
         rowsInterfere(a, b);
}

} // namespace samp
