// Stacks, and switching between them.
#pragma once

#include "samp/status.h"

// The bare contexts, since `boost::context::fiber` unwinds a fiber that it destroys and generated
// code has no unwind tables.
#include <boost/context/detail/fcontext.hpp>

#include <cstddef>
#include <memory>

namespace samp::emulator {

/// The stacks of one block. They share a mapping, because a guard page for each would use up the
/// mappings that Linux allows a process; `Fiber::overflowed` stands in for the guards.
class Stacks {
public:
  static constexpr int kCount = 1024;
  /// The odd extra keeps the tops of the stacks out of each other's cache sets.
  static constexpr size_t kBytesEach = (size_t{512} << 10) + 4096 + 320;

  /// Reuses the stacks of an earlier launch if it can, whose pages are already there.
  static Result<Stacks> acquire();

  [[nodiscard]] std::byte *bottom(int index) const;

private:
  struct Release {
    void operator()(std::byte *mapping) const;
  };
  explicit Stacks(std::byte *mapping) : mapping_(mapping) {}
  std::unique_ptr<std::byte, Release> mapping_;
};

/// A suspended flow of control. A new one stands for the host thread that first switches from it.
class Fiber {
public:
  /// Makes the next switch to this fiber call `Body`, which must not return.
  template <void (*Body)()>
  void reset(std::byte *stackBottom) {
    bottom_ = stackBottom;
    context_ = boost::context::detail::make_fcontext(stackBottom + Stacks::kBytesEach,
                                                     Stacks::kBytesEach, [](Transfer from) {
                                                       remember(from);
                                                       Body();
                                                     });
  }

  /// Suspends this fiber, which must be the running one.
  void switchTo(Fiber &next) {
    remember(boost::context::detail::jump_fcontext(next.context_, this));
  }

  /// Whether this fiber, the running one, has too little stack left for a call to the C library.
  [[nodiscard]] bool overflowed() const {
    constexpr size_t kReserve = size_t{16} << 10;
    return static_cast<std::byte *>(__builtin_frame_address(0)) < bottom_ + kReserve;
  }

private:
  using Transfer = boost::context::detail::transfer_t;
  static void remember(Transfer from) { static_cast<Fiber *>(from.data)->context_ = from.fctx; }

  boost::context::detail::fcontext_t context_ = nullptr;
  std::byte *bottom_ = nullptr;
};

} // namespace samp::emulator
