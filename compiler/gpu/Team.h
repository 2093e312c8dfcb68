// The threads that share a row, as the GPU has them: lanes of a warp, a block, or a cluster.
#pragma once

#include "compiler/emit/Emitter.h"
#include "compiler/row/Schedule.h"

namespace samp::compiler {

class Team {
public:
  /// Emits the thread's coordinates at the emitter's place.
  Team(Emitter &e, const Schedule &schedule);

  [[nodiscard]] Emitter &emitter() const { return e_; }
  [[nodiscard]] const Schedule &schedule() const { return schedule_; }

  /// The team's threads in one block, and its blocks.
  [[nodiscard]] int threads() const { return schedule_.team; }
  [[nodiscard]] int blocks() const { return blocks_; }
  [[nodiscard]] int warps() const { return ceilDiv(threads(), simt::kWarpSize) * blocks_; }

  [[nodiscard]] Val row() const { return row_; }
  /// This thread among `threads()`, this block among `blocks()`, and this thread among all.
  [[nodiscard]] Val thread() const { return thread_; }
  [[nodiscard]] Val block() const { return block_; }
  [[nodiscard]] Val member() const { return member_; }
  [[nodiscard]] Val lane() const { return thread_ % simt::kWarpSize; }
  [[nodiscard]] Val warp() const { return thread_ / simt::kWarpSize; }

  /// A new shared array. Each block of the team has its own.
  Val allocate(mlir::Type element, int64_t size);
  /// The one array of i32 that all selections count in. Each ends its use with a barrier.
  Val histogram();
  [[nodiscard]] int sharedBytes() const { return sharedBytes_; }
  /// The copy of a shared array that another block has. Needs `awaitBlocks` first.
  Val inBlock(Val array, const Operand &block);
  /// Waits, once, until all blocks have started. Every thread must reach the first call.
  void awaitBlocks();

  /// Barriers for the team's threads in this block, and for all of them.
  void blockBarrier();
  void barrier();

  /// From here on, the team is its first block.
  void keepLeader();

private:
  Emitter &e_;
  Schedule schedule_;
  int blocks_;
  int sharedBytes_ = 0;
  std::optional<int> histogramOffset_;
  bool blocksStarted_ = false;
  Val row_;
  Val thread_;
  Val block_;
  Val member_;
  /// Which of its block's teams this is.
  Val seat_;
};

/// A team op in progress. Those of one sweep share their barriers.
class Merge {
public:
  Merge() = default;
  Merge(const Merge &) = delete;
  virtual ~Merge() = default;

  /// Sends this thread's part to the first block, or to every block if `toAll`.
  virtual void publish(bool toAll) = 0;
  /// Whether others can read what was published only after a barrier.
  [[nodiscard]] virtual bool needsBarrier() const = 0;
  /// Whether `publish` ends with a barrier of the whole team.
  [[nodiscard]] virtual bool endsInBarrier() const { return false; }
  /// The op's results.
  virtual Vals collect() = 0;
};

std::unique_ptr<Merge> makeReduction(Team &team, simt::Combiner combiner, Val value);
std::unique_ptr<Merge> makeMerge(Team &team, row::TeamSumOp op);
std::unique_ptr<Merge> makeMerge(Team &team, row::TeamShareOp op);
std::unique_ptr<Merge> makeMerge(Team &team, row::TeamSelectOp op);

/// Each block runs these two by itself, so they are no merges.
Vals lower(Team &team, row::TeamEstimateOp op);
Vals lower(Team &team, row::TeamCutOp op);

} // namespace samp::compiler
