// How a kernel maps onto the GPU. A schedule changes its speed and never its results.
#pragma once

#include "compiler/Compiler.h"
#include "dialect/Row/RowOps.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace samp::compiler {

/// The longest sorted list that a thread keeps in registers.
inline constexpr int kMaxNetworkK = 16;
/// Above it, the group leaders that bound the k-th value would be too few.
inline constexpr int kMaxThresholdK = 64;
/// Float sums have this many partial sums, whatever the team, so that their bits never change.
inline constexpr int kSumSlots = 128;
/// The packs that a lane takes from a tile, all in flight at once.
inline constexpr int kTileUnroll = 4;
/// What a block may use on every supported architecture.
inline constexpr int kMaxSharedBytes = 99 * 1024;

struct Schedule {
  /// The threads of a block that share a row. Teams up to a warp share a block with other rows.
  int team = 256;
  /// The blocks that share a row.
  int cluster = 1;
  /// The tiles whose loads are in flight together.
  int depth = 1;
  /// The most registers per thread, which decides how many blocks run at once.
  int registers = 64;
  /// 1 to use radix selection for every k.
  int radix = 0;
  /// The candidates that threshold selection can hold before it falls back to radix selection.
  int capacity = 1024;
  /// 1 to overlap the launch with the end of the previous kernel.
  int overlap = 1;
  /// 1 if every row starts on a 16-byte line. The operands decide it, so it is not in the text.
  int aligned = 1;

  [[nodiscard]] bool fitsInWarp() const { return team <= simt::kWarpSize; }
  [[nodiscard]] int threadsPerBlock() const;
  [[nodiscard]] int rowsPerBlock() const { return threadsPerBlock() / team; }
  [[nodiscard]] row::Algorithm algorithmFor(int64_t k) const;

  /// As in "team=256,cluster=8,...".
  [[nodiscard]] std::string text() const;
  /// Replaces the fields that `text` names.
  Status apply(std::string_view text);

  void attachTo(mlir::Operation *kernel) const;
  /// Fails, with a diagnostic, if the kernel has none.
  static mlir::FailureOr<Schedule> of(mlir::Operation *kernel);

  friend bool operator==(const Schedule &, const Schedule &) = default;
};

/// The candidate slots of radix selection.
int radixCapacity(int64_t k);

/// The most shared memory that one accumulator takes under any schedule; k is 0 unless it selects.
int sharedBytesBound(uint64_t k);

} // namespace samp::compiler
