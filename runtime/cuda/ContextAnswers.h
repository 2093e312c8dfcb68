// Remembers a yes or a no for each of the last few contexts, with no lock and no allocation.
#pragma once

#include "runtime/cuda/Driver.h"

#include <atomic>
#include <optional>

namespace samp::cuda {

struct Context {
  Handle handle = nullptr;
  /// A new context may have the handle of a destroyed one.
  unsigned long long id = 0;

  /// The context that work on `stream` runs in. Empty if the driver does not say.
  static std::optional<Context> of(const Driver &driver, Handle stream) {
    Context context;
    if (driver.streamContext(stream, &context.handle) != Outcome::Success ||
        driver.contextId(context.handle, &context.id) != Outcome::Success)
      return std::nullopt;
    return context;
  }
};

class ContextAnswers {
public:
  [[nodiscard]] std::optional<bool> find(Context context) const {
    const uint64_t key = keyOf(context);
    for (const std::atomic<uint64_t> &entry : entries_)
      if (const uint64_t word = entry.load(std::memory_order_relaxed); (word & ~kYes) == key)
        return (word & kYes) != 0;
    return std::nullopt;
  }

  void set(Context context, bool answer) {
    const uint64_t key = keyOf(context), word = answer ? key | kYes : key;
    bool known = false;
    for (std::atomic<uint64_t> &entry : entries_) {
      if ((entry.load() & ~kYes) == key) {
        entry = word;
        known = true;
      }
    }
    if (!known)
      entries_[next_++ % entries_.size()] = word;
  }

private:
  static constexpr uint64_t kYes = 1, kUsed = 2;

  /// A hash, so that an entry is one word.
  static uint64_t keyOf(Context context) {
    return (context.id * 0x9e3779b97f4a7c15 + reinterpret_cast<uintptr_t>(context.handle)) << 2 |
           kUsed;
  }

  std::array<std::atomic<uint64_t>, 32> entries_{};
  std::atomic<size_t> next_ = 0;
};

} // namespace samp::cuda
