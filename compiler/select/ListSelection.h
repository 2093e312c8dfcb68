// A selection that guesses a bound, lists what reaches it, and searches from there.
#pragma once

#include "compiler/select/Bound.h"
#include "compiler/select/CandidateList.h"
#include "compiler/select/OrderedAccumulator.h"

namespace samp::compiler {

class ListSelection : public OrderedAccumulator {
public:
  using OrderedAccumulator::OrderedAccumulator;

protected:
  /// The operands of one search of a `row.team_search`.
  struct Guess {
    Val target, list, count, lowest, highest, above;
    Vals weighing;
    bool isExact = false;
    bool goesToEntry = false;
  };

  [[nodiscard]] Ranking ranking() const { return Ranking::compact(order_, sweep_.map.columns); }
  CandidateList newList(int64_t capacity);
  /// A guess that says nothing, so that the search reads the whole row.
  Guess noGuess(Val target, Val list);

  /// The tile's packs, in runs whose columns each have a bit.
  llvm::SmallVector<PackRun> runsOf(const Tile &tile);
  Val passing(const PackRun &run, Val bound) {
    return Bound(order_, ranking(), bound).passing(run);
  }
  /// Adds the entries of the columns whose bits are set.
  void list(const PackRun &run, Val bits, const CandidateList &list);

  /// Whether this row needs a search. It is asked after the merges.
  virtual Val needsSearch() = 0;
  /// The three results of the search from `guess_`. Selections from the same values share one op,
  /// which the first of them to finish emits.
  Vals searched();

  /// Creates a team op from its own operands and attributes, with the region that visits a pack.
  template <class Op, class... Own>
  Vals visiting(mlir::TypeRange results, Own... own) {
    const ColumnRange &range = sweep_.tiling.range;
    Op op = Op::create(e_, results, own..., range.begin, range.end, sweep_.map.columns,
                       sweep_.map.width, order_.isSmallest());
    const mlir::OpBuilder::InsertionGuard guard(e_);
    mlir::Block *visit = e_.createBlock(&op.getVisit(), {}, e_.getI32Type(), e_.getLoc());
    const Pack pack = sweep_.reader.revisit(e_(visit->getArgument(0)));
    const Val values = pack.valueOf(value_);
    row::YieldOp::create(e_, values, masses_ ? pack.valueOf(masses_) : Val());
    return e_(op.getResults());
  }

  /// It must be set by the end of the merges, if there is anything to search.
  std::optional<Guess> guess_;
  /// The weights of the columns, if they do not follow from the values.
  mlir::Value masses_;

private:
  Vals found_;
};

} // namespace samp::compiler
