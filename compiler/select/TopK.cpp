// `row.top_k`: the first k entries of the order, as values and columns in two shared buffers.
// ops/Selection.cpp reads the op's results from those.

#include "compiler/accumulators/Model.h"
#include "compiler/emit/Lanes.h"
#include "compiler/emit/MarkPath.h"
#include "compiler/select/ListSelection.h"
#include "compiler/select/RadixSelect.h"
#include "compiler/select/SampledBound.h"
#include "compiler/select/Steps.h"
#include "compiler/select/WarpSelect.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;

namespace samp::compiler {
namespace {

/// Each has a bit in an i32.
constexpr int kMostHeldByThread = 32;

bool isInColumnOrder(row::TopKOp op) { return op.getUnsorted() && op.getK() > kMaxThresholdK; }

/// Whether the whole row is no longer than a usual list of candidates.
bool isTiny(row::TopKOp op) {
  row::SweepOp sweep = op.getParentOp();
  return sweep.getColumns() <= kMaxThresholdK && !sweep.getBegin() && !sweep.getEnd() &&
         !op.getGuard();
}

/// The state is the thread's best packs for a threshold, and the bound for a sample.
class TopK : public ListSelection {
public:
  TopK(const SweepContext &sweep, row::TopKOp op)
      : ListSelection(sweep, op.getValue(), op.getSmallest()), op_(op),
        k_(static_cast<int>(op.getK())), algorithm_(sweep.schedule.algorithmFor(k_, isTiny(op))),
        size_(k_, sweep.map.columns), isLong_(isLong()),
        guard_(algorithm_ == Algorithm::Threshold ? e_(op.getGuard()) : Val()) {}

  [[nodiscard]] Val isActive() const override { return isLong_; }

  Vals start() override {
    if (algorithm_ == Algorithm::Threshold) {
      Vals best = none(packRanking(), 2);
      if (k_ > kMaxSparseK)
        best.push_back(e_.i32(0));
      return best;
    }
    list_ = newList(capacity());
    return none(ranking(), 1);
  }

  Vals prepare(const Vals &state, function_ref<void()> meanwhile) override {
    if (algorithm_ != Algorithm::Sample)
      return state;
    markPath(e_, "guess: a bound from a sample");
    const SampledBound bound(sweep_, value_, order_, size_);
    meanwhile();
    return {bound.find()};
  }

  void digest(const Pack &pack) override {
    if (algorithm_ == Algorithm::Threshold)
      packEntry(pack);
  }

  Vals update(const Vals &state, const Tile &tile) override {
    if (algorithm_ == Algorithm::Sample)
      for (const PackRun &run : runsOf(tile))
        list(run, passing(run, state[0]), list_);
    if (algorithm_ == Algorithm::Whole)
      llvm::for_each(runsOf(tile), std::bind_front(&TopK::listByColumn, this));
    return algorithm_ == Algorithm::Threshold ? keepBestPacks(state, tile) : state;
  }

  Vals merge(const Vals &state) override {
    if (isLong_.exists() && matchPattern(isLong_.get(), m_Zero()))
      return {};
    lists_ = both(both(guard_, isLong_), hasColumns());
    const Val wanted = sweep_.tiling.atMostAll(k_);
    // A search needs a target of at least 1, even in an empty range.
    Guess &guess = guess_.emplace(noGuess(max(wanted, 1), list_.entries));
    if (algorithm_ == Algorithm::Threshold) {
      const SmallVector<Type> types{simt::sharedArray(ranking().type(e_), capacity()),
                                    e_.getI32Type()};
      const Vals listed = visiting<row::TeamThresholdOp>(
          types, Emitter::raw(state), lists_, k_, sweep_.map.unroll, sweep_.map.tileMultiple);
      guess.list = listed[0];
      guess.count = listed[1];
    } else if (algorithm_ == Algorithm::Sample) {
      guess.count =
          e_.make<row::TeamGatherOp>(e_.getI32Type(), list_.entries, list_.length, lists_);
      guess.lowest = state[0];
    } else if (algorithm_ == Algorithm::Whole) {
      // Only for its barrier.
      row::TeamGatherOp::create(e_, e_.getI32Type(), list_.entries, list_.length, lists_);
      guess.count = e_.i32(sweep_.map.columns);
    }
    if (!guard_.exists())
      return {};
    return {e_.make<row::TeamReduceOp>(simt::Combiner::Max, state[0])};
  }

  Vals finish(const Vals &merged) override {
    const Val count = guess_ ? searched()[0] : Val();
    Vals results = visiting<row::TeamTopKOp>(
        ArrayRef(op_.getAccumulatedTypes()).take_front(2), guess_ ? guess_->list : Val(), count,
        lists_, isLong_.exists() ? both(~isLong_, hasColumns()) : Val(), sweep_.base);
    if (op_.getGuard())
      results.append(e_.ifElse(
          guard_, [&] { return firstOf(results); },
          [&] {
            const Val value = order_.value(packRanking().key(merged[0]));
            return Vals{value.to(e_.getF32Type()), firstColumnOf(merged[0])};
          }));
    return results;
  }

private:
  /// A list that has from k entries to its capacity is all that sorting needs.
  Val needsSearch() override {
    if (algorithm_ == Algorithm::Radix)
      return both(e_.i1(true), lists_);
    if (sweep_.map.columns <= capacity())
      return e_.i1(false);
    // The comparison is unsigned, so too few entries wrap around and count as too many.
    const Val wanted = sweep_.tiling.atMostAll(k_), spare = guess_->count - wanted;
    return both(spare > e_.i32(capacity()) - wanted, lists_);
  }

  void listByColumn(const PackRun &run) {
    forEachLane(run.inRow, {}, [&](Val lane, Val, const Vals &) {
      const Val entry = run.entryAt(order_, ranking(), lane);
      e_.store(entry, list_.entries, ranking().position(entry));
      return Vals();
    });
  }

  [[nodiscard]] int capacity() const {
    if (algorithm_ == Algorithm::Whole)
      return kMaxThresholdK;
    return k_ <= kMaxThresholdK ? sweep_.schedule.capacity : size_.capacity;
  }

  /// A threshold and a short range load some pack in any case, which a row may not have.
  [[nodiscard]] Val hasColumns() const {
    const Val end = sweep_.tiling.range.end;
    return end.exists() && (k_ <= kMaxThresholdK || isLong_.exists()) ? end > 0 : Val();
  }

  /// An unsorted selection holds a short range in registers, and needs nothing of the sweep then.
  Val isLong() {
    if (!isInColumnOrder(op_))
      return {};
    if (sweep_.map.columns <= kMaxShortRange)
      return e_.i1(false);
    const Val end = sweep_.tiling.endPack();
    return end - sweep_.tiling.firstPack() > kMaxShortRange / sweep_.map.width;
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

  row::TopKOp op_;
  int k_;
  Algorithm algorithm_;
  SampleSize size_;
  Val isLong_;
  /// Other algorithms fill the buffers anyway.
  Val guard_;
  CandidateList list_;
  /// Whether this row's results come from the list.
  Val lists_;
};

int sharedBytes(int k, int64_t columns, int inWarp, Algorithm algorithm, const Schedule &schedule) {
  constexpr int kEntry = 8;
  const int results = 2 * static_cast<int>(llvm::alignTo(4 * int64_t{k}, kPackBytes));
  if (schedule.fitsInWarp())
    return results + inWarp;
  // The constants stand for counters, mailboxes, and arrays with an entry for each warp or pivot.
  if (algorithm == Algorithm::Whole)
    return results + kMaxThresholdK * kEntry + 512;
  if (k > kMaxThresholdK)
    return results + SampleSize(k, columns).capacity * kEntry + 2048;
  // Each thread's best, the candidates, and the leaders of each block and of the cluster.
  const int groups = std::max(simt::kWarpSize, 2 * powerOfTwoFrom(k));
  return results + (schedule.team + schedule.capacity + (schedule.cluster + 1) * groups) * kEntry +
         1440;
}

struct Description : AccumulatorModel<Description, row::TopKOp> {
  static AccumulatorTraits traits(row::TopKOp op) {
    const auto k = static_cast<int>(op.getK());
    row::SweepOp sweep = op.getParentOp();
    const int64_t columns = sweep.getColumns();
    const bool mayBeShort =
        isInColumnOrder(op) && (columns <= kMaxShortRange || sweep.getBegin() || sweep.getEnd());
    // For the best of the threads' packs, or for two more histograms each in the list and in a
    // short range.
    const SharedBytes more =
        op.getGuard() ? sharedByReduction(op, 8)
                      : [extra = isInColumnOrder(op) ? 4 * kHistogramBytes : 0](const Schedule &) {
                          return extra;
                        };
    return {.sharedBytes =
                [=, inWarp = sharedInWarp(op), tiny = isTiny(op)](const Schedule &schedule) {
                  return sharedBytes(k, columns, inWarp, schedule.algorithmFor(k, tiny), schedule) +
                         more(schedule);
                },
            .k = k,
            .isUnsorted = isInColumnOrder(op),
            .isTiny = isTiny(op),
            .leastThreads = mayBeShort
                                ? powerOfTwoFrom(ceilDiv(std::min<int64_t>(columns, kMaxShortRange),
                                                         kMostHeldByThread))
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
    if (sweep.schedule.fitsInWarp())
      return selectInWarp(sweep, op);
    return std::make_unique<TopK>(sweep, op);
  }
};

} // namespace

void attachTopK(MLIRContext &context) { Description::attach(context); }

} // namespace samp::compiler
