// The loader's C interface, in the terms of the other tests.
#pragma once

#include "samp/loader.h"
#include "samp/tensor.h"

#include <filesystem>
#include <stdexcept>
#include <vector>

namespace samp::test {

/// The build puts a copy beside the tests, which may run far from the sources.
inline std::string releasedBundle() {
  return std::filesystem::canonical("/proc/self/exe").replace_filename("released.samp");
}

/// One program of a bundle, on the first GPU.
class LoadedBundle {
public:
  LoadedBundle(const std::string &path, const char *name) {
    samp_bundle *bundle = nullptr;
    samp_program *program = nullptr;
    if (samp_bundle_open(path.c_str(), &bundle) == SAMP_OK)
      samp_program_load(bundle, name, 0, &program);
    samp_bundle_close(bundle);
    if (!program)
      throw std::runtime_error(samp_last_error());
    program_.reset(program);
  }

  Status launch(const std::vector<samp_tensor> &inputs, const std::vector<samp_tensor> &outputs,
                Stream stream) const {
    const samp_status status =
        samp_program_launch(program_.get(), inputs.data(), inputs.size(), outputs.data(),
                            outputs.size(), nullptr, 0, stream);
    return status == SAMP_OK ? Status() : Status(static_cast<ErrorCode>(status), samp_last_error());
  }

private:
  std::unique_ptr<samp_program, void (*)(samp_program *)> program_{nullptr, samp_program_unload};
};

} // namespace samp::test
