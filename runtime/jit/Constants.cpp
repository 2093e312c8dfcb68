#include "runtime/jit/Constants.h"

#include "runtime/cuda/Gpu.h"
#include "runtime/cuda/Graph.h"
#include "runtime/launch/Errors.h"

#include <map>
#include <mutex>
#include <shared_mutex>
#include <unordered_map>

namespace samp::jit {
namespace {

constexpr size_t kChunkBytes = 64 << 10;

/// The constants of one context.
class Pool {
public:
  [[nodiscard]] void *find(uint64_t bits) const {
    const auto found = addresses_.find(bits);
    return found == addresses_.end() ? nullptr : found->second;
  }

  Result<void *> add(const cuda::Driver &driver, uint64_t bits) {
    const auto check = [&](cuda::Outcome outcome) {
      return driver.check(outcome, "put a number on the GPU");
    };
    const cuda::RelaxedCaptureScope relaxed(driver);
    if (next_ == end_) {
      cuda::DevicePointer chunk = 0;
      SAMP_TRY(check(driver.allocate(&chunk, kChunkBytes)));
      next_ = chunk;
      end_ = chunk + kChunkBytes;
    }
    // The caller's stream may be captured, or far behind.
    if (!stream_) {
      Result<cuda::Owned> stream = cuda::createStream(driver);
      SAMP_TRY(stream);
      stream_ = *std::move(stream);
    }
    SAMP_TRY(check(driver.copyToDevice(next_, &bits, sizeof bits, stream_.get())));
    SAMP_TRY(check(driver.synchronizeStream(stream_.get())));
    return addresses_[bits] = reinterpret_cast<void *>(std::exchange(next_, next_ + sizeof bits));
  }

private:
  std::unordered_map<uint64_t, void *> addresses_;
  cuda::DevicePointer next_ = 0;
  cuda::DevicePointer end_ = 0;
  cuda::Owned stream_{nullptr, nullptr};
};

} // namespace

Result<void *> constantOnGpu(int index, uint64_t bits) {
  const Result<const cuda::Gpu *> gpu = cuda::Gpu::get(index);
  SAMP_TRY(gpu);
  const cuda::Driver &driver = *(*gpu)->driver;
  const cuda::ContextScope context(**gpu);
  SAMP_TRY(context.status());
  // Unlike its handle, a context's id is not reused after a reset has freed its memory.
  unsigned long long id = 0;
  SAMP_TRY(driver.check(driver.contextId(nullptr, &id), "identify the GPU's context"));

  static std::shared_mutex mutex;
  static auto &pools = *new std::map<unsigned long long, Pool>;
  {
    const std::shared_lock lock(mutex);
    if (const auto pool = pools.find(id); pool != pools.end())
      if (void *address = pool->second.find(bits))
        return address;
  }
  const std::scoped_lock lock(mutex);
  Pool &pool = pools[id];
  if (void *address = pool.find(bits))
    return address;
  return pool.add(driver, bits);
}

} // namespace samp::jit
