// How a kernel maps onto the GPU. A schedule changes its speed and never its results.
#pragma once

#include "compiler/Compiler.h"
#include "dialect/Row/RowOps.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace samp::compiler {

/// Above it, the threads' maxima that bound the k-th value would be too few. It is also the length
/// of the sampler's shortlist, so a seed's tokens depend on it.
inline constexpr int kMaxThresholdK = 64;
/// A list's slots are a multiple of this many, which a thread can read at once.
inline constexpr int kCandidateRun = 4;
/// The bytes of the one scratch array that all of a kernel's selections share.
inline constexpr int kScratchBytes = 8192;
/// What a block may use on every supported architecture.
inline constexpr int kMaxSharedBytes = 99 * 1024;

/// How a top-k finds its candidates. docs/architecture.md#selection describes each.
enum class Algorithm : uint8_t { InWarp, Threshold, Sample, Radix, Whole };

struct Schedule {
  /// The threads of a block that share a row. Teams up to a warp share a block with other rows.
  int team = 256;
  /// The blocks that share a row.
  int cluster = 1;
  /// The tiles whose loads are in flight together.
  int depth = 1;
  /// The most registers per thread, which decides how many blocks run at once.
  int registers = 64;
  /// 1 to guess no bound for any k, and so to use radix selection.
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
  [[nodiscard]] Algorithm algorithmFor(int64_t k, bool isTiny = false) const;

  /// As in "team=256,cluster=8,...".
  [[nodiscard]] std::string text() const;
  /// Replaces the fields that `text` names.
  Status apply(std::string_view text);

  void attachTo(mlir::Operation *kernel) const;
  /// Fails, with a diagnostic, if the kernel has none.
  static mlir::FailureOr<Schedule> of(mlir::Operation *kernel);

  friend bool operator==(const Schedule &, const Schedule &) = default;
};

struct RowRange {
  int64_t maxRows;
  Schedule schedule;
};

} // namespace samp::compiler
