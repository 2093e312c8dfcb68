// The one place that picks schedules, from a kernel's shape and a device's properties.
#pragma once

#include "compiler/row/Schedule.h"

namespace samp::compiler {

/// What schedules depend on, so that choosing one needs no IR.
struct KernelTraits {
  struct Sweep {
    int64_t columns = 0;
    int packs = 0;
    bool wide = false;
    bool floatSum = false;
  };

  std::vector<Sweep> sweeps;
  int64_t largestK = 0;
  /// Whether it writes segments whose length only the device knows.
  bool fills = false;
  /// Whether one block can do all that is not a wide sweep after the last of those.
  bool splittable = false;
  /// Whether a sweep's body holds little beyond one stream's packs.
  bool lean = true;

  static KernelTraits of(mlir::func::FuncOp kernel);
};

struct RowRange {
  int64_t maxRows;
  Schedule schedule;
};

/// Schedules for ascending row counts; the last takes any.
Result<std::vector<RowRange>> chooseSchedules(const KernelTraits &kernel, const Target &target,
                                              std::string_view overrides);

const Schedule &scheduleForRows(const std::vector<RowRange> &ranges, int64_t rows);

/// The schedule for rows that may start anywhere.
Schedule withAlignment(Schedule schedule, bool aligned);

} // namespace samp::compiler
