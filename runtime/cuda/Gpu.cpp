#include "runtime/cuda/Gpu.h"

#include "runtime/launch/Errors.h"

#include <algorithm>

namespace samp::cuda {
namespace {

constexpr int kMaxGpus = 1024;

Result<std::unique_ptr<Gpu>> query(const Driver &driver, int index) {
  int count = 0;
  SAMP_TRY(driver.check(driver.deviceCount(&count), "count the GPUs"));
  if (index < 0 || index >= std::min(count, kMaxGpus))
    return failure(ErrorCode::Unavailable, "there is no device cuda:", index,
                   "; the driver reports ", count, count == 1 ? " GPU" : " GPUs");

  auto gpu = std::make_unique<Gpu>();
  gpu->driver = &driver;
  Outcome outcome = driver.device(&gpu->handle, index);
  const auto read = [&](DeviceAttribute attribute) {
    int value = 0;
    if (outcome == Outcome::Success)
      outcome = driver.deviceAttribute(&value, attribute, gpu->handle);
    return value;
  };
  gpu->arch = read(DeviceAttribute::Major) * 10 + read(DeviceAttribute::Minor);
  gpu->multiprocessors = read(DeviceAttribute::Multiprocessors);
  gpu->threadsPerMultiprocessor = read(DeviceAttribute::ThreadsPerMultiprocessor);
  gpu->l2Bytes = read(DeviceAttribute::L2Bytes);
  gpu->hasClusters = read(DeviceAttribute::ClusterLaunch) != 0;
  std::array<char, 256> name{};
  if (outcome == Outcome::Success)
    outcome = driver.deviceName(name.data(), name.size() - 1, gpu->handle);
  SAMP_TRY(driver.check(outcome, "read the GPU's properties"));
  gpu->name = name.data();
  return gpu;
}

} // namespace

Result<const Gpu *> Gpu::get(int index) {
  const Result<Driver> &driver = Driver::get();
  SAMP_TRY(driver);
  // No lock, which a forked child could find taken.
  static constinit std::array<std::atomic<const Gpu *>, kMaxGpus> known{};
  const Gpu *first = index >= 0 && index < kMaxGpus ? known[index].load() : nullptr;
  if (first)
    return first;
  Result<std::unique_ptr<Gpu>> gpu = query(*driver, index);
  SAMP_TRY(gpu);
  return known[index].compare_exchange_strong(first, gpu->get()) ? gpu->release() : first;
}

void ContextScope::pushPrimary() {
  Handle context = gpu_.primaryContext.load(std::memory_order_acquire);
  if (!context) {
    // Threads that race here retain the same context, which is never released.
    outcome_ = gpu_.driver->retainPrimaryContext(&context, gpu_.handle);
    if (outcome_ != Outcome::Success)
      return;
    gpu_.primaryContext.store(context, std::memory_order_release);
  }
  outcome_ = gpu_.driver->pushContext(context);
  pushed_ = outcome_ == Outcome::Success;
}

} // namespace samp::cuda
