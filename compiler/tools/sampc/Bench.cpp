// `sampc bench`: times a program by CUDA-graph replay over rotating inputs, beside the read floor.
#include "compiler/tools/sampc/BenchInputs.h"
#include "compiler/tools/sampc/Commands.h"
#include "compiler/tools/sampc/Devices.h"
#include "compiler/tools/sampc/Files.h"
#include "compiler/tools/sampc/Support.h"
#include "runtime/bench/Timing.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/FormatVariadic.h"

#include <chrono>

namespace samp::cli {
namespace {

using Clock = std::chrono::steady_clock;

constexpr int kReplays = 5;

struct Measurement {
  std::string schedule;
  double microseconds = 0;
  /// From the program's text to the end of its first launch.
  double firstLaunchMilliseconds = 0;
};

double millisecondsSince(Clock::time_point start) {
  return std::chrono::duration<double, std::milli>(Clock::now() - start).count();
}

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

/// The complete schedule of each launch.
Result<std::string> resolveSchedule(const Subject &subject, const compiler::Target &target,
                                    std::string_view overrides) {
  std::vector<std::string> schedules;
  for (const auto &[index, kernel] : llvm::enumerate(subject.plan().kernels)) {
    SAMP_ASSIGN(const auto variants,
                subject.module->variants(static_cast<int>(index), target, overrides));
    schedules.push_back(variantFor(variants, *subject.launchedRows(kernel)).schedule);
  }
  return joined(schedules, ";", std::identity());
}

using Call = std::function<Status(const BenchInputs::Copy &, Stream)>;

Result<double> medianMicroseconds(const BenchInputs &inputs, Device device, const Call &call) {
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

Status timeProgram(const Subject &subject, std::string_view overrides, const BenchInputs &inputs,
                   Device device, Measurement &measurement) {
  const Clock::time_point beforeCompile = Clock::now();
  SAMP_ASSIGN(const Program program, Program::compile(subject.text, subject.compileOptions));
  measurement.firstLaunchMilliseconds = millisecondsSince(beforeCompile);

  SAMP_ASSIGN(const Outputs outputs,
              allocateOutputs(program, inputs.copies.front().inputs, subject.outputRows(), device));
  const Call call = [&](const BenchInputs::Copy &copy, Stream stream) {
    Launch launch(stream);
    launch.schedule = overrides;
    return program.run(copy.inputs, outputs.views, launch, outputs.scratch);
  };
  const Clock::time_point beforeLaunch = Clock::now();
  SAMP_TRY(call(inputs.copies.front(), nullptr));
  SAMP_TRY(synchronize(device));
  measurement.firstLaunchMilliseconds += millisecondsSince(beforeLaunch);

  SAMP_ASSIGN(measurement.microseconds, medianMicroseconds(inputs, device, call));
  return {};
}

Result<double> timeFloor(const BenchInputs &inputs, Device device) {
  SAMP_ASSIGN(const Program floor, bench::readFloor());
  SAMP_ASSIGN(const Tensor sink, Tensor::vector(DType::I32, device, 1));
  const Call call = [&](const BenchInputs::Copy &copy, Stream stream) {
    return floor.run({&copy.packs, 1}, {&sink.view(), 1}, stream);
  };
  SAMP_TRY(call(inputs.copies.front(), nullptr));
  SAMP_TRY(synchronize(device));
  return medianMicroseconds(inputs, device, call);
}

std::string report(const std::vector<Measurement> &measurements, double floor, int64_t bytes,
                   const std::string &device, bool tsv) {
  std::string text =
      tsv ? "time_us\tgb_per_s\tfloor_us\tfloor_ratio\tfirst_launch_ms\tschedule\tdevice\n"
          : concat(device, ", ", bytes, " bytes read per call\n",
                   "   time us     GB/s   floor us  ratio to floor  first launch ms  schedule\n");
  for (const auto &[schedule, time, firstLaunch] : measurements) {
    const double gigabytesPerSecond = static_cast<double>(bytes) / time / 1e3;
    text += llvm::formatv(tsv ? "{0:f3}\t{1:f3}\t{2:f3}\t{3:f3}\t{4:f1}\t{5}"
                              : "{0,10:f2} {1,8:f1} {2,10:f2} {3,15:f2} {4,16:f0}  {5}",
                          time, gigabytesPerSecond, floor, time / floor, firstLaunch, schedule);
    text += tsv ? concat("\t", device, "\n") : "\n";
  }
  return text;
}

} // namespace

Status benchCommand(const Options &options) {
  SAMP_TRY(distributionNamed(options.data));
  SAMP_ASSIGN(const Subject subject, subjectToTime(options));
  for (const std::optional<int64_t> &rows : subject.extents) {
    if (!rows)
      return invalid("bench needs --rows");
    if (*rows == 0)
      return invalid("there is nothing to time with 0 rows");
  }
  SAMP_ASSIGN(const Device device, chooseDevice(options.device));
  SAMP_ASSIGN(const bench::DeviceInfo info, bench::describe(device));
  if (device.kind == Device::Kind::Emulator)
    std::fputs("sampc: the emulator's times say nothing about a GPU's\n", stderr);

  const auto overrides =
      options.schedules.empty() ? std::vector<std::string>(1) : options.schedules;
  std::vector<Measurement> measurements(overrides.size());
  for (auto [given, measurement] : llvm::zip(overrides, measurements)) {
    SAMP_ASSIGN(measurement.schedule, resolveSchedule(subject, info.target, given));
  }
  SAMP_ASSIGN(const BenchInputs inputs, makeBenchInputs(subject, options, device));
  for (auto [given, measurement] : llvm::zip(overrides, measurements))
    SAMP_TRY(timeProgram(subject, given, inputs, device, measurement));
  // Last, so that the first program pays for starting the compiler, as it does in a user's process.
  SAMP_ASSIGN(const double floor, timeFloor(inputs, device));
  return writeStandardOutput(report(measurements, floor, inputs.bytes, info.name, options.tsv));
}

} // namespace samp::cli
