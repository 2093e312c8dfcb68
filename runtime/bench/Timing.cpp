#include "runtime/bench/Timing.h"

#include "runtime/cuda/Graph.h"
#include "runtime/emulator/Emulator.h"
#include "runtime/jit/Counters.h"
#include "runtime/jit/OnDevice.h"
#include "runtime/jit/ProgramImpl.h"

#include <cstring>

namespace samp::bench {
namespace {

using Work = std::function<Status(Stream)>;
using Times = std::vector<double>;

Result<cuda::Owned> createEvent(const cuda::Driver &driver) {
  cuda::Handle event = nullptr;
  SAMP_TRY(driver.check(driver.createEvent(&event, 0), "create an event"));
  return cuda::Owned(event, driver.destroyEvent);
}

Result<Times> timeOnGpu(const cuda::Driver &driver, int replays, const Work &work) {
  const auto check = [&](cuda::Outcome outcome) { return driver.check(outcome, "time a graph"); };
  // The inputs may still be on their way, on the default stream.
  SAMP_TRY(check(driver.synchronizeStream(nullptr)));
  const Result<cuda::Owned> owner = cuda::createStream(driver);
  SAMP_TRY(owner);
  Stream stream = owner->get();
  const auto graph =
      cuda::capture(driver, stream, cuda::CaptureMode::ThreadLocal, [&] { return work(stream); });
  SAMP_TRY(graph);

  // Everything is queued behind the untimed replay, so no interval includes the host's delay.
  std::vector<cuda::Owned> events;
  for (int i = 0; i <= replays; ++i) {
    Result<cuda::Owned> event = createEvent(driver);
    SAMP_TRY(event);
    events.push_back(*std::move(event));
  }
  for (const cuda::Owned &event : events) {
    SAMP_TRY(check(driver.launchGraph(graph->get(), stream)));
    SAMP_TRY(check(driver.recordEvent(event.get(), stream)));
  }
  SAMP_TRY(check(driver.synchronizeStream(stream)));
  Times times;
  for (int i = 0; i < replays; ++i) {
    float milliseconds = 0;
    SAMP_TRY(check(driver.elapsedTime(&milliseconds, events[i].get(), events[i + 1].get())));
    times.push_back(milliseconds * 1e3);
  }
  return times;
}

Result<Times> timeOnHost(int replays, const Work &work) {
  SAMP_TRY(work(nullptr));
  Times times;
  for (int i = 0; i < replays; ++i) {
    const jit::Clock::time_point start = jit::Clock::now();
    SAMP_TRY(work(nullptr));
    times.push_back(std::chrono::duration<double, std::micro>(jit::Clock::now() - start).count());
  }
  return times;
}

} // namespace

Result<Program> readFloor() {
  return guarded([]() -> Result<Program> {
    auto module = compiler::Module::readFloor();
    SAMP_TRY(module);
    return Program::Impl::wrap({*std::move(module)});
  });
}

Result<Program> withSchedules(std::shared_ptr<const compiler::Module> module, bool fused,
                              std::vector<std::string> schedules) {
  if (schedules.size() != module->plan().kernels.size())
    return invalid("expected ", module->plan().kernels.size(), " schedules, got ",
                   schedules.size());
  return Program::Impl::wrap({std::move(module), fused, std::move(schedules)});
}

Result<DeviceInfo> describe(Device device) {
  const auto backend = guarded([&] { return jit::Backend::of(device); });
  SAMP_TRY(backend);
  const compiler::Target &target = (*backend)->target();
  return jit::onDevice(
      device,
      [&](const cuda::Gpu &gpu) -> Result<DeviceInfo> {
        DeviceInfo info{gpu.name, target, static_cast<size_t>(gpu.l2Bytes)};
        size_t total = 0;
        SAMP_TRY(gpu.driver->check(gpu.driver->memoryInfo(&info.freeBytes, &total),
                                   "read the GPU's free memory"));
        return info;
      },
      [&]() -> Result<DeviceInfo> { return DeviceInfo{"emulator", target}; });
}

uint64_t emulatedBytesRead() { return emulator::bytesRead(); }

Status copyOnDevice(Device device, void *destination, const void *source, size_t bytes,
                    Stream stream) {
  return jit::onDevice(
      device,
      [&](const cuda::Gpu &gpu) {
        return gpu.driver->check(gpu.driver->copyOnDevice(cuda::devicePointer(destination),
                                                          cuda::devicePointer(source), bytes,
                                                          stream),
                                 "copy a tensor");
      },
      [&] {
        std::memmove(destination, source, bytes);
        return Status();
      });
}

Result<Times> timeReplays(Device device, int replays, const Work &work) {
  return jit::onDevice(
      device, [&](const cuda::Gpu &gpu) { return timeOnGpu(*gpu.driver, replays, work); },
      [&] { return timeOnHost(replays, work); });
}

} // namespace samp::bench
