// Keeps a forked child from inheriting a lock whose thread it does not have.
#pragma once

#include "samp/status.h"

namespace samp::jit {

/// `fork` waits until no other thread holds one. Take it before any lock of the library, and around
/// all that enters LLVM or MLIR, which have locks of their own. Guards nest. Their holder must not
/// wait for a thread that has yet to take one.
class SAMP_API ForkGuard {
public:
  ForkGuard();
  ForkGuard(const ForkGuard &) = delete;
  ForkGuard &operator=(const ForkGuard &) = delete;
  ~ForkGuard();
};

} // namespace samp::jit
