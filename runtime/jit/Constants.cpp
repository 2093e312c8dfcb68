#include "runtime/jit/Constants.h"

#include "runtime/cuda/Gpu.h"
#include "runtime/cuda/Graph.h"
#include "runtime/launch/Errors.h"

#include <map>
#include <mutex>
#include <numeric>
#include <shared_mutex>
#include <span>
#include <vector>

namespace samp::jit {
namespace {

using ContextId = unsigned long long;

constexpr size_t kChunkBytes = 64 << 10;
/// The integers below this are uploaded together, since a position counts through them.
constexpr uint64_t kTableSize = 1 << 20;

/// Puts values in the memory of one context, for good.
class Uploader {
public:
  Result<cuda::DevicePointer> upload(const cuda::Driver &driver, std::span<const uint64_t> values) {
    const auto check = [&](cuda::Outcome outcome) {
      return driver.check(outcome, "put a number on the GPU");
    };
    const cuda::RelaxedCaptureScope relaxed(driver);
    const size_t bytes = values.size_bytes();
    if (end_ - next_ < bytes) {
      const size_t chunkBytes = std::max(bytes, kChunkBytes);
      cuda::DevicePointer chunk = 0;
      SAMP_TRY(check(driver.allocate(&chunk, chunkBytes)));
      next_ = chunk;
      end_ = chunk + chunkBytes;
    }
    // The caller's stream may be captured, or far behind.
    if (!stream_) {
      Result<cuda::Owned> stream = cuda::createStream(driver);
      SAMP_TRY(stream);
      stream_ = *std::move(stream);
    }
    SAMP_TRY(check(driver.copyToDevice(next_, values.data(), bytes, stream_.get())));
    SAMP_TRY(check(driver.synchronizeStream(stream_.get())));
    return std::exchange(next_, next_ + bytes);
  }

private:
  cuda::DevicePointer next_ = 0;
  cuda::DevicePointer end_ = 0;
  cuda::Owned stream_{nullptr, nullptr};
};

class Constants {
public:
  /// A context and a value, where 0 stands for the table.
  using Key = std::pair<ContextId, uint64_t>;

  /// Zero if it is not there.
  cuda::DevicePointer find(const Key &key) {
    const std::shared_lock lock(addressesMutex_);
    const auto found = addresses_.find(key);
    return found == addresses_.end() ? 0 : found->second;
  }

  Result<cuda::DevicePointer> add(const cuda::Driver &driver, const Key &key) {
    const std::scoped_lock uploading(uploadMutex_);
    if (const cuda::DevicePointer address = find(key))
      return address;
    std::vector<uint64_t> values(key.second == 0 ? kTableSize : 1);
    std::iota(values.begin(), values.end(), key.second);
    const Result<cuda::DevicePointer> address = uploaders_[key.first].upload(driver, values);
    SAMP_TRY(address);
    const std::scoped_lock lock(addressesMutex_);
    return addresses_[key] = *address;
  }

private:
  // Two locks, so that calls with known numbers never wait for an upload.
  std::shared_mutex addressesMutex_;
  std::map<Key, cuda::DevicePointer> addresses_;
  std::mutex uploadMutex_;
  std::map<ContextId, Uploader> uploaders_;
};

} // namespace

Result<void *> constantOnGpu(int index, uint64_t bits, bool mayUpload) {
  const Result<const cuda::Gpu *> gpu = cuda::Gpu::get(index);
  SAMP_TRY(gpu);
  const cuda::Driver &driver = *(*gpu)->driver;
  const cuda::ContextScope context(**gpu);
  SAMP_TRY(context.status());
  // Unlike its handle, a context's id is not reused after a reset has freed its memory.
  Constants::Key key{0, bits < kTableSize ? 0 : bits};
  SAMP_TRY(driver.check(driver.contextId(nullptr, &key.first), "identify the GPU's context"));

  static auto &constants = *new Constants;
  cuda::DevicePointer address = constants.find(key);
  if (address == 0 && mayUpload) {
    const Result<cuda::DevicePointer> added = constants.add(driver, key);
    SAMP_TRY(added);
    address = *added;
  }
  return reinterpret_cast<void *>(address == 0 ? 0 : address + (bits - key.second) * sizeof bits);
}

} // namespace samp::jit
