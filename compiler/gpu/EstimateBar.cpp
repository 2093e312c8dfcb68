// The bar for a large k: an entry of a sample of the row, with a chosen rank in it.

#include "compiler/gpu/Candidates.h"
#include "compiler/gpu/RadixSearch.h"

using namespace mlir;

namespace samp::compiler {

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
    const int holders = static_cast<int>(op.getHolders()), rank = static_cast<int>(op.getRank());
    // Of `rank` groups of threads, each has a cell that reaches the least group's best. That leaves
    // a span so narrow that one digit is usually enough.
    Val floor = e.i32(0);
    if (holders >= rank) {
      const int lanes = std::min<int>(simt::kWarpSize, llvm::bit_floor<unsigned>(holders / rank));
      const Vals heads =
          llvm::map_to_vector<4>(cells, [&](Val cell) { return headOf(cell, bits); });
      const Val ofGroup =
          e.reduce(simt::Combiner::Max, combineAll(simt::Combiner::Max, heads), lanes);
      floor = select(team.thread() < holders / lanes * lanes, ofGroup, -1);
    }
    return Vals{searchHeld(team, cells, bits, floor, e.i32(rank), e.i32(op.getEnough()))};
  };
  return e.ifElse(e(op.getGuard()), search, takeAll);
}

} // namespace samp::compiler
