// Keeps what can go wrong inside LLVM away from the thread and the process that called us.
#pragma once

#include "samp/status.h"

#include "llvm/ADT/STLFunctionalExtras.h"

#include <optional>

namespace samp::compiler {

/// Runs `work` on a thread with a stack for the longest program, and waits for it. One of LLVM's
/// fatal errors, or an exception, ends only that thread. What it had allocated may then leak.
Status runIsolated(llvm::function_ref<void()> work);

/// The same for work that gives a `Result`.
template <class Work>
auto isolated(const Work &work) -> decltype(work()) {
  std::optional<decltype(work())> result;
  if (Status status = runIsolated([&] { result.emplace(work()); }); !status.ok())
    return status;
  return *std::move(result);
}

} // namespace samp::compiler
