// Streams and captured graphs, for benchmarks and tests. All need a current context.
#pragma once

#include "runtime/cuda/Driver.h"

#include <functional>

namespace samp::cuda {

/// A stream that does not wait for the default stream.
Result<Owned> createStream(const Driver &driver);

/// Records what `work` launches on `stream`, as a graph that `Driver::launchGraph` takes.
Result<Owned> capture(const Driver &driver, Handle stream, CaptureMode mode,
                      const std::function<Status()> &work);

} // namespace samp::cuda
