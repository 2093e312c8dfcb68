#pragma once

#include "compiler/emit/Lanes.h"

namespace samp::compiler {

/// Entries in shared memory that any thread may add to. The length keeps counting past the
/// capacity, and the entries are then meaningless.
struct CandidateList {
  Val entries;
  /// An array of one i32.
  Val length;

  [[nodiscard]] int capacity() const { return sizeOf(entries); }

  /// Takes so many slots with one atomic. If they exist, `fill` gets the first.
  void reserve(Val count, llvm::function_ref<void(Val)> fill) const {
    Emitter &e = entries.emitter();
    e.ifThen(count > 0, [&] {
      const Val first = e.atomicAdd(count, length, 0);
      e.ifThen(first + count <= capacity(), [&] { fill(first); });
    });
  }

  /// Adds the entries that pass.
  void append(const Vals &offered, const Vals &passing) const {
    Emitter &e = entries.emitter();
    Val added = e.i32(0);
    for (const Val passes : passing)
      added = added + passes.to(e.getI32Type());
    reserve(added, [&](Val slot) {
      for (size_t index = 0; index < offered.size(); ++index) {
        e.ifThen(passing[index], [&] { e.store(offered[index], entries, slot); });
        slot = slot + passing[index].to(e.getI32Type());
      }
    });
  }

  /// Adds an entry for each set bit. Few columns pass a bar, but nearly every warp has one in each
  /// pack, so all threads take one at a time.
  void appendLanes(Val bits, llvm::function_ref<Val(Val lane)> entryOf) const {
    reserve(countBits(bits), [&](Val first) {
      forEachLane(bits, {first}, [&](Val lane, Val, const Vals &slot) {
        entries.emitter().store(entryOf(lane), entries, slot[0]);
        return Vals{slot[0] + 1};
      });
    });
  }
};

} // namespace samp::compiler
