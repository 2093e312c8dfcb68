// A bundled program with all its kernels on one GPU.
#pragma once

#include "runtime/launch/LoadedKernel.h"
#include "runtime/store/Bundle.h"

namespace samp::loader {

class LoadedProgram {
public:
  /// The kernels of one schedule, indexed by whether they assume alignment.
  struct Variant {
    int64_t maxRows = 0;
    std::array<std::shared_ptr<const LoadedKernel>, 2> code;
  };

  static Result<LoadedProgram> load(const store::BundledProgram &program, int device);

  [[nodiscard]] const compiler::Plan &plan() const { return plan_; }
  [[nodiscard]] Device device() const { return device_; }

  Status launch(const Call &call, Stream stream) const;

private:
  Result<const LoadedKernel *> choose(size_t kernel, int64_t rows, bool aligned,
                                      Stream stream) const;

  compiler::Plan plan_;
  Device device_;
  /// By kernel, in order of rows.
  std::vector<std::vector<Variant>> kernels_;
};

} // namespace samp::loader
