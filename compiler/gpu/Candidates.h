// The entries that may be among the first k, in a block's shared memory.
#pragma once

#include "compiler/emit/CandidateList.h"
#include "compiler/gpu/Merge.h"
#include "compiler/gpu/Visitor.h"

namespace samp::compiler {

/// A `row.team_top_k` and the team that runs it.
class SelectContext : public Visitor {
public:
  SelectContext(Team &team, row::TeamTopKOp op);

  /// Puts one of the first k entries at its rank.
  struct Place {
    const SelectContext &context;
    Val values;
    Val indices;

    void operator()(Val entry, Val rank) const;
    void operator()(Val key, Val column, Val rank) const;
  };

  /// Allocates the two results, lets `fill` place the entries, and makes them visible to the team.
  Vals writeResults(llvm::function_ref<void(Place)> fill) const;

  /// k, or the columns of a range that has fewer.
  [[nodiscard]] Val wanted() const;

  mutable row::TeamTopKOp op;
  int k;
};

/// An empty list for each block, in a given array or a new one. A barrier must come before its use.
CandidateList emptyList(Team &team, Val entries);
CandidateList allocateList(Team &team, mlir::Type entry, int capacity);

/// The `nth` of so many samples of the first `count` entries. They are a little more than an equal
/// share apart, so that they follow no period of the row.
Val sampleOf(Val entries, Val count, Val nth, int samples);

class Candidates {
public:
  Candidates(const Visitor &row, CandidateList list) : row_(row), list_(list) {}

  /// Adds the columns for which `passes` holds to this block's list.
  void offer(llvm::ArrayRef<Column> columns, llvm::function_ref<Val(const Column &)> passes) const;
  /// Adds each block's list to those of the exchange's receivers. If a condition exists, that and
  /// `fill` happen only where it holds.
  void gather(Exchange &exchange, Val condition = {}, llvm::function_ref<void()> fill = [] {});
  /// How many were offered, which may be more than the list holds.
  [[nodiscard]] Val count() const;
  /// A count, unless its guess left fewer than k or too many. Then it is what `redo` gives.
  [[nodiscard]] Val orRedo(Val count, Val k, llvm::function_ref<Val()> redo) const;
  /// Fills the list with the first k entries and perhaps more, whatever the row, and counts them.
  [[nodiscard]] Val selectByRadix(Val k) const;
  /// Fills the list with the entries that reach a bar.
  void listFrom(Val bar) const;

private:
  Val send(Exchange &exchange);

  const Visitor &row_;
  CandidateList list_;
  /// The sum of the blocks' lengths, if there are several.
  Val total_;
};

/// Threshold selection by the whole team: offers a superset of the first k entries, usually a
/// small one.
void selectByThreshold(const SelectContext &context, const Candidates &candidates);

/// Lowers a `row.team_estimate`.
Vals estimateBar(Team &team, row::TeamEstimateOp op);

/// Fills one block's list anew, from another sample, and gives its length.
Val listBySecondGuess(const SelectContext &row, const CandidateList &list);

/// Places the best k of a short range in the order of their columns.
void sift(const SelectContext &row, SelectContext::Place place);

/// Places the best k of the first `count` entries in the order of their columns.
void placeByColumn(const SelectContext &context, Val entries, Val count,
                   SelectContext::Place place);

/// Places the best k of the first `count` entries at their ranks, for a k above `kMaxThresholdK`.
void rankByBuckets(const SelectContext &context, Val entries, Val count,
                   SelectContext::Place place);

} // namespace samp::compiler
