#pragma once

#include "compiler/emit/Emitter.h"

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
};

} // namespace samp::compiler
