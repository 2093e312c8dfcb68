#pragma once

#include "compiler/Plan.h"
#include "compiler/kernel/Interfaces.h"

namespace samp::compiler {

/// What schedules depend on, so that choosing one needs no IR.
struct KernelTraits {
  struct Sweep {
    int64_t columns = 0;
    int packs = 0;
    /// Whether the whole cluster runs it, and not each block by itself.
    bool split = false;
    /// The slots of its float sums; 0 without any.
    int sumSlots = 0;
    /// The most threads whose lanes each hold whole slots.
    int mostThreads = 0;
    /// The fewest that its accumulators work with.
    int leastThreads = 1;
    /// The 16-byte loads that one pack takes.
    int loads = 1;
  };

  std::vector<Sweep> sweeps;
  int64_t largestK = 0;
  int64_t largestSortedK = 0;
  /// Whether some sweep may visit far fewer columns than it has.
  bool hasRanges = false;
  /// The longest list of candidates for a large k.
  int candidates = 0;
  /// Whether it writes segments whose length only the device knows.
  bool fills = false;
  /// Whether many teams share each row.
  bool isSpread = false;
  /// Whether teams may find that they have no work. Such a kernel is one of two of its op.
  bool exitsEarly = false;
  /// Whether some sweeps are in branches or loops, where lanes of one warp must not disagree.
  bool branches = false;
  /// Whether its wide sweeps do too little for each column to be limited by arithmetic.
  bool lean = true;
  /// Whether one of them is limited by it.
  bool heavy = false;
  bool hasFallback = false;
  /// Whether a sweep reads several buffers in a branch, beside all that the kernel keeps for later,
  /// has a softmax mean and another sum, of several buffers or a heavy formula, or is bulky.
  bool needsRegisters = false;
  /// Whether the formula of a wide sweep leaves no registers for a second tile.
  bool isCrowded = false;
  /// Whether it keeps tables of lists, which take a block each.
  bool hasLists = false;
  /// The most float sums of one sweep, which each hold a tile in registers.
  int floatSums = 0;
  /// Whether one of those takes f32 values that were loaded as 16 bits, and so twice the registers.
  bool widensTiles = false;
  /// The bytes of a row that one wide sweep loads, if a later one surely loads it again.
  int64_t rereadBytes = 0;
  /// Of each accumulator and list.
  std::vector<SharedBytes> shared;

  static KernelTraits of(mlir::func::FuncOp kernel);

  /// Whether lanes of one warp take a row.
  [[nodiscard]] bool hasShortRows() const;
  /// Whether a cluster can share a wide sweep.
  [[nodiscard]] bool isSplittable() const;
  /// The most that a block takes.
  [[nodiscard]] int sharedBytes(const Schedule &schedule) const;
};

/// A kernel's shared memory has to suffice under this schedule. Others shrink toward it if they
/// must.
inline Schedule frugalSchedule(bool shortRows) {
  return {.team = shortRows ? simt::kWarpSize : 512, .capacity = 256};
}

} // namespace samp::compiler
