// The CUDA driver, opened at run time.
#pragma once

#include "runtime/cuda/DriverApi.h"
#include "samp/status.h"

#include <memory>
#include <string_view>

namespace samp::cuda {

struct Driver : DriverApi {
  /// 12040 for 12.4.
  int version = 0;

  /// Opens and initialises the driver on first use. It then stays open.
  static const Result<Driver> &get();

  /// The newest PTX that it compiles: 84 for 8.4.
  [[nodiscard]] int newestPtx() const;

  /// `action` completes "could not ...".
  Status check(Outcome outcome, std::string_view action) const {
    return outcome == Outcome::Success ? Status() : errorFor(outcome, action);
  }

private:
  [[gnu::cold]] Status errorFor(Outcome outcome, std::string_view action) const;
};

/// "12.4" for 12040.
std::string versionName(int version);

/// A handle with the driver's function that destroys it.
using Owned = std::unique_ptr<void, Outcome (*)(Handle)>;

inline DevicePointer devicePointer(const void *address) {
  return reinterpret_cast<uintptr_t>(address);
}

} // namespace samp::cuda
