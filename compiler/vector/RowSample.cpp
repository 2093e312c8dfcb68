#include "compiler/vector/RowSample.h"

using namespace mlir;

namespace samp::compiler {

RowSample::RowSample(const SweepContext &sweep, Value value, const Order &order,
                     const Estimate &estimate)
    : sweep_(sweep), e_(sweep.e), estimate_(estimate),
      ranking_(Ranking::compact(order, sweep.map.columns)), firstPack_(estimate.spacing / 2),
      packs_(ceilDiv(sweep.reader.plainPacks(sweep.map.columns) - firstPack_, estimate.spacing)),
      count_(e_.i32(0)) {
  if (sweep.map.columns <= estimate.capacity)
    return;
  const Tiling &tiling = sweep.tiling;
  const Val begin = tiling.firstPack();
  if (tiling.range.exists())
    isTaken_ = tiling.endPack() - begin > estimate.capacity / sweep.map.width;
  // It stops short of the last packs, so that it needs no masks.
  const Val span = sweep.reader.plainPacks(tiling.endColumn()) - begin;
  const Val count = (span + (estimate.spacing - 1 - firstPack_)) / estimate.spacing;
  count_ = select(isTaken_, count, 0);
  cells_ = readCells(value, order);
}

Vals RowSample::readCells(Value value, const Order &order) const {
  constexpr int kPacksInFlight = 4;
  const int threads = sweep_.schedule.team, width = sweep_.map.width;
  const int rounds = ceilDiv(packs_, int64_t{threads} * kPacksInFlight);
  const int together = ceilDiv(packs_, int64_t{threads} * rounds);
  const Val thread = sweep_.member % threads;
  const Val start = sweep_.tiling.firstPack() + firstPack_;
  auto packAt = [&](Val nth) { return min(nth, count_ - 1) * estimate_.spacing + start; };

  // Each lane's best key, and then the first column of its pack. Past the end, the last one
  // repeats.
  auto step = [&](Val first, Vals best) {
    SmallVector<Pack> packs;
    for (int next = 0; next < together; ++next)
      packs.push_back(sweep_.reader.request(packAt(first + thread + next * threads),
                                            {/*mayBeFirst=*/false, false, false}));
    simt::WarpBarrierOp::create(e_);
    sweep_.reader.evaluate(packs);
    for (auto [next, pack] : llvm::enumerate(packs)) {
      const Val exists = first + thread + next * threads < count_;
      for (auto [lane, key] : llvm::enumerate(order.keys(pack.valueOf(value)))) {
        const Val isBetter = both(exists, key > best[lane]);
        best[lane] = select(isBetter, key, best[lane]);
        best[width + lane] = select(isBetter, pack.firstColumn, best[width + lane]);
      }
    }
    return best;
  };
  Vals best(width, e_.i32(0));
  best.append(width, packAt(thread) * width);
  best = e_.forRange(e_.i32(0), count_, together * threads, best, step);

  Vals cells;
  for (int lane = 0; lane < width; ++lane) {
    const Val entry = ranking_.entry(best[lane], best[width + lane] + lane);
    cells.push_back(select(thread < count_, entry, 0));
  }
  return cells;
}

int RowSample::cellsHitBy(int count) const {
  const int threads = sweep_.schedule.team, width = sweep_.map.width;
  if (packs_ <= threads)
    return count;
  const double chance = static_cast<double>(count) / (packs_ * width);
  const double perCell = static_cast<double>(packs_) / threads;
  return static_cast<int>(std::lround(threads * width * (1 - std::pow(1 - chance, perCell))));
}

Val RowSample::findBar() const {
  const Val holders = min(count_, sweep_.schedule.team);
  return e_.make<row::TeamEstimateOp>(ranking_.type(e_), Emitter::raw(cells_), holders, isTaken_,
                                      ranking_.bits(), cellsHitBy(estimate_.rank),
                                      cellsHitBy(estimate_.enough));
}

} // namespace samp::compiler
