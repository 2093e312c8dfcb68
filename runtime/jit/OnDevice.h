// Runs a step that has one form for a GPU and one for the emulator.
#pragma once

#include "runtime/cuda/Gpu.h"
#include "runtime/jit/Backend.h"

namespace samp::jit {

/// Calls `onGpu(const cuda::Gpu &)` within the device's context, or else `onHost()`.
template <class OnGpu, class OnHost>
auto onDevice(Device device, const OnGpu &onGpu, const OnHost &onHost) -> decltype(onHost()) {
  return guarded([&]() -> decltype(onHost()) {
    SAMP_TRY(checkDeviceKind(device));
    if (device.kind == Device::Kind::Emulator)
      return onHost();
    const Result<const cuda::Gpu *> gpu = cuda::Gpu::get(device.index);
    SAMP_TRY(gpu);
    const cuda::ContextScope context(**gpu);
    SAMP_TRY(context.status());
    return onGpu(**gpu);
  });
}

} // namespace samp::jit
