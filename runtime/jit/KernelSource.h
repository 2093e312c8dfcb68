// Fetches a kernel from the nearest place that has it: this process, the disk, or the compiler.
#pragma once

#include "runtime/jit/Backend.h"

namespace samp::jit {

struct KernelSource {
  std::shared_ptr<const compiler::Module> module;
  /// Part of a kernel's key, since one text gives other kernels when it is not fused.
  bool fused = true;
  /// If not empty, the one schedule of each kernel, whatever the rows.
  std::vector<std::string> pinned;

  Result<KernelPointer> fetch(const Backend &backend, const compiler::KernelRequest &request) const;
};

} // namespace samp::jit
