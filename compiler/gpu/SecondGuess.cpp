// Where neighbouring columns are alike, as attention scores may be, a sample of whole packs says
// less than its size suggests and sometimes misleads. One of single columns costs more to read, but
// far less than radix selection.

#include "compiler/emit/Lanes.h"
#include "compiler/emit/MarkPath.h"
#include "compiler/emit/Sieve.h"
#include "compiler/gpu/Candidates.h"
#include "compiler/gpu/RadixSearch.h"

using namespace mlir;

namespace samp::compiler {
namespace {

/// Spreads the numbers below `count` over the block, and visits the values of a pack for each. The
/// last round also visits some numbers past the end, with the last pack's values.
void visitPacks(const Visitor &row, Val count, function_ref<Val(Val nth)> packOf,
                function_ref<void(Val nth, Val values)> visit) {
  const int inFlight = row.isBrief() ? 4 : 1, threads = row.team.threads();
  row.e.forEach(row.team.thread(), count, inFlight * threads, [&](Val first) {
    SmallVector<Visitor::Request> requests;
    for (int next = 0; next < inFlight; ++next)
      requests.push_back(row.request(packOf(min(first + next * threads, count - 1))));
    for (auto [next, request] : llvm::enumerate(requests))
      visit(first + next * threads, row.valuesOf(std::move(request)));
  });
}

Val barFromColumns(const Visitor &row, const Estimate &estimate) {
  Emitter &e = row.e;
  const Val begin = row.tiling.firstColumn();
  const Val count = (row.tiling.endColumn() - begin) / estimate.spacing;
  auto columnOf = [&](Val nth) { return nth * estimate.spacing + begin + estimate.spacing / 2; };
  const RadixSource source = [&](EntryConsumer consume) {
    visitPacks(
        row, count, [&](Val nth) { return columnOf(nth) / row.map.width; },
        [&](Val nth, Val values) {
          const Val column = columnOf(nth);
          const Val key = row.order.key(laneAt({values}, column % row.map.width));
          consume(Column{key, row.ranking.entry(key, column), nth < count});
        });
  };
  return searchByRadix(row.team, source, Span::whole(e, row.ranking), e.i32(estimate.rank),
                       e.i32(estimate.enough))
      .entry;
}

} // namespace

Val listBySecondGuess(const SelectContext &row, const CandidateList &list) {
  Emitter &e = row.e;
  markPath(e, "selection: second guess");
  const Val bar = barFromColumns(row, Estimate(row.k, row.map.columns));
  row.team.clear(list.length);
  row.team.blockBarrier();

  const Sieve sieve(row.order, row.ranking, bar);
  const Val first = row.tiling.firstPack(), count = row.tiling.endPack() - first;
  visitPacks(
      row, count, [&](Val nth) { return first + nth; },
      [&](Val nth, Val values) {
        const Val column = (first + nth) * row.map.width;
        const Val passing = sieve.passing({values}, {column}) & row.tiling.lanesHeld(column);
        list.appendLanes(passing, [&](Val lane) {
          return row.ranking.entry(row.order.key(laneAt({values}, lane)), column + lane);
        });
      });
  row.team.blockBarrier();
  return e.load(list.length, 0);
}

} // namespace samp::compiler
