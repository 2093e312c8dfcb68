#include "compiler/vector/Selection.h"

#include "compiler/emit/Lanes.h"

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

Val Selection::mayReach(const Pack &pack, Val bar) {
  const Val values = pack.valueOf(value_);
  if (smallest_)
    return listRanking().entry(order_.bestKey(values, pack.lanesInRow), pack.firstColumn) >= bar;
  // Floats compare in fewer instructions than keys take to build. A NaN on either side passes.
  const Val best = largestLane(values);
  const Val barKey = listRanking().key(bar);
  const Val barValue = order_.value(barKey);
  // The bar may have the key of -0, which every zero beats, though it compares equal.
  const Val canTie = order_.key(barValue).equals(barKey);
  const Val lastTie = select(canTie, listRanking().position(bar), sweep_.map.columns);
  const Val losesTie = both(best.equals(barValue), pack.firstColumn > lastTie);
  return ~((best < barValue) | losesTie);
}

/// From the cache if that takes one load, which frees the tile's registers.
Val Selection::valuesOf(const Tile &tile, Val stream) {
  if (sweep_.schedule.aligned)
    return sweep_.reader.revisit(tile.packs.front().index + stream * sweep_.tiling.streamLength())
        .valueOf(value_);
  Val values = tile.packs.front().valueOf(value_);
  for (size_t other = 1; other < tile.packs.size(); ++other)
    values = select(stream.equals(other), tile.packs[other].valueOf(value_), values);
  return values;
}

Vals Selection::forPacksReaching(const Tile &tile, Val bar, const Vals &state, PackStep step) {
  Val promising = e_.i32(0);
  for (auto [stream, pack] : llvm::enumerate(tile.packs)) {
    const Val reaches = both(mayReach(pack, bar), pack.valid);
    promising = select(reaches, promising | (1 << stream), promising);
  }
  const bool mayBeCut =
      llvm::any_of(tile.packs, [](auto &pack) { return pack.lanesInRow.exists(); });
  return forEachLane(promising, state, [&](Val stream, Val, const Vals &carried) {
    const Val values = valuesOf(tile, stream);
    const Val first =
        tile.packs.front().firstColumn + stream * (sweep_.tiling.streamLength() * sweep_.map.width);
    Vals entries, reaching;
    for (auto [lane, key] : llvm::enumerate(order_.keys(values))) {
      const Val column = first + lane;
      const Val reaches = entries.emplace_back(listRanking().entry(key, column)) >= bar;
      reaching.push_back(
          both(reaches, mayBeCut ? sweep_.tiling.holds(column, static_cast<int>(lane)) : Val()));
    }
    return step(values, entries, reaching, carried);
  });
}

} // namespace samp::compiler
