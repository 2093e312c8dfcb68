// `row.top_k`: what a thread remembers of its own packs. compiler/gpu ranks the candidates.

#include "compiler/accumulators/Model.h"
#include "compiler/emit/CandidateList.h"
#include "compiler/emit/SortingNetwork.h"
#include "compiler/kernel/Sweeps.h"
#include "compiler/vector/HeldSelection.h"
#include "compiler/vector/Selection.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;

namespace samp::compiler {
namespace {

/// Up to here, few threads have two packs with candidates.
constexpr int kMaxSparseK = 16;

class TopK : public Selection {
public:
  TopK(const SweepContext &sweep, row::TopKOp op)
      : Selection(sweep, op.getValue(), op.getSmallest()), op_(op),
        algorithm_(sweep.schedule.algorithmFor(op.getK())) {}

  Vals start() override {
    if (algorithm_ == row::Algorithm::Estimate)
      estimateBar();
    if (algorithm_ == row::Algorithm::Network)
      return none(columnRanking(), powerOfTwoFrom(op_.getK()));
    if (algorithm_ != row::Algorithm::Threshold)
      return {};
    Vals best = none(packRanking(), 2);
    if (op_.getK() > kMaxSparseK)
      best.push_back(e_.i32(0));
    return best;
  }

  Vals update(const Vals &state, const Tile &tile) override {
    if (algorithm_ == row::Algorithm::Estimate)
      filter(tile);
    if (algorithm_ == row::Algorithm::Network)
      return keepBestColumns(state, tile);
    return algorithm_ == row::Algorithm::Threshold ? keepBestPacks(state, tile) : state;
  }

  Vals merge(const Vals &state) override {
    const TileMap &map = sweep_.map;
    const Vals operands = bar_.exists() ? Vals{list_.entries, list_.length} : state;
    auto select = row::TeamTopKOp::create(
        e_, op_.getAccumulatedTypes(), algorithm_, Emitter::raw(operands), sweep_.base, map.unroll,
        map.tileMultiple, range().begin, range().end, map.columns, map.width, op_.getSmallest());
    if (algorithm_ != row::Algorithm::Network)
      addVisit(select);
    return e_(select.getResults());
  }

private:
  [[nodiscard]] Ranking listRanking() const { return Ranking::compact(order_, sweep_.map.columns); }

  void estimateBar() {
    const TileMap &map = sweep_.map;
    Type entry = listRanking().type(e_);
    const SmallVector<Type> types{
        entry, simt::sharedArray(entry, Estimate(op_.getK(), map.columns).capacity),
        simt::sharedArray(e_.getI32Type(), 1)};
    auto estimate = row::TeamEstimateOp::create(e_, types, op_.getK(), range().begin, range().end,
                                                map.columns, map.width, op_.getSmallest());
    addVisit(estimate);
    bar_ = e_(estimate.getResult(0));
    list_ = {e_(estimate.getResult(1)), e_(estimate.getResult(2))};
  }

  Val mayReachBar(const Pack &pack) {
    const Val values = pack.valueOf(value_);
    if (op_.getSmallest())
      return listRanking().entry(order_.bestKey(values, pack.lanesInRow), pack.firstColumn) >= bar_;
    // Floats compare in fewer instructions than keys take to build. A NaN on either side passes.
    const Val best = largestLane(values);
    const Val barKey = listRanking().key(bar_);
    const Val barValue = order_.value(barKey);
    // The bar may have the key of -0, which every zero beats, though it compares equal.
    const Val canTie = order_.key(barValue).equals(barKey);
    const Val lastTie = select(canTie, listRanking().position(bar_), sweep_.map.columns);
    const Val losesTie = both(best.equals(barValue), pack.firstColumn > lastTie);
    return ~((best < barValue) | losesTie);
  }

  /// From the cache if that takes one load, which frees the tile's registers.
  Val valuesOf(const Tile &tile, Val stream) {
    if (sweep_.schedule.aligned)
      return sweep_.reader.revisit(tile.packs.front().index + stream * sweep_.tiling.streamLength())
          .valueOf(value_);
    Val values = tile.packs.front().valueOf(value_);
    for (size_t other = 1; other < tile.packs.size(); ++other)
      values = select(stream.equals(other), tile.packs[other].valueOf(value_), values);
    return values;
  }

  /// Lists the columns that reach the bar. Few packs have any, but nearly every warp has such a
  /// pack in each stream. So lanes note theirs, and then all take one at a time.
  void filter(const Tile &tile) {
    Val promising = e_.i32(0);
    for (auto [stream, pack] : llvm::enumerate(tile.packs)) {
      const Val reaches = both(mayReachBar(pack), pack.valid);
      promising = select(reaches, promising | (1 << stream), promising);
    }
    e_.forEachBit(promising, [&](Val stream) {
      const Val values = valuesOf(tile, stream);
      const Val first = tile.packs.front().firstColumn +
                        stream * (sweep_.tiling.streamLength() * sweep_.map.width);
      const bool mayBeCut =
          llvm::any_of(tile.packs, [](auto &pack) { return pack.lanesInRow.exists(); });
      Vals entries, passing;
      for (auto [lane, key] : llvm::enumerate(order_.keys(values))) {
        const Val column = first + lane;
        const Val reaches = entries.emplace_back(listRanking().entry(key, column)) >= bar_;
        passing.push_back(
            both(reaches, mayBeCut ? sweep_.tiling.holds(column, static_cast<int>(lane)) : Val()));
      }
      list_.append(entries, passing);
    });
  }

  /// The entries of a thread's two best packs, and perhaps the head of the third's. They nearly
  /// always show where its candidates are, and save reading the other packs again.
  Vals keepBestPacks(Vals best, const Tile &tile) {
    for (const Pack &pack : tile.packs) {
      const Val entry = packEntry(pack);
      const Val loser = min(best[0], entry);
      if (best.size() > 2)
        best[2] = max(best[2], min(packRanking().head(best[1]), packRanking().head(entry)));
      best[0] = max(best[0], entry);
      best[1] = max(best[1], loser);
    }
    return best;
  }

  Vals keepBestColumns(Vals best, const Tile &tile) {
    Vals entries;
    for (const Pack &pack : tile.packs)
      entries.append(columnEntries(pack, columnRanking()));
    const size_t size = best.size();
    entries.resize(llvm::alignTo(entries.size(), size), none(columnRanking(), 1)[0]);
    for (size_t first = 0; first < entries.size(); first += size) {
      const Vals run = sortDescending(Vals(ArrayRef(entries).slice(first, size)));
      best = matchPattern(best.front().get(), m_Zero()) ? run : mergeLargest(best, run);
    }
    return best;
  }

  row::TopKOp op_;
  row::Algorithm algorithm_;
  Val bar_;
  CandidateList list_;
};

int sharedBytes(int k, int64_t columns, int inWarp, const Schedule &schedule) {
  constexpr int kEntry = 8;
  const int results = 2 * static_cast<int>(llvm::alignTo(4 * int64_t{k}, kPackBytes));
  if (schedule.fitsInWarp())
    return results + inWarp;
  // The constants stand for counters, mailboxes, and arrays with an entry for each warp or pivot.
  if (k > kMaxThresholdK)
    return results + Estimate(k, columns).capacity * kEntry + 2048;
  // Each thread's best, the candidates, and the leaders of each block and of the cluster.
  const int groups = std::max(simt::kWarpSize, 2 * powerOfTwoFrom(k));
  return results + (schedule.team + schedule.capacity + (schedule.cluster + 1) * groups) * kEntry +
         1280;
}

struct Description : AccumulatorModel<Description, row::TopKOp> {
  static AccumulatorTraits traits(row::TopKOp op) {
    const auto k = static_cast<int>(op.getK());
    return {.sharedBytes = std::bind_front(sharedBytes, k, op.getParentOp().getColumns(),
                                           sharedByHeldSelection(op)),
            .k = k};
  }

  static Vals answerFor(row::TopKOp op, Operation *other, const Vals &own) {
    if (auto fewer = dyn_cast<row::TopKOp>(other))
      if (fewer.getValue() == op.getValue() && fewer.getSmallest() == op.getSmallest() &&
          fewer.getK() <= op.getK())
        return own;
    if (auto first = dyn_cast<row::ArgmaxOp>(other))
      if (first.getValue() == op.getValue() && !op.getSmallest())
        return {loadOwn(own[1], own[1].emitter().i32(0))};
    return {};
  }

  static std::string describe(row::TopKOp op, const Plan &) {
    return "top " + std::to_string(op.getK());
  }

  static std::unique_ptr<Accumulator> lower(row::TopKOp op, const SweepContext &sweep) {
    if (std::unique_ptr<Accumulator> held = selectFromHeld(sweep, op))
      return held;
    return std::make_unique<TopK>(sweep, op);
  }
};

} // namespace

void attachTopK(MLIRContext &context) { Description::attach(context); }

} // namespace samp::compiler
