// The bar for a large k: an entry of a sample of the row, with a chosen rank in it.

#include "compiler/gpu/Candidates.h"
#include "compiler/gpu/RadixSearch.h"

using namespace mlir;

namespace samp::compiler {
namespace {

class BarEstimator {
public:
  BarEstimator(const Visitor &row, const Estimate &estimate)
      : row_(row), team_(row.team), e_(row.e), estimate_(estimate), type_(row.ranking.type(e_)),
        firstPack_(estimate.spacing / 2),
        packs_(ceilDiv(row.map.packs() - firstPack_, estimate.spacing)) {}

  Val run() {
    const Vals cells = readSample();
    const int rank = cellsHitBy(estimate_.rank);
    const RadixSource source = [&](EntryConsumer consume) {
      consume(llvm::map_to_vector(cells, [](Val entry) { return Column{.entry = entry}; }));
    };
    const Bar bar = searchByRadix(team_, source, spanOfBest(cells, rank), e_.i32(rank),
                                  e_.i32(cellsHitBy(estimate_.enough)));
    return max(bar.entry, 1);
  }

private:
  /// A thread keeps a *cell* for each lane of a pack, with the best entry that it saw there. So the
  /// sample is read once, however many digits the search takes.
  Vals readSample() {
    constexpr int kPacksInFlight = 4;
    const int threads = team_.threads();
    const int rounds = ceilDiv(packs_, int64_t{threads} * kPacksInFlight);
    const int together = ceilDiv(packs_, int64_t{threads} * rounds);
    const Vals empty(row_.map.width, e_.constant(type_, 0));
    const Val start = row_.tiling.firstPack() + firstPack_;
    const Val count = (row_.tiling.endPack() + (estimate_.spacing - 1) - start) / estimate_.spacing;
    return e_.forRange(e_.i32(0), count, together * threads, empty, [&](Val first, Vals cells) {
      SmallVector<std::pair<Val, Visitor::Request>> requests;
      for (int next = 0; next < together; ++next) {
        const Val index = first + team_.thread() + next * threads;
        requests.emplace_back(index,
                              row_.request(min(index, count - 1) * estimate_.spacing + start));
      }
      simt::WarpBarrierOp::create(e_);
      for (auto &[index, request] : requests) {
        const Val exists = index < count;
        for (auto [cell, column] : llvm::zip_equal(cells, row_.evaluate(std::move(request))))
          cell = max(cell, select(both(exists, column.inRow), column.entry, 0));
      }
      return cells;
    });
  }

  /// How many cells the sample's best `count` entries are likely to be in.
  [[nodiscard]] int cellsHitBy(int count) const {
    if (packs_ <= team_.threads())
      return count;
    const double chance = static_cast<double>(count) / (packs_ * row_.map.width);
    const double perCell = static_cast<double>(packs_) / team_.threads();
    return static_cast<int>(
        std::lround(team_.threads() * row_.map.width * (1 - std::pow(1 - chance, perCell))));
  }

  /// A narrow span with the best `rank` cells, so that one digit is usually enough. Of that many
  /// groups of threads, each has a cell that reaches the least group's best.
  Span spanOfBest(const Vals &cells, int rank) {
    const int holders = std::min(packs_, team_.threads());
    if (holders < rank)
      return Span::whole(e_, row_.ranking);
    const int lanes = std::min<int>(simt::kWarpSize, llvm::bit_floor<unsigned>(holders / rank));

    const int rest = row_.ranking.bits() - 32;
    Val best = e_.i32(0);
    for (const Val cell : cells)
      best = max(best, row_.ranking.head(cell));
    const Val ofGroup = e_.reduce(simt::Combiner::Max, best, lanes);
    const auto [least, largest] =
        rangeInBlock(team_, select(team_.thread() < holders / lanes * lanes, ofGroup, -1), best);
    return {least.to(type_) << rest, max(bitWidth(largest - least), 1) + rest};
  }

  const Visitor &row_;
  Team &team_;
  Emitter &e_;
  const Estimate &estimate_;
  Type type_;
  /// Of the sample. It skips the row's start, whose columns are often special.
  int firstPack_;
  int packs_;
};

} // namespace

Vals estimateBar(Team &team, row::TeamEstimateOp op) {
  const Visitor row(team, op);
  Type entry = row.ranking.type(row.e);
  const Estimate estimate(op.getK(), row.map.columns);
  const CandidateList list = allocateList(team, entry, estimate.capacity);
  auto takeAll = [&] {
    team.blockBarrier();
    return Vals{row.e.constant(entry, 1)};
  };
  if (row.map.columns <= estimate.capacity)
    return {takeAll()[0], list.entries, list.length};
  Val isLong;
  if (row.tiling.range.exists()) {
    const Val end = row.tiling.endPack();
    isLong = end - row.tiling.firstPack() > estimate.capacity / row.map.width;
  }
  const Val bar = row.e.ifElse(
      both(isLong, row.e(op.getGuard())), [&] { return Vals{BarEstimator(row, estimate).run()}; },
      takeAll)[0];
  return {bar, list.entries, list.length};
}

} // namespace samp::compiler
