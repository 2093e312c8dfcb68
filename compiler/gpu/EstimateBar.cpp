// The bar for a large k: an entry of a sample of the row, with a chosen rank in it.

#include "compiler/gpu/Candidates.h"
#include "compiler/gpu/RadixSearch.h"

using namespace mlir;

namespace samp::compiler {
namespace {

/// Of `rank` groups of threads, each has a cell that reaches the least group's best. That leaves a
/// span so narrow that one digit is usually enough.
Val floorOf(Team &team, const Vals &cells, int bits, Val holders, int rank) {
  Emitter &e = team.emitter();
  const Vals heads = llvm::map_to_vector<4>(cells, [&](Val cell) { return headOf(cell, bits); });
  Val best = combineAll(simt::Combiner::Max, heads);
  Val last = team.thread();
  for (int half = 1; half < simt::kWarpSize && 2 * half * rank <= team.threads(); half *= 2) {
    const Val areEnough = holders >= 2 * half * rank;
    best = select(areEnough, max(best, e.shuffleXor(best, half)), best);
    last = select(areEnough, last | half, last);
  }
  // A group that is not full gives the largest word, which the minimum ignores.
  return select(holders >= rank, select(last < holders, best, -1), 0);
}

} // namespace

Vals estimateBar(Team &team, row::TeamEstimateOp op) {
  Emitter &e = team.emitter();
  auto takeAll = [&] {
    team.blockBarrier();
    return Vals{e.constant(op.getType(), 1)};
  };
  if (op.getCells().empty())
    return takeAll();

  auto search = [&] {
    const Vals cells = e(op.getCells());
    const int bits = static_cast<int>(op.getBits());
    const int rank = static_cast<int>(op.getRank());
    const Val floor = floorOf(team, cells, bits, e(op.getHolders()), rank);
    return Vals{searchHeld(team, cells, bits, floor, e.i32(rank), e.i32(op.getEnough()))};
  };
  return e.ifElse(e(op.getGuard()), search, takeAll);
}

} // namespace samp::compiler
