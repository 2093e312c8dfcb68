#include "tools/sampc/BenchTiming.h"

#include "tools/sampc/Devices.h"
#include "tools/sampc/Support.h"

#include "llvm/ADT/STLExtras.h"

namespace samp::cli {
namespace {

constexpr int kReplays = 5;

Result<Subject> subjectToTime(const Options &options) {
  if (!options.op) {
    SAMP_TRY(checkNoTypesGiven(options));
    return subjectOfFile(options);
  }
  SAMP_ASSIGN(ops::Request request, assumedRequestOf(options));
  // Each request has the longest draft. The first call checks that number.
  SAMP_TRY(subjectOf(request, options));
  for (const auto &[attribute, value] : llvm::zip(options.op->attributes, options.attributes))
    if (attribute.name == "max_draft" && value && options.rows)
      request.rows[static_cast<size_t>(ops::Axis::Tokens)] =
          *options.rows * std::get<int64_t>(*value);
  return subjectOf(request, options);
}

} // namespace

Result<Workload> workloadOf(const Options &options) {
  SAMP_TRY(distributionNamed(options.data));
  SAMP_ASSIGN(const Subject subject, subjectToTime(options));
  for (const auto &[extent, size] : llvm::enumerate(subject.extents)) {
    const bool isWidth = subject.plan().isWidth(static_cast<int>(extent));
    if (!size)
      return invalid(options.command == Tune ? "tune" : "bench",
                     isWidth ? " needs --cols, for the program's dynamic widths" : " needs --rows");
    if (*size == 0 && !isWidth)
      return invalid("there is nothing to time with 0 rows");
  }
  SAMP_ASSIGN(const Device device, chooseDevice(options.device));
  SAMP_ASSIGN(const bench::DeviceInfo info, bench::describe(device));
  if (device.kind == Device::Kind::Emulator)
    std::fputs("sampc: the emulator's times say nothing about a GPU's\n", stderr);
  return Workload{subject, device, info};
}

Result<double> medianMicroseconds(const BenchInputs &inputs, Device device, const TimedCall &call) {
  const int replays = device.kind == Device::Kind::Cuda ? kReplays : 1;
  const auto replay = [&](Stream stream) -> Status {
    for (int64_t i = 0; i < inputs.calls; ++i)
      SAMP_TRY(call(inputs.copies[i % inputs.copies.size()], stream));
    return {};
  };
  SAMP_ASSIGN(std::vector<double> times, bench::timeReplays(device, replays, replay));
  std::ranges::sort(times);
  return times[times.size() / 2] / static_cast<double>(inputs.calls);
}

} // namespace samp::cli
