// NVIDIA's nvJitLink library, which PyTorch loads. The driver compiles PTX for one thread at a
// time, and this for any number.
#pragma once

#include <optional>
#include <string>

namespace samp::cuda {

class JitLink {
public:
  /// Empty unless the process has the library already, and the driver can run what it makes.
  static std::optional<JitLink> find(int driverVersion);

  /// Empty if it fails, as for PTX that is newer than the library.
  [[nodiscard]] std::optional<std::string> assemble(int arch, const std::string &ptx) const;

private:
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
