// What a host needs to launch a compiled program. Plain data, so that a launcher needs no LLVM.
#pragma once

#include "samp/dtype.h"

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace samp::compiler {

/// The width of one load, and the alignment that aligned kernels assume.
inline constexpr int kPackBytes = 16;

/// Up to here, lanes that share a row beat a block, whose barriers would outweigh the reading.
inline constexpr int64_t kMaxShortColumns = 1024;

/// The most that a dynamic width may be, unless its argument says otherwise.
inline constexpr int64_t kMaxDynamicWidth = int64_t{1} << 20;

/// Of 8 bytes each: what a driver of any supported version takes for one kernel.
inline constexpr size_t kMaxParameters = 4096 / 8;

enum class Role { Input, Output, Scratch };

/// A tensor that kernels read or write: `[rows]` or `[rows, cols]`.
struct Buffer {
  std::string name;
  Role role = Role::Input;
  DType dtype = DType::F32;
  int rank = 1;
  /// Which of `Plan::extents` is its row count.
  int extent = 0;
  /// 1 for rank 1, and `kDynamicCols` if each call decides.
  int64_t cols = 1;
  /// A rank-1 input that is read as a row of columns, so its stride must be 1.
  bool contiguous = false;
  /// Set for an output that kernels may leave partly untouched: whoever allocates it fills it.
  std::optional<int> fill;
  /// With `kDynamicCols`: which of `Plan::extents` is its width, and the most that it may be.
  int widthExtent = 0;
  int64_t maxCols = kMaxDynamicWidth;
  /// The input whose very memory an output may be. Bundles do not keep it.
  std::optional<int> overwrites;

  [[nodiscard]] bool hasDynamicWidth() const { return cols == kDynamicCols; }
};

/// One launch. Its parameters are 8 bytes each: for each of `buffers` a pointer and the row
/// stride in elements, and then every extent of the plan. For an input of one column, a null
/// pointer means that every row has one value, whose bits are the low ones of the stride.
struct Kernel {
  std::string name;
  /// The launch covers `extents[extent] * rowsPerUnit` rows, and is skipped if that is zero.
  int extent = 0;
  int64_t rowsPerUnit = 1;
  /// Indices into `Plan::buffers`. One may appear twice.
  std::vector<int> buffers;
  /// Code compiled as aligned needs every row of these to start on a multiple of kPackBytes.
  std::vector<int> wideBuffers;
};

struct Plan {
  std::string name;
  /// The distinct row counts, and then the dynamic widths. One without a value is read from the
  /// tensors of each call.
  std::vector<std::optional<int64_t>> extents;
  /// The function's arguments in order, then its results in order, then scratch.
  std::vector<Buffer> buffers;
  /// In launch order, all on one stream.
  std::vector<Kernel> kernels;

  /// Whether an extent counts columns.
  [[nodiscard]] bool isWidth(int extent) const {
    return std::ranges::any_of(buffers, [&](const Buffer &buffer) {
      return buffer.hasDynamicWidth() && buffer.widthExtent == extent;
    });
  }
};

/// How to launch one compiled variant of a kernel. Grid and block are one-dimensional.
struct Entry {
  std::string symbol;
  int threads = 0;
  /// Blocks per cluster. Above 8 the function must be allowed a non-portable cluster size.
  int cluster = 1;
  int rowsPerBlock = 1;
  /// Dynamic shared memory. Above 48 KiB the function's limit must be raised.
  int sharedBytes = 0;
  /// The kernel waits for its predecessor by itself (`griddepcontrol.wait`), so it may be
  /// launched with programmatic stream serialization.
  bool overlapsLaunch = false;

  [[nodiscard]] int64_t blocks(int64_t rows) const {
    return (rows + rowsPerBlock - 1) / rowsPerBlock * cluster;
  }
};

} // namespace samp::compiler
