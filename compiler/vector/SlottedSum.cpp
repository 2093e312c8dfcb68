#include "compiler/vector/SlottedSum.h"

using namespace mlir;

namespace samp::compiler {

using row::kSumSlots;

Val treeSum(Vals terms) {
  for (size_t half = powerOfTwoFrom(static_cast<int64_t>(terms.size())) / 2; half > 0; half /= 2)
    for (size_t low = 0; low < half && low + half < terms.size(); ++low)
      terms[low] = terms[low] + terms[low + half];
  return terms.front();
}

Vals SlottedSum::update(const Vals &state, const Tile &tile) {
  Vals sums = sumTile(tile);
  if (isOneTileOfOneWarp())
    return sums;
  const int lanes = sweep_.map.sumLanes();
  if (sweep_.map.streamLength() / lanes > kSumSlots)
    sums = add(state, sums);
  const Val owner = tile.step % (kSumSlots / (sweep_.map.threads / lanes));
  const Val owns = (sweep_.member % lanes).equals(owner);
  Vals next;
  for (auto [sum, kept] : llvm::zip_equal(sums, state))
    next.push_back(select(owns, sum, kept));
  return next;
}

Vals SlottedSum::merge(const Vals &state) {
  if (isOneTileOfOneWarp())
    return state;
  // Beside a sum that keeps its slots, each half of a warp may fill one.
  const int filled = sweep_.map.streamLength() / sweep_.map.sumLanes();
  const int slots =
      keepsSlots_ ? kSumSlots : std::clamp(powerOfTwoFrom(filled), simt::kWarpSize, kSumSlots);
  SmallVector<Type> types(state.size(), e_.getF32Type());
  types.append(state.size(), simt::sharedArray(e_.getF32Type(), slots));
  return e_(row::TeamSumOp::create(e_, types, Emitter::raw(state), rate_, slots,
                                   sweep_.map.sumLanes(), isActive())
                .getResults());
}

Vals SlottedSum::finish(const Vals &merged) {
  // Whether padding turned a sum of -0 into +0 depends on the team, so always do.
  Vals results = merged;
  if (!isOneTileOfOneWarp())
    results.truncate(merged.size() / 2 + (keepsSlots_ ? 2 : 0));
  for (Val &sum : llvm::drop_begin(results, rate_.exists() ? 1 : 0))
    if (sum.type().isF32())
      sum = sum + 0.0;
  return results;
}

Val SlottedSum::sumOfPacks(const Vals &packs) {
  const Vals sums = llvm::map_to_vector(packs, [](Val pack) { return treeSum(pack.lanes()); });
  return e_.reduce(simt::Combiner::Add, treeSum(sums), sweep_.map.sumLanes());
}

bool SlottedSum::isOneTileOfOneWarp() const {
  return !keepsSlots_ && sweep_.map.warps() == 1 && sweep_.map.tiles() <= 1;
}

} // namespace samp::compiler
