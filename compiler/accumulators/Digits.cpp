// `row.count_digits` and `row.sort_digits`: a block's part in one pass of a radix sort.

#include "compiler/accumulators/Model.h"
#include "compiler/vector/OwnBuffer.h"

using namespace mlir;

namespace samp::compiler {
namespace {

using row::kDigits;
using simt::kWarpSize;

/// Counts the digits in each of a few equal parts of the row.
class CountDigits : public Accumulator {
public:
  CountDigits(const SweepContext &sweep, Value digit, int parts)
      : Accumulator(sweep), digit_(digit), parts_(parts), share_(sweep.map.columns / parts) {}

  Vals start() override {
    const Val counts = newBuffer(e_, e_.getI32Type(), int64_t{parts_} * kDigits);
    e_.forEach(sweep_.member, sizeOf(counts), sweep_.map.threads,
               [&](Val place) { e_.store(e_.i32(0), counts, place); });
    counts_ = published(counts);
    return {};
  }

  Vals update(const Vals &state, const Tile &tile) override {
    for (const Pack &pack : tile.packs)
      e_.ifThen(pack.valid, [&] { count(pack.valueOf(digit_).lane(0), pack.firstColumn); });
    return state;
  }

  Vals merge(const Vals &) override { return {published(counts_)}; }

protected:
  virtual void count(Val digit, Val column) {
    e_.atomicAdd(e_.i32(1), counts_, parts_ > 1 ? column / share_ * kDigits + digit : digit);
  }

  Value digit_;
  int parts_;
  int share_;
  Val counts_;
};

/// Each warp has a part. The counts tell where its columns of each digit go, and it then hands out
/// those places, to 32 columns at a time.
class SortDigits : public CountDigits {
public:
  SortDigits(const SweepContext &sweep, row::SortDigitsOp op)
      : CountDigits(sweep, op.getDigit(), sweep.map.warps()) {}

  Vals start() override {
    digits_ = newBuffer(e_, e_.getI8Type(), sweep_.map.columns);
    return CountDigits::start();
  }

  Vals merge(const Vals &) override { return {published(counts_), published(digits_)}; }

  Vals mergeAlone(const Vals &, const Vals &merged) override {
    const Val totals = sumParts(merged[0]);
    const Val starts = startsOf(totals);
    return {order(merged[1], published(merged[0]), starts), starts};
  }

private:
  void count(Val digit, Val column) override {
    e_.store(digit.to(e_.getI8Type()), digits_, column);
    CountDigits::count(digit, column);
  }

  /// Replaces each count by that of the earlier parts, and gives each digit's total.
  Val sumParts(Val counts) {
    const Val totals = newBuffer(e_, e_.getI32Type(), kDigits);
    e_.forEach(sweep_.member, kDigits, sweep_.map.threads, [&](Val digit) {
      e_.store(replaceBySumsBefore(counts, digit, kDigits, parts_, [&](Val) { return e_.i32(0); }),
               totals, digit);
    });
    return published(totals);
  }

  Val startsOf(Val totals) {
    constexpr int kOfLane = kDigits / kWarpSize;
    e_.ifThen(sweep_.member < kWarpSize, [&] {
      replaceBySumsBefore(totals, sweep_.member * kOfLane, 1, kOfLane,
                          [&](Val own) { return e_.runningSum(own, sweep_.member) - own; });
    });
    return published(totals);
  }

  /// For so many evenly spaced entries. The sums start from a function of their total. Gives the
  /// end.
  Val replaceBySumsBefore(Val array, Val first, int spacing, int entries,
                          function_ref<Val(Val total)> start) {
    Vals terms;
    for (int nth = 0; nth < entries; ++nth)
      terms.push_back(e_.load(array, first + nth * spacing));
    Val sum = start(combineAll(simt::Combiner::Add, terms));
    for (auto [nth, term] : llvm::enumerate(terms)) {
      e_.store(sum, array, first + nth * spacing);
      sum = sum + term;
    }
    return sum;
  }

  Val order(Val digits, Val counts, Val starts) {
    const Val columns = newBuffer(e_, e_.getI16Type(), sweep_.map.columns);
    const Val warp = sweep_.member / kWarpSize, lane = sweep_.member % kWarpSize;
    const Val first = warp * share_ + lane;
    const Val lanesBefore = (e_.i32(1) << lane) - 1;
    e_.forEach(e_.i32(0), share_, kWarpSize, [&](Val step) {
      const Val digit = e_.load(digits, first + step).to(e_.getI32Type());
      const Val peers = lanesWith(digit);
      const Val before = countBits(peers & lanesBefore);
      const Val counter = warp * kDigits + digit;
      const Val taken = e_.load(counts, counter);
      simt::WarpBarrierOp::create(e_);
      e_.ifThen(before.equals(0), [&] { e_.store(taken + countBits(peers), counts, counter); });
      simt::WarpBarrierOp::create(e_);
      const Val place = e_.load(starts, digit) + taken + before;
      e_.store((first + step).to(e_.getI16Type()), columns, place);
    });
    return published(columns);
  }

  /// A bit for each lane that has the same digit.
  Val lanesWith(Val digit) {
    Val peers = e_.i32(-1);
    for (int place = 0; place < row::kDigitBits; ++place) {
      const Val isSet = (digit & (1 << place)).differs(0);
      const Val set = e_.make<simt::BallotOp>(e_.getI32Type(), isSet);
      peers = peers & select(isSet, set, ~set);
    }
    return peers;
  }

  Val digits_;
};

struct Counting : AccumulatorModel<Counting, row::CountDigitsOp> {
  static AccumulatorTraits traits(row::CountDigitsOp op) {
    return {.sharedBytes = sharedByResult(op), .takesSingleColumns = true, .staysInBlock = true};
  }

  static std::string describe(row::CountDigitsOp, const Plan &) { return "count digits"; }

  static std::unique_ptr<Accumulator> lower(row::CountDigitsOp op, const SweepContext &sweep) {
    return std::make_unique<CountDigits>(sweep, op.getDigit(), 1);
  }
};

struct Sorting : AccumulatorModel<Sorting, row::SortDigitsOp> {
  static AccumulatorTraits traits(row::SortDigitsOp op) {
    const auto columns = static_cast<int>(op.getParentOp().getColumns());
    return {.sharedBytes =
                [=](const Schedule &schedule) {
                  return 3 * columns + 4 * kDigits * (ceilDiv(schedule.team, kWarpSize) + 1);
                },
            .takesSingleColumns = true,
            .staysInBlock = true,
            .leastThreads = 2 * kWarpSize};
  }

  static std::string describe(row::SortDigitsOp, const Plan &) { return "sort by a digit"; }

  static std::unique_ptr<Accumulator> lower(row::SortDigitsOp op, const SweepContext &sweep) {
    return std::make_unique<SortDigits>(sweep, op);
  }
};

} // namespace

void attachDigits(MLIRContext &context) {
  Counting::attach(context);
  Sorting::attach(context);
}

} // namespace samp::compiler
