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
/// An unsorted selection sifts a range whose packs have up to this many columns.
inline constexpr int kMaxSiftedColumns = 16384;
/// The entries in the list of a `row.prefix`. It has room for any count up to a third of that.
inline constexpr int kLeastPrefixList = 256, kMostPrefixList = 3072, kListPerCount = 3;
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
  /// 1 to overlap the launch with the end of the previous kernel; 2 also to let the next kernel's
  /// blocks take their places while this one runs.
  int overlap = 2;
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

/// How the bar for a large k is estimated from every `spacing`-th pack of a row.
struct Estimate {
  int spacing;
  /// The bar is to be reached by this many entries of the sample, and by `enough` at most.
  int rank;
  int enough;
  /// The entries of the row that reach it are seldom more than `usual`. The list has slots for
  /// `capacity`.
  int usual;
  int capacity;

  Estimate(int64_t k, int64_t columns);
};

/// A list's slots are a multiple of this many, which a thread can read at once.
inline constexpr int kCandidateRun = 4;
/// The most candidates for a large k that a thread holds in registers while they are sorted.
inline constexpr int kMaxHeldCandidates = 14;

/// The bytes of the one scratch array that all of a kernel's selections share.
inline constexpr int kScratchBytes = 8192;

} // namespace samp::compiler
