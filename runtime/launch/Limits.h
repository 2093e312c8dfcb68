// What the launcher demands of a plan. The limits let a launch live on the stack.
#pragma once

#include "compiler/Plan.h"
#include "samp/status.h"

#include <cstddef>

namespace samp {

inline constexpr size_t kMaxBuffers = 256;
inline constexpr size_t kMaxKernels = 256;
inline constexpr size_t kMaxExtents = 32;
using compiler::kMaxParameters;
inline constexpr int64_t kMaxBlocks = (int64_t{1} << 31) - 1;
/// Beyond any memory, and small enough that sums of sizes cannot overflow.
inline constexpr int64_t kMaxBytes = int64_t{1} << 52;

/// Plans and entries also come from files. Whatever passes these is safe to launch from.
Status checkPlan(const compiler::Plan &plan);
Status checkEntry(const compiler::Entry &entry);

/// `a * b` for sizes that are not negative, or nothing if that exceeds `kMaxBytes`.
inline std::optional<int64_t> sizeProduct(int64_t a, int64_t b) {
  int64_t product = 0;
  if (__builtin_mul_overflow(a, b, &product) || product > kMaxBytes)
    return std::nullopt;
  return product;
}

} // namespace samp
