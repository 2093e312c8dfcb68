// A kernel that is ready on some device, and the launching of a whole plan.
#pragma once

#include "runtime/launch/Call.h"
#include "runtime/launch/Errors.h"

namespace samp {

class LoadedKernel {
public:
  explicit LoadedKernel(compiler::Entry entry) : entry_(std::move(entry)) {}
  LoadedKernel(const LoadedKernel &) = delete;
  LoadedKernel &operator=(const LoadedKernel &) = delete;
  virtual ~LoadedKernel() = default;

  [[nodiscard]] const compiler::Entry &entry() const { return entry_; }

  /// False if the stream's context, which may have only a part of the GPU, cannot place a cluster
  /// of this kernel.
  [[nodiscard]] virtual bool fits(Stream) const { return true; }

  virtual Status launch(const Call &call, const compiler::Kernel &kernel,
                        std::span<const uint64_t> parameters, Stream stream) const = 0;

private:
  compiler::Entry entry_;
};

/// Launches the kernels of a bound call in order. `choose(kernel, rows, aligned)` gives the
/// `Result<const LoadedKernel *>` for each: one that fits the stream.
template <class Choose>
Status launchAll(const Call &call, Stream stream, const Choose &choose) {
  const std::vector<compiler::Kernel> &kernels = call.plan().kernels;
  // All are chosen first, so that a call which is refused has launched nothing.
  std::array<const LoadedKernel *, kMaxKernels> chosen;
  for (size_t i = 0; i < kernels.size(); ++i) {
    chosen[i] = nullptr;
    const int64_t rows = call.launchedRows(kernels[i]);
    if (rows == 0)
      continue;
    const Result<const LoadedKernel *> kernel = choose(i, rows, call.isAligned(kernels[i]));
    SAMP_TRY(kernel);
    if (const int64_t blocks = (*kernel)->entry().blocks(rows); blocks > kMaxBlocks) [[unlikely]]
      return invalid(call.plan().name, ": ", rows, " rows are too many: they need ", blocks,
                     " blocks, and a launch has at most ", kMaxBlocks);
    chosen[i] = *kernel;
  }
  std::array<uint64_t, kMaxParameters> storage;
  for (size_t i = 0; i < kernels.size(); ++i) {
    while (chosen[i]) {
      Status status =
          chosen[i]->launch(call, kernels[i], call.parameters(kernels[i], storage), stream);
      if (status.ok()) [[likely]]
        break;
      if (chosen[i]->fits(stream))
        return status;
      // Only the launch showed that it does not fit.
      const Result<const LoadedKernel *> other =
          choose(i, call.launchedRows(kernels[i]), call.isAligned(kernels[i]));
      SAMP_TRY(other);
      chosen[i] = *other;
    }
  }
  return {};
}

} // namespace samp
