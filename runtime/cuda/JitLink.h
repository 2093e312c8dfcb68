// NVIDIA's nvJitLink library, which PyTorch loads. The driver compiles PTX for one thread at a
// time, and this for any number.
#pragma once

#include <optional>
#include <string>

namespace samp::cuda {

class JitLink {
public:
  /// Empty unless the process has the library already, in the driver's major version or an earlier
  /// one. Its minor version may be later, since machine code is compatible within a major one.
  static std::optional<JitLink> find(int driverVersion);

  /// 13020 for 13.2, as the driver counts.
  [[nodiscard]] int version() const { return version_; }

  /// Empty if it fails, as for PTX that is newer than the library.
  [[nodiscard]] std::optional<std::string> assemble(int arch, const std::string &ptx) const;

private:
  int version_ = 0;
  /// Each returns 0 for success.
  int (*create_)(void **handle, unsigned count, const char **options) = nullptr;
  int (*destroy_)(void **handle) = nullptr;
  int (*addData_)(void *handle, int kind, const void *data, size_t bytes,
                  const char *name) = nullptr;
  int (*complete_)(void *handle) = nullptr;
  int (*cubinSize_)(void *handle, size_t *bytes) = nullptr;
  int (*cubin_)(void *handle, void *cubin) = nullptr;
};

} // namespace samp::cuda
