// Loads and launches kernels on a GPU.
#pragma once

#include "runtime/cuda/Gpu.h"
#include "runtime/launch/LoadedKernel.h"

namespace samp::cuda {

/// Has the driver compile PTX to a cubin for this GPU. An error carries the driver's log.
Result<std::string> assemble(const Gpu &gpu, const std::string &ptx);

/// The kernel belongs to no context, so it runs in whichever the caller's stream has.
Result<std::shared_ptr<const LoadedKernel>> load(const Gpu &gpu, const compiler::Entry &entry,
                                                 const std::string &cubin);

} // namespace samp::cuda
