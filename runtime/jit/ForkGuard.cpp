#include "runtime/jit/ForkGuard.h"

#include <pthread.h>

namespace samp::jit {
namespace {

/// Guards are its readers and a fork is its writer, which goes first so that busy threads cannot
/// put it off for ever.
constexpr pthread_rwlock_t kOpenGate = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
pthread_rwlock_t gate = kOpenGate;
thread_local int guards = 0;

[[gnu::constructor]] void watchForks() {
  // The child cannot unlock the gate, which also counts threads that it does not have.
  pthread_atfork([] { pthread_rwlock_wrlock(&gate); }, [] { pthread_rwlock_unlock(&gate); },
                 [] { gate = kOpenGate; });
}

} // namespace

ForkGuard::ForkGuard() {
  if (guards++ == 0)
    pthread_rwlock_rdlock(&gate);
}

ForkGuard::~ForkGuard() {
  if (--guards == 0)
    pthread_rwlock_unlock(&gate);
}

} // namespace samp::jit
