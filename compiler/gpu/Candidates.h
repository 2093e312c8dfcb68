// The entries that may be among the first k, in the shared memory of a team's first block.
#pragma once

#include "compiler/emit/CandidateList.h"
#include "compiler/gpu/Visitor.h"

namespace samp::compiler {

/// A `row.team_select` and the team that runs it.
class SelectContext : public Visitor {
public:
  SelectContext(Team &team, row::TeamSelectOp op);

  /// Allocates the two results, lets `fill` place each of the first k entries at its rank, and
  /// makes them visible to the team.
  using Place = llvm::function_ref<void(Val entry, Val rank)>;
  Vals writeResults(llvm::function_ref<void(Place)> fill) const;

  mutable row::TeamSelectOp op;
  int k;
};

/// A new, empty list for each block. A barrier must come before its first use.
CandidateList allocateList(Team &team, mlir::Type entry, int capacity);

class Candidates {
public:
  Candidates(const SelectContext &context, CandidateList list) : context_(context), list_(list) {}

  /// Adds the columns for which `passes` holds to the first block's list.
  void offer(llvm::ArrayRef<Column> columns, llvm::function_ref<Val(const Column &)> passes) const;
  /// Moves the other blocks' lists to the first block's, and ends with a barrier.
  void gather() const;
  /// The number of candidates. If a guess left too few or too many, finds them again by radix.
  [[nodiscard]] Val countOrRedo() const;
  /// Fills the list with the first k entries and perhaps more, whatever the row, and counts them.
  [[nodiscard]] Val selectByRadix() const;

private:
  [[nodiscard]] CandidateList firstBlocks() const;

  const SelectContext &context_;
  CandidateList list_;
};

/// Threshold selection by the whole team: offers a superset of the first k entries, usually a
/// small one, and ends with a barrier.
void selectByThreshold(const SelectContext &context, const Candidates &candidates);

/// Sorts the first `count` of the entries, and gives the first k as the op's results.
Vals sortCandidates(const SelectContext &context, Val entries, Val count);

} // namespace samp::compiler
