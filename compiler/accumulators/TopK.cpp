// `row.top_k`: what a thread remembers of its own packs. compiler/gpu ranks the candidates.

#include "compiler/accumulators/Model.h"
#include "compiler/emit/CandidateList.h"
#include "compiler/emit/SortingNetwork.h"
#include "compiler/gpu/RadixSearch.h"
#include "compiler/kernel/Sweeps.h"
#include "compiler/vector/HeldSelection.h"
#include "compiler/vector/RowSample.h"
#include "compiler/vector/Selection.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;

namespace samp::compiler {
namespace {

/// Up to here, few threads have two packs with candidates.
constexpr int kMaxSparseK = 16;
/// Each has a bit in an i32.
constexpr int kMostSiftedByThread = 32;

bool isInColumnOrder(row::TopKOp op) { return op.getUnsorted() && op.getK() > kMaxThresholdK; }

Vals firstOf(const Vals &buffers) {
  Emitter &e = buffers[0].emitter();
  return {loadOwn(buffers[0], e.i32(0)).to(e.getF32Type()), loadOwn(buffers[1], e.i32(0))};
}

class TopK : public Selection {
public:
  TopK(const SweepContext &sweep, row::TopKOp op)
      : Selection(sweep, op.getValue(), op.getSmallest()), op_(op),
        algorithm_(sweep.schedule.algorithmFor(op.getK())), isLong_(isLong()),
        guard_(algorithm_ == row::Algorithm::Threshold ? e_(op.getGuard()) : Val()) {}

  [[nodiscard]] Val isActive() const override { return isLong_; }

  Vals start() override {
    if (algorithm_ == row::Algorithm::Estimate)
      return startList();
    if (algorithm_ == row::Algorithm::Network)
      return none(columnRanking(), powerOfTwoFrom(op_.getK()));
    if (algorithm_ != row::Algorithm::Threshold)
      return {};
    Vals best = none(packRanking(), 2);
    if (op_.getK() > kMaxSparseK)
      best.push_back(e_.i32(0));
    return best;
  }

  Vals prepare(const Vals &state, function_ref<void()> meanwhile) override {
    if (algorithm_ != row::Algorithm::Estimate)
      return state;
    const RowSample sample(sweep_, value_, order_, estimate());
    meanwhile();
    return {sample.findBar()};
  }

  Vals update(const Vals &state, const Tile &tile) override {
    if (algorithm_ == row::Algorithm::Estimate)
      for (const Run run : runsOf(tile))
        list(run, passing(run, state[0]), list_);
    if (algorithm_ == row::Algorithm::Network)
      return keepBestColumns(state, tile);
    return algorithm_ == row::Algorithm::Threshold ? keepBestPacks(state, tile) : state;
  }

  Vals merge(const Vals &state) override {
    const TileMap &map = sweep_.map;
    const Vals operands = list_.entries.exists() ? Vals{list_.entries, list_.length} : state;
    auto select = row::TeamTopKOp::create(
        e_, ArrayRef(op_.getAccumulatedTypes()).take_front(2), algorithm_, Emitter::raw(operands),
        sweep_.base, map.unroll, map.tileMultiple, isLong_.exists(), range().begin, range().end,
        both(guard_, isLong_), map.columns, map.width, op_.getSmallest());
    if (algorithm_ != row::Algorithm::Network)
      addVisit(select);
    Vals merged = e_(select.getResults());
    if (guard_.exists())
      merged.push_back(e_.make<row::TeamReduceOp>(simt::Combiner::Max, state[0]));
    return merged;
  }

  Vals finish(const Vals &merged) override {
    Vals results{merged[0], merged[1]};
    if (op_.getGuard())
      results.append(e_.ifElse(
          guard_, [&] { return firstOf(merged); },
          [&] {
            const Val value = order_.value(packRanking().key(merged[2]));
            return Vals{value.to(e_.getF32Type()), firstColumnOf(merged[2])};
          }));
    return results;
  }

private:
  Estimate estimate() { return {op_.getK(), sweep_.map.columns}; }

  /// The state is the bar.
  Vals startList() {
    auto list = row::TeamCandidatesOp::create(
        e_, simt::sharedArray(listRanking().type(e_), estimate().capacity),
        simt::sharedArray(e_.getI32Type(), 1));
    list_ = {e_(list.getEntries()), e_(list.getLength())};
    return none(listRanking(), 1);
  }

  /// An unsorted selection sifts a short range, and needs nothing of the sweep then.
  Val isLong() {
    if (!isInColumnOrder(op_))
      return {};
    if (sweep_.map.columns <= kMaxSiftedColumns)
      return e_.i1(false);
    const Val end = sweep_.tiling.endPack();
    return end - sweep_.tiling.firstPack() > kMaxSiftedColumns / sweep_.map.width;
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
  Val isLong_;
  /// Other algorithms fill the buffers anyway.
  Val guard_;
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
    const int64_t columns = op.getParentOp().getColumns();
    // For the best of the threads' packs, or for two more searches each in the list and in sifting.
    const SharedBytes more =
        op.getGuard() ? sharedByReduction(op, 8)
                      : [extra = isInColumnOrder(op) ? 4 * kRadixSearchBytes
                                                     : 0](const Schedule &) { return extra; };
    return {.sharedBytes =
                [=, inWarp = sharedByHeldSelection(op)](const Schedule &schedule) {
                  return sharedBytes(k, columns, inWarp, schedule) + more(schedule);
                },
            .k = k,
            .isUnsorted = isInColumnOrder(op),
            .leastThreads =
                isInColumnOrder(op)
                    ? powerOfTwoFrom(ceilDiv(std::min<int64_t>(columns, kMaxSiftedColumns),
                                             kMostSiftedByThread))
                    : 1};
  }

  static Vals answerFor(row::TopKOp op, Operation *other, const Vals &own) {
    if (op.getUnsorted())
      return {};
    auto first = [&] { return op.getGuard() ? Vals{own[2], own[3]} : firstOf(own); };
    if (auto fewer = dyn_cast<row::TopKOp>(other);
        fewer && fewer.getValue() == op.getValue() && fewer.getSmallest() == op.getSmallest() &&
        fewer.getK() <= op.getK() && !fewer.getUnsorted()) {
      widenGuard(op, fewer.getGuard());
      Vals results{own[0], own[1]};
      if (fewer.getGuard())
        results.append(first());
      return results;
    }
    if (auto best = dyn_cast<row::ArgmaxOp>(other))
      if (best.getValue() == op.getValue() && !op.getSmallest())
        return {first()[1]};
    return {};
  }

  static std::string describe(row::TopKOp op, const Plan &) {
    return "top " + std::to_string(op.getK());
  }

  static std::unique_ptr<Accumulator> lower(row::TopKOp op, const SweepContext &sweep) {
    if (std::unique_ptr<Accumulator> held = op.getGuard() ? nullptr : selectFromHeld(sweep, op))
      return held;
    return std::make_unique<TopK>(sweep, op);
  }
};

} // namespace

void attachTopK(MLIRContext &context) { Description::attach(context); }

} // namespace samp::compiler
