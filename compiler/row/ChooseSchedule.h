// The one place that picks schedules, from a kernel's shape and a device's properties.
#pragma once

#include "compiler/kernel/KernelTraits.h"

namespace samp::compiler {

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
