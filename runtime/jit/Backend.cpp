#include "runtime/jit/Backend.h"

#include "runtime/cuda/Driver.h"
#include "runtime/jit/ForkGuard.h"
#include "runtime/launch/Limits.h"

#include <map>
#include <mutex>

namespace samp::jit {

Status checkDeviceKind(Device device) {
  if (device.kind == Device::Kind::Cuda || device == Device::emulator())
    return {};
  if (device.kind == Device::Kind::None)
    return failure(ErrorCode::InvalidArgument,
                   "the device is not set; expected Device::cuda(index) or Device::emulator()");
  return failure(ErrorCode::Unavailable, "there is no device of kind ",
                 static_cast<int>(device.kind), " with index ", device.index);
}

Result<Backend::Compiled> Backend::loaded(compiler::Code code) const {
  SAMP_TRY(checkEntry(code.entry));
  const Result<KernelPointer> kernel = load(code);
  SAMP_TRY(kernel);
  return Compiled{*kernel, std::move(code)};
}

Result<const Backend *> Backend::of(Device device) {
  SAMP_TRY(checkDeviceKind(device));
  // Before the guard: a starting driver may register fork handlers, and before glibc 2.36 that
  // waits for a fork in progress.
  if (device.kind == Device::Kind::Cuda)
    SAMP_TRY(cuda::Driver::get());
  const ForkGuard guard;
  static std::mutex mutex;
  static auto &known = *new std::map<std::pair<Device::Kind, int>, std::unique_ptr<Backend>>;
  const std::scoped_lock lock(mutex);
  const std::pair key(device.kind, device.index);
  if (!known.contains(key)) {
    auto backend =
        device.kind == Device::Kind::Cuda ? makeCudaBackend(device.index) : makeEmulatorBackend();
    SAMP_TRY(backend);
    known[key] = *std::move(backend);
  }
  return known[key].get();
}

} // namespace samp::jit
