// What each thread keeps for one accumulator of a sweep, and how the team merges it.
#pragma once

#include "compiler/kernel/Schedule.h"
#include "compiler/vector/PackReader.h"

namespace samp::compiler {

class Accumulator;

struct SweepContext {
  Emitter &e;
  const Schedule &schedule;
  TileMap map;
  const Tiling &tiling;
  /// What to add to the columns in a result, if anything.
  Val base;
  PackReader &reader;
  Val member;
  /// Whether this block stores, if several run the whole sweep.
  Val stores;
  /// All of the sweep's, so that they can share code.
  llvm::SmallVector<Accumulator *> accumulators;
};

/// A thread's packs of one tile, in the order of their streams.
struct Tile {
  /// Which of its warp's tiles this is.
  Val step;
  /// Streams that end before this tile are left out.
  std::vector<Pack> packs;
};

class Accumulator {
public:
  explicit Accumulator(const SweepContext &sweep) : sweep_(sweep), e_(sweep.e) {}
  Accumulator(const Accumulator &) = delete;
  virtual ~Accumulator() = default;

  /// The thread's state before its first tile.
  virtual Vals start() { return {}; }
  /// Whether this row's tiles matter to it. Does not exist if they always do.
  [[nodiscard]] virtual Val isActive() const { return {}; }
  /// Finishes the start where it is active. If that leaves the memory idle, it calls `meanwhile`
  /// first, outside any branch.
  virtual Vals prepare(const Vals &state, llvm::function_ref<void()> meanwhile) { return state; }
  /// Emits what `update` will make of one pack alone, so that the pack's values can be dropped
  /// before the next is computed. It keeps that for `update`, or leaves the second copy to CSE.
  virtual void digest(const Pack &pack) {}
  virtual Vals update(const Vals &state, const Tile &tile) { return state; }
  /// Emits the team op that merges the threads' states.
  virtual Vals merge(const Vals &state) { return state; }
  /// Goes on from there with team ops in branches, which cannot share the sweep's exchange.
  virtual Vals mergeAlone(const Vals &state, const Vals &merged) { return merged; }
  /// The accumulator's results, from those of the merges.
  virtual Vals finish(const Vals &merged) { return merged; }

protected:
  const SweepContext &sweep_;
  Emitter &e_;
};

} // namespace samp::compiler

#include "compiler/vector/Interfaces.h.inc"
