// What benchmarks need of the runtime. Not installed.
#pragma once

#include "compiler/Compiler.h"
#include "samp/program.h"

#include <functional>

namespace samp::bench {

/// `compiler::Module::readFloor()` as a program.
SAMP_API Result<Program> readFloor();

/// A program whose kernels have exactly these complete schedules, one each.
SAMP_API Result<Program> withSchedules(std::shared_ptr<const compiler::Module> module, bool fused,
                                       std::vector<std::string> schedules);

struct DeviceInfo {
  std::string name;
  compiler::Target target;
  /// Both zero for the emulator.
  size_t l2Bytes = 0;
  size_t freeBytes = 0;
};

/// Says why, if the device cannot be used.
SAMP_API Result<DeviceInfo> describe(Device device);

/// The bytes of global memory that the calling thread's launches on the emulator have read so far.
SAMP_API uint64_t emulatedBytesRead();

/// Copies within one device, in stream order.
SAMP_API Status copyOnDevice(Device device, void *destination, const void *source, size_t bytes,
                             Stream stream = nullptr);

/// The microseconds that each of `replays` runs of `work` takes. On a GPU, `work` is called once,
/// to capture what it launches on the given stream as a graph; that is replayed once untimed, then
/// between events. The emulator calls it once untimed, then by the host's clock.
SAMP_API Result<std::vector<double>> timeReplays(Device device, int replays,
                                                 const std::function<Status(Stream)> &work);

} // namespace samp::bench
