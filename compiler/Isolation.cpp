#include "compiler/Isolation.h"

#include "llvm/Support/Errno.h"
#include "llvm/Support/ErrorHandling.h"

#include <pthread.h>

#include <csetjmp>
#include <mutex>
#include <stdexcept>

namespace samp::compiler {
namespace {

/// Lowering recurses along a program's longest chain. Only the pages that it touches cost memory.
constexpr size_t kStackBytes = size_t{64} << 20;

struct Job {
  llvm::function_ref<void()> work;
  std::jmp_buf escape;
  std::optional<std::string> failure;
};

thread_local Job *currentJob = nullptr;

/// If this returned, LLVM would end the process. It jumps, because LLVM's objects may be in no
/// state to be destroyed.
void abandonJob(void *, const char *reason, bool) {
  if (!currentJob)
    throw std::runtime_error(reason);
  currentJob->failure = reason;
  std::longjmp(currentJob->escape, 1);
}

void *runJob(void *job) {
  currentJob = static_cast<Job *>(job);
  if (setjmp(currentJob->escape) != 0)
    return nullptr;
  try {
    currentJob->work();
  } catch (const std::exception &error) {
    currentJob->failure = error.what();
  }
  return nullptr;
}

} // namespace

Status runIsolated(llvm::function_ref<void()> work) {
  // This copy of LLVM is the library's own, so the handlers displace nobody's.
  static std::once_flag installed;
  std::call_once(installed, [] {
    llvm::install_fatal_error_handler(abandonJob);
    llvm::install_bad_alloc_error_handler(abandonJob);
  });

  Job job{work};
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, kStackBytes);
  pthread_t thread{};
  const int error = pthread_create(&thread, &attributes, runJob, &job);
  pthread_attr_destroy(&attributes);
  if (error != 0)
    return {ErrorCode::Internal,
            "cannot start a thread to compile on: " + llvm::sys::StrError(error)};
  pthread_join(thread, nullptr);
  return job.failure ? Status(ErrorCode::Internal, "the compiler failed: " + *job.failure)
                     : Status();
}

} // namespace samp::compiler
