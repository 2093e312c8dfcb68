// The entries that may be among the first k, in the shared memory of a team's first block.
#pragma once

#include "compiler/emit/Order.h"
#include "compiler/gpu/Team.h"
#include "compiler/vector/TileMap.h"

namespace samp::compiler {

/// A `row.team_select` and the team that runs it.
class SelectContext {
public:
  SelectContext(Team &team, row::TeamSelectOp op);

  /// One column of a pack that was read again.
  struct Column {
    Val key;
    Val index;
    /// Does not exist if every pack is whole.
    Val inRow;
  };

  llvm::SmallVector<Column> visit(Val pack) const;

  /// Allocates the two results, lets `fill` place each of the first k entries at its rank, and
  /// makes them visible to the team.
  using Place = llvm::function_ref<void(Val entry, Val rank)>;
  Vals writeResults(llvm::function_ref<void(Place)> fill) const;

  Team &team;
  Emitter &e;
  mutable row::TeamSelectOp op;
  int k;
  TileMap map;
  Order order;
  Ranking columns;
};

class Candidates {
public:
  Candidates(const SelectContext &context, int capacity);

  [[nodiscard]] int capacity() const { return capacity_; }

  /// Empties this block's list. A barrier must follow.
  void clear();
  /// Adds the columns of a pack for which `passes` holds.
  void offer(Val pack, llvm::function_ref<Val(const SelectContext::Column &)> passes);
  /// How many were added, after a barrier. Past the capacity, the list is meaningless.
  Val count();
  /// Sorts the `count` candidates, and gives the first k as the op's results.
  Vals finish(Val count);

private:
  void rankByCounting(Val count, SelectContext::Place place);
  void sortInPlace(Val count);

  const SelectContext &context_;
  Emitter &e_;
  int capacity_;
  Val entries_;
  Val count_;
};

/// Radix selection by one block: fills the list with at least the first k entries of the row,
/// whatever it holds, and gives their number.
Val selectByRadix(const SelectContext &context, Candidates &candidates);

/// Threshold selection by the whole team: offers a superset of the first k entries, usually a
/// small one, and ends with a barrier.
void selectByThreshold(const SelectContext &context, Candidates &candidates);

} // namespace samp::compiler
