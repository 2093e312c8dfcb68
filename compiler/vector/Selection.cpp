#include "compiler/vector/Selection.h"

#include "compiler/emit/Lanes.h"
#include "compiler/emit/Sieve.h"

using namespace mlir;

namespace samp::compiler {

void Selection::addVisit(Operation *op) {
  const OpBuilder::InsertionGuard guard(e_);
  Block *visit = e_.createBlock(&op->getRegion(0), {}, e_.getI32Type(), e_.getLoc());
  row::YieldOp::create(e_, sweep_.reader.revisit(e_(visit->getArgument(0))).valueOf(value_));
}

Val Selection::firstColumnOf(Val packEntry) {
  const Pack pack = sweep_.reader.revisit(packRanking().position(packEntry));
  const Val best = packRanking().key(packEntry);
  const Vals keys = order_.keys(pack.valueOf(value_));
  Val first = e_.i32(sweep_.map.width - 1);
  for (int lane = sweep_.map.width - 1; lane-- > 0;) {
    const Val inRow = pack.lanesInRow.exists() ? pack.lanesInRow.lane(lane) : Val();
    first = select(both(keys[lane].equals(best), inRow), e_.i32(lane), first);
  }
  return reported(pack.firstColumn + first);
}

SmallVector<Selection::Run> Selection::runsOf(const Tile &tile) {
  SmallVector<Run> runs;
  for (size_t first = 0; first < tile.packs.size(); first += kTileUnroll)
    runs.push_back(Run(tile.packs).drop_front(first).take_front(kTileUnroll));
  return runs;
}

Vals Selection::valuesOf(Run run) const {
  return llvm::map_to_vector<4>(run, [&](const Pack &pack) { return pack.valueOf(value_); });
}

Val Selection::passing(Run run, Val bar) {
  const int width = sweep_.map.width;
  Vals firstColumns;
  Val inRow = e_.i32(0);
  for (auto [nth, pack] : llvm::enumerate(run)) {
    firstColumns.push_back(pack.firstColumn);
    const Val lanes = pack.lanesInRow.exists() ? sweep_.tiling.lanesHeld(pack.firstColumn)
                                               : e_.i32(llvm::maxUIntN(width));
    inRow = inRow | select(pack.valid, lanes, 0) << nth * width;
  }
  return Sieve(order_, listRanking(), bar).passing(valuesOf(run), firstColumns) & inRow;
}

void Selection::list(Run run, Val bits, const CandidateList &list) {
  const int width = sweep_.map.width;
  list.appendLanes(bits, [&](Val lane) {
    const Val key = order_.key(laneAt(valuesOf(run), lane));
    const Val pack = run.front().index + lane / width * sweep_.tiling.streamLength();
    const Val first = pack * width;
    return listRanking().entry(key, first + lane % width);
  });
}

} // namespace samp::compiler
