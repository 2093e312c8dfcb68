// Raises a bar digit by digit. Entries are distinct, so at the last digit it is one of them.
// Weights are integers, so the order in which threads add them does not matter.

#include "compiler/gpu/Visitor.h"
#include "mlir/Dialect/Math/IR/Math.h"

using namespace mlir;

namespace samp::compiler {
namespace {

using simt::kWarpSize;

/// A warp searches this many bins in two steps, one for each half of the digit.
constexpr int kDigitBits = 10;
constexpr int kBins = 1 << kDigitBits;
static_assert(kBins * 8 <= kHistogramBytes);

class RadixSearch {
public:
  RadixSearch(const Visitor &row, int spacing, Val target)
      : row_(row), team_(row.team), e_(row.e), spacing_(spacing), target_(target),
        type_(row.ranking.type(e_)), weighted_(target.type().isInteger(64)),
        bins_(team_.histogram()), runs_(team_.allocate(target.type(), kWarpSize)) {}

  Bar run(Val enough) {
    enum : uint8_t { Entry, OpenBits, Above, Reaching };
    const Val unknown = e_.constant(target_.type(), weighted_ ? -1 : row_.map.columns);
    const Vals found = e_.whileLoop(
        {e_.constant(type_, 0), e_.i32(row_.ranking.bits()), e_.constant(target_.type(), 0),
         unknown},
        [&](const Vals &state) { return both(state[Reaching] > enough, state[OpenBits] > 0); },
        [&](const Vals &state) {
          const Val shift = state[OpenBits] - min(state[OpenBits], kDigitBits);
          weighDigits(state[Entry], shift, state[OpenBits] - shift);
          const Bin bin = findBin(state[Above]);
          team_.blockBarrier();
          const Val raised = bin.index.to(type_) << shift.to(type_);
          return Vals{state[Entry] | raised, shift, bin.above, bin.reaching};
        });
    return {found[Entry], found[Reaching]};
  }

private:
  /// The bin in which the target is reached, and the weight above it, and in or above it.
  struct Bin {
    Val index;
    Val above;
    Val reaching;
  };

  /// Weighs each next digit of the entries that start with the bar's digits.
  void weighDigits(Val bar, Val shift, Val digitBits) {
    e_.forEach(team_.thread(), weighted_ ? 2 * kBins : kBins, team_.threads(),
               [&](Val bin) { e_.store(e_.i32(0), bins_, bin); });
    team_.blockBarrier();
    const Val digits = e_.constant(type_, 1) << digitBits.to(type_);
    row_.visitAll(spacing_, [&](ArrayRef<Column> columns) {
      for (const Column &column : columns) {
        const Val digit = (column.entry ^ bar) >> shift.to(type_);
        e_.ifThen(both(digit < digits, column.inRow),
                  [&] { add(digit.to(e_.getI32Type()), column.weight); });
      }
    });
    team_.blockBarrier();
  }

  /// Shared memory has no native atomic on 64 bits, so a weight goes in as halves, with a carry.
  void add(Val bin, Val weight) {
    if (!weighted_) {
      e_.atomicAdd(e_.i32(1), bins_, bin);
      return;
    }
    const Val low = weight.to(e_.getI32Type());
    e_.ifThen(weight.differs(0), [&] {
      const Val carry = (e_.atomicAdd(low, bins_, bin) + low < low).to(e_.getI32Type());
      const Val high = (weight >> 32).to(e_.getI32Type()) + carry;
      e_.ifThen(high.differs(0), [&] { e_.atomicAdd(high, bins_, bin + kBins); });
    });
  }

  Val weightOf(Val bin) {
    const Val low = e_.load(bins_, bin).to(target_.type());
    return weighted_ ? low | e_.load(bins_, bin + kBins).to(target_.type()) << 32 : low;
  }

  /// First the run of 32 bins, then the bin. Lanes take them from the top.
  Bin findBin(Val above) {
    const Val lane = team_.lane();
    e_.forEach(team_.warp(), kWarpSize, team_.threads() / kWarpSize, [&](Val run) {
      const Val total = e_.reduce(simt::Combiner::Add, weightOf(run * kWarpSize + lane), kWarpSize);
      e_.ifThen(lane.equals(0), [&] { e_.store(total, runs_, run); });
    });
    team_.blockBarrier();
    const Val fromTop = lane ^ (kWarpSize - 1);
    const Bin coarse = findAmongLanes(e_.load(runs_, fromTop), above);
    const Val first = coarse.index * kWarpSize;
    Bin fine = findAmongLanes(weightOf(first + fromTop), coarse.above);
    fine.index = first + fine.index;
    return fine;
  }

  /// If even all of them fall short of the target, the lowest.
  Bin findAmongLanes(Val weight, Val above) {
    const Val reaching = e_.runningSum(weight, team_.lane()) + above;
    const Val falling = e_.make<simt::BallotOp>(e_.getI32Type(), reaching < target_);
    const Val lane = min(e_.make<math::CtPopOp>(falling), kWarpSize - 1);
    return {lane ^ (kWarpSize - 1), e_.shuffle(reaching - weight, lane),
            e_.shuffle(reaching, lane)};
  }

  const Visitor &row_;
  Team &team_;
  Emitter &e_;
  int spacing_;
  Val target_;
  Type type_;
  bool weighted_;
  Val bins_;
  Val runs_;
};

} // namespace

Bar searchByRadix(const Visitor &row, int spacing, Val target, Val enough) {
  return RadixSearch(row, spacing, target).run(enough);
}

Vals lower(Team &team, row::TeamCutOp op) {
  const Visitor row(team, op);
  Emitter &e = row.e;
  const Val bar = searchByRadix(row, 1, e(op.getTarget()), e(op.getTarget())).entry;
  // A bar that stopped early may be no float's key: then it is below that of -inf, and reads NaN.
  const Val value = row.order.value(row.ranking.key(bar)).to(e.getF32Type());
  return {select(value.equals(value), value, -std::numeric_limits<double>::infinity()),
          row.ranking.position(bar) + 1};
}

} // namespace samp::compiler
