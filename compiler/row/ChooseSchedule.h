// The one place that picks schedules, from a kernel's shape and a device's properties.
#pragma once

#include "compiler/kernel/Schedule.h"

namespace samp::compiler {

/// What schedules depend on, so that choosing one needs no IR.
struct KernelTraits {
  struct Sweep {
    int64_t columns = 0;
    int packs = 0;
    /// Whether the whole cluster runs it, and not each block by itself.
    bool split = false;
    /// The slots of its float sums; 0 without any.
    int sumSlots = 0;
    /// The most threads whose lanes each hold whole slots.
    int mostThreads = 0;
  };

  std::vector<Sweep> sweeps;
  int64_t largestK = 0;
  /// The longest list of candidates for a large k.
  int candidates = 0;
  /// Whether it writes segments whose length only the device knows.
  bool fills = false;
  /// Whether teams may find that they have no work. Such a kernel is one of two of its op.
  bool exitsEarly = false;
  /// Whether some sweeps are in branches or loops, where lanes of one warp must not disagree.
  bool branches = false;
  /// Whether its wide sweeps do too little for each column to be limited by arithmetic.
  bool lean = true;
  /// Whether a sweep in a branch reads several buffers, beside all that the kernel keeps for later.
  bool crowded = false;

  static KernelTraits of(mlir::func::FuncOp kernel);
};

struct RowRange {
  int64_t maxRows;
  Schedule schedule;
};

/// Schedules for ascending row counts; the last takes any.
Result<std::vector<RowRange>> chooseSchedules(const KernelTraits &kernel, const Target &target,
                                              std::string_view overrides);

/// The schedules that are worth timing for some row count.
std::vector<Schedule> candidateSchedules(const KernelTraits &kernel, const Target &target);

const Schedule &scheduleForRows(const std::vector<RowRange> &ranges, int64_t rows);

/// The schedule for rows that may start anywhere.
Schedule withAlignment(Schedule schedule, bool aligned);

} // namespace samp::compiler
