// Any schedule is right for any rows, so a few rows can try every kernel that a program has loaded.
#pragma once

#include "samp/status.h"

#include <string>

namespace samp::jit {

struct SchedulePin {
  /// Each launch takes this one of its loaded schedules, or the last if it has fewer.
  size_t choice = 0;
  /// Set by calls: the most that any launch had, and those that were taken.
  size_t choices = 0;
  std::string taken;
};

/// For the calls of this thread, until it is called with null.
SAMP_API void pinSchedules(SchedulePin *pin);

} // namespace samp::jit
