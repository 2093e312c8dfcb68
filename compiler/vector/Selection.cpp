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

/// As bits.
Val Selection::lanesInRow(const Pack &pack) {
  const int width = sweep_.map.width;
  auto lanesBelow = [&](Val column) {
    const Val count = min(max(column, pack.firstColumn) - pack.firstColumn, width);
    return (e_.i32(1) << count) - 1;
  };
  Val lanes = e_.i32(llvm::maxUIntN(width));
  if (pack.lanesInRow.exists()) {
    lanes = lanesBelow(sweep_.tiling.endColumn());
    if (range().begin.exists())
      lanes = lanes & ~lanesBelow(range().begin);
  }
  return select(pack.valid, lanes, 0);
}

Val Selection::passing(Run run, Val bar) {
  Vals values, firstColumns;
  Val inRow = e_.i32(0);
  for (auto [nth, pack] : llvm::enumerate(run)) {
    values.push_back(pack.valueOf(value_));
    firstColumns.push_back(pack.firstColumn);
    inRow = inRow | lanesInRow(pack) << nth * sweep_.map.width;
  }
  return Sieve(order_, listRanking(), bar).passing(values, firstColumns) & inRow;
}

/// Few columns pass, but nearly every warp has one in each pack. So all lanes take one at a time.
Vals Selection::forEachColumn(Run run, Val bits, const Vals &state,
                              function_ref<Vals(Val, Val, const Vals &)> step) {
  const int width = sweep_.map.width;
  const Vals values =
      llvm::map_to_vector<4>(run, [&](const Pack &pack) { return pack.valueOf(value_); });
  return forEachLane(bits, state, [&](Val lane, Val, const Vals &carried) {
    const Val pack = run.front().index + lane / width * sweep_.tiling.streamLength();
    const Val first = pack * width;
    const Val column = first + lane % width;
    return step(laneAt(values, lane), column, carried);
  });
}

void Selection::list(Run run, Val bits, const CandidateList &list) {
  list.reserve(countBits(bits), [&](Val first) {
    forEachColumn(run, bits, {first}, [&](Val value, Val column, const Vals &slot) {
      e_.store(listRanking().entry(order_.key(value), column), list.entries, slot[0]);
      return Vals{slot[0] + 1};
    });
  });
}

} // namespace samp::compiler
