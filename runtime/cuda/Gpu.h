// One CUDA device, and the context that work on it runs in.
#pragma once

#include "runtime/cuda/Driver.h"

#include <atomic>
#include <string>

namespace samp::cuda {

struct Gpu {
  /// Lives as long as the process.
  static Result<const Gpu *> get(int index);

  const Driver *driver = nullptr;
  /// The driver's `CUdevice`.
  int handle = 0;
  std::string name;
  /// 90 for compute capability 9.0.
  int arch = 0;
  int multiprocessors = 0;
  int threadsPerMultiprocessor = 0;
  int l2Bytes = 0;
  bool hasClusters = false;
  /// Retained only once a caller turns up with no context of its own, since it costs memory.
  mutable std::atomic<Handle> primaryContext = nullptr;
};

/// Keeps the caller's context if that is on the GPU. Otherwise makes the GPU's primary context
/// current, until the end of the scope.
class ContextScope {
public:
  explicit ContextScope(const Gpu &gpu) : gpu_(gpu) {
    // Asking for the device of no context is an error, which compute-sanitizer would report.
    Handle context = nullptr;
    int current = 0;
    if (gpu.driver->currentContext(&context) != Outcome::Success || !context ||
        gpu.driver->currentDevice(&current) != Outcome::Success || current != gpu.handle)
      pushPrimary();
  }
  ContextScope(const ContextScope &) = delete;
  ContextScope &operator=(const ContextScope &) = delete;
  ~ContextScope() {
    Handle popped = nullptr;
    if (pushed_)
      gpu_.driver->popContext(&popped);
  }

  Status status() const { return gpu_.driver->check(outcome_, "enter the GPU's context"); }

private:
  void pushPrimary();

  const Gpu &gpu_;
  Outcome outcome_ = Outcome::Success;
  bool pushed_ = false;
};

/// Lets this thread load and free things while a stream is being captured. In the driver's default
/// mode such a call may fail, and invalidate the capture even if another thread began it.
class RelaxedCaptureScope {
public:
  explicit RelaxedCaptureScope(const Driver &driver)
      : driver_(driver), exchanged_(driver.exchangeCaptureMode(&mode_) == Outcome::Success) {}
  RelaxedCaptureScope(const RelaxedCaptureScope &) = delete;
  RelaxedCaptureScope &operator=(const RelaxedCaptureScope &) = delete;
  ~RelaxedCaptureScope() {
    if (exchanged_)
      driver_.exchangeCaptureMode(&mode_);
  }

private:
  const Driver &driver_;
  CaptureMode mode_ = CaptureMode::Relaxed;
  bool exchanged_;
};

} // namespace samp::cuda
