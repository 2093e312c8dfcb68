// `sampc bench`: times a program by CUDA-graph replay over rotating inputs, beside the read floor.
#include "runtime/jit/Schedules.h"
#include "tools/sampc/BenchTiming.h"
#include "tools/sampc/Commands.h"
#include "tools/sampc/Devices.h"
#include "tools/sampc/Files.h"
#include "tools/sampc/Support.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/FormatVariadic.h"

#include <chrono>

namespace samp::cli {
namespace {

using Clock = std::chrono::steady_clock;

struct Measurement {
  std::string schedule;
  double microseconds = 0;
  /// From the program's text to the end of its first launch.
  double firstLaunchMilliseconds = 0;
};

double millisecondsSince(Clock::time_point start) {
  return std::chrono::duration<double, std::milli>(Clock::now() - start).count();
}

/// The complete schedule of each launch.
Result<std::string> resolveSchedule(const Subject &subject, Device device,
                                    std::string_view overrides) {
  SAMP_ASSIGN(const jit::Schedules all, jit::schedulesOn(device, *subject.module, overrides));
  std::vector<std::string> schedules;
  for (const auto &[kernel, variants] : llvm::zip(subject.plan().kernels, all))
    schedules.push_back(variantFor(variants, *subject.launchedRows(kernel)).schedule);
  return joined(schedules, ";", std::identity());
}

Status timeProgram(const Subject &subject, std::string_view overrides, const BenchInputs &inputs,
                   Device device, Measurement &measurement) {
  const Clock::time_point beforeCompile = Clock::now();
  SAMP_ASSIGN(const Program program, Program::compile(subject.text, subject.compileOptions));
  measurement.firstLaunchMilliseconds = millisecondsSince(beforeCompile);

  SAMP_ASSIGN(const Outputs outputs,
              allocateOutputs(program, inputs.copies.front().inputs, subject.outputRows(), device));
  const TimedCall call = [&](const BenchInputs::Copy &copy, Stream stream) {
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
  const TimedCall call = [&](const BenchInputs::Copy &copy, Stream stream) {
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
  SAMP_ASSIGN(const Workload workload, workloadOf(options));
  const auto &[subject, device, info] = workload;
  const auto overrides =
      options.schedules.empty() ? std::vector<std::string>(1) : options.schedules;
  std::vector<Measurement> measurements(overrides.size());
  for (auto [given, measurement] : llvm::zip(overrides, measurements)) {
    SAMP_ASSIGN(measurement.schedule, resolveSchedule(subject, device, given));
  }
  SAMP_ASSIGN(const BenchInputs inputs, makeBenchInputs(subject, options, device));
  for (auto [given, measurement] : llvm::zip(overrides, measurements))
    SAMP_TRY(timeProgram(subject, given, inputs, device, measurement));
  // Last, so that the first program pays for starting the compiler, as it does in a user's process.
  SAMP_ASSIGN(const double floor, timeFloor(inputs, device));
  return writeStandardOutput(report(measurements, floor, inputs.bytes, info.name, options.tsv));
}

} // namespace samp::cli
