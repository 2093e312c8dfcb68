// Stacks, and switching between them.
#pragma once

#include "samp/status.h"

// The bare contexts, since `boost::context::fiber` unwinds a fiber that it destroys and generated
// code has no unwind tables.
#include <boost/context/detail/fcontext.hpp>

#include <cstddef>
#include <memory>

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#endif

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
    bytes_ = Stacks::kBytesEach;
    const auto enter = [](Transfer from) {
      arriveFrom(from);
      Body();
    };
    context_ = boost::context::detail::make_fcontext(stackBottom + bytes_, bytes_, enter);
  }

  /// Suspends this fiber, which must be the running one.
  [[gnu::no_sanitize_address]] void switchTo(Fiber &next) {
#ifdef __SANITIZE_ADDRESS__
    // This fiber may never resume, and its red zones would trip the stack's next user.
    auto *frame = static_cast<std::byte *>(__builtin_frame_address(0));
    if (bottom_ != nullptr)
      __asan_unpoison_memory_region(frame,
                                    static_cast<const std::byte *>(bottom_) + bytes_ - frame);
    __sanitizer_start_switch_fiber(&fakeStack_, next.bottom_, next.bytes_);
#endif
    arriveFrom(boost::context::detail::jump_fcontext(next.context_, this));
  }

  /// Whether this fiber, the running one, has too little stack left for a call to the C library.
  [[nodiscard]] bool overflowed() const {
    constexpr size_t kReserve = size_t{16} << 10;
    return __builtin_frame_address(0) < static_cast<const std::byte *>(bottom_) + kReserve;
  }

private:
  using Transfer = boost::context::detail::transfer_t;

  static void arriveFrom(Transfer from) {
    Fiber &previous = *static_cast<Fiber *>(from.data);
    previous.context_ = from.fctx;
#ifdef __SANITIZE_ADDRESS__
    __sanitizer_finish_switch_fiber(previous.fakeStack_, &previous.bottom_, &previous.bytes_);
#endif
  }

  boost::context::detail::fcontext_t context_ = nullptr;
  const void *bottom_ = nullptr;
  size_t bytes_ = 0;
  /// The sanitizer's, handed from fiber to fiber: one for each would take gigabytes.
  [[maybe_unused]] void *fakeStack_ = nullptr;
};

} // namespace samp::emulator
