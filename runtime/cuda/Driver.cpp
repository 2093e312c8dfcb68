#include "runtime/cuda/Driver.h"

#include "runtime/launch/Errors.h"

#include <atomic>
#include <dlfcn.h>

namespace samp::cuda {
namespace {

Result<Driver> openDriver() {
  void *library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
  if (!library)
    return failure(ErrorCode::Unavailable, "no CUDA driver: ", dlerror());

  Driver driver;
  const char *missing = nullptr;
  const auto find = [&]<class Function>(Function &function, const char *symbol) {
    function = reinterpret_cast<Function>(dlsym(library, symbol));
    if (!function)
      missing = symbol;
  };
#define SAMP_FIND(name, symbol, ...) find(driver.name, #symbol);
  SAMP_CUDA_FUNCTIONS(SAMP_FIND)
#undef SAMP_FIND

  if (driver.driverVersion && driver.driverVersion(&driver.version) == Outcome::Success &&
      driver.version < kOldestDriver)
    return failure(ErrorCode::Unavailable, "the CUDA driver is too old: expected ",
                   versionName(kOldestDriver), " or later, got ", versionName(driver.version));
  if (missing)
    return failure(ErrorCode::Unavailable, "the CUDA driver has no function ", missing);
  if (const Status status = driver.check(driver.init(0), "start the CUDA driver"); !status.ok())
    return Status(ErrorCode::Unavailable, status.message());
  return driver;
}

} // namespace

std::string versionName(int version) { return concat(version / 1000, ".", version % 1000 / 10); }

int Driver::newestPtx() const {
  // PTX 8.0 came with CUDA 12.0 and 9.0 with 13.0. Each minor version brought one, except 12.6.
  const int major = version / 1000, minor = version % 1000 / 10;
  return (major - 4) * 10 + minor - (major == 12 && minor >= 6 ? 1 : 0);
}

const Result<Driver> &Driver::get() {
  // Never destroyed: other threads and static destructors may still launch while the process exits.
  // Threads race to open it, since a lock that is held so long could be left to a forked child.
  static constinit std::atomic<const Result<Driver> *> opened = nullptr;
  const Result<Driver> *first = opened.load(std::memory_order_acquire);
  if (first)
    return *first;
  auto driver = std::make_unique<Result<Driver>>(openDriver());
  return opened.compare_exchange_strong(first, driver.get()) ? *driver.release() : *first;
}

Status Driver::errorFor(Outcome outcome, std::string_view action) const {
  const char *name = nullptr;
  const char *meaning = nullptr;
  if (errorName(outcome, &name) != Outcome::Success ||
      errorString(outcome, &meaning) != Outcome::Success)
    return failure(ErrorCode::DeviceError, "could not ", action, ": CUDA error ",
                   static_cast<int>(outcome));
  return failure(ErrorCode::DeviceError, "could not ", action, ": ", meaning, " (", name, ")");
}

} // namespace samp::cuda
