// What `sampc bench` and `sampc tune` share: the workload, and the timing of calls on it.
#pragma once

#include "runtime/bench/Timing.h"
#include "tools/sampc/BenchInputs.h"

namespace samp::cli {

struct Workload {
  /// Every extent is known, and none is zero.
  Subject subject;
  Device device;
  bench::DeviceInfo info;
};

Result<Workload> workloadOf(const Options &options);

using TimedCall = std::function<Status(const BenchInputs::Copy &, Stream)>;

/// Of one call, by graph replay over the copies.
Result<double> medianMicroseconds(const BenchInputs &inputs, Device device, const TimedCall &call);

} // namespace samp::cli
