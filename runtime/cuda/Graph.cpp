#include "runtime/cuda/Graph.h"

#include "runtime/launch/Errors.h"

namespace samp::cuda {

Result<Owned> createStream(const Driver &driver) {
  Handle stream = nullptr;
  SAMP_TRY(driver.check(driver.createStream(&stream, kNonBlockingStream), "create a stream"));
  return Owned(stream, driver.destroyStream);
}

Result<Owned> capture(const Driver &driver, Handle stream, CaptureMode mode,
                      const std::function<Status()> &work) {
  SAMP_TRY(driver.check(driver.beginCapture(stream, mode), "begin a graph capture"));
  // The capture has to end whatever `work` does.
  const Status worked = guarded(work);
  Handle graph = nullptr;
  const Outcome ended = driver.endCapture(stream, &graph);
  const Owned owner(graph, driver.destroyGraph);
  SAMP_TRY(worked);
  SAMP_TRY(driver.check(ended, "capture a graph"));
  Handle runnable = nullptr;
  SAMP_TRY(driver.check(driver.instantiateGraph(&runnable, graph, 0), "instantiate a graph"));
  return Owned(runnable, driver.destroyGraphExec);
}

} // namespace samp::cuda
