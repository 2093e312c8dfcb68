// Weights are integers, so the order in which threads add them does not matter.

#include "compiler/gpu/RadixSearch.h"

#include "compiler/gpu/Merge.h"
#include "mlir/Dialect/Math/IR/Math.h"

using namespace mlir;

namespace samp::compiler {
namespace {

using simt::kWarpSize;

/// A warp searches this many bins in two steps, one for each half of the digit.
constexpr int kDigitBits = 10;
constexpr int kBins = 1 << kDigitBits;
static_assert(kBins * 8 <= kScratchBytes);

class RadixSearch {
public:
  RadixSearch(Team &team, const RadixSource &source, Val target)
      : team_(team), e_(team.emitter()), source_(source), target_(target),
        weighted_(target.type().isInteger(64)), bins_(team.scratch(e_.getI32Type(), 2 * kBins)),
        runs_(team.allocate(target.type(), kWarpSize)), found_(team.allocate(target.type(), 3)) {}

  Bar run(Span span, Val enough) {
    enum : uint8_t { Entry, OpenBits, Above, Reaching };
    Type type = span.lowest.type();
    const Val unknown = e_.constant(target_.type(), -1);
    const Vals found = e_.whileLoop(
        {span.lowest, span.bits, e_.constant(target_.type(), 0), unknown},
        [&](const Vals &state) { return both(state[Reaching] > enough, state[OpenBits] > 0); },
        [&](const Vals &state) {
          const Val shift = state[OpenBits] - min(state[OpenBits], kDigitBits);
          weighDigits(state[Entry], shift, state[OpenBits] - shift, span.isWhole);
          const Bin bin = findBin(state[Above]);
          const Val raised = bin.index.to(type) << shift.to(type);
          return Vals{state[Entry] + raised, shift, bin.above, bin.reaching};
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

  /// Weighs the entries from the bar on by the next digit of their distance from it.
  void weighDigits(Val bar, Val shift, Val digitBits, bool cannotWrap) {
    e_.forEach(team_.thread(), weighted_ ? 2 * kBins : kBins, team_.threads(),
               [&](Val bin) { e_.store(e_.i32(0), bins_, bin); });
    team_.blockBarrier();
    Type type = bar.type();
    const Val digits = e_.constant(type, 1) << digitBits.to(type);
    source_([&](ArrayRef<Column> columns) {
      for (const Column &column : columns) {
        const Val digit = (column.entry - bar) >> shift.to(type);
        const Val counts =
            both(both(cannotWrap ? Val() : column.entry >= bar, digit < digits), column.inRow);
        // A spare bin for the others takes fewer instructions than a branch.
        if (cannotWrap && !weighted_)
          add(select(counts, digit.to(e_.getI32Type()), kBins), {});
        else
          e_.ifThen(counts, [&] { add(digit.to(e_.getI32Type()), column.weight); });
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
    // One warp does it, since those of a large block would queue for the shuffles.
    e_.ifThen(team_.warp().equals(0), [&] {
      const Val fromTop = lane ^ (kWarpSize - 1);
      const Bin coarse = findAmongLanes(e_.load(runs_, fromTop), above);
      const Val first = coarse.index * kWarpSize;
      const Bin fine = findAmongLanes(weightOf(first + fromTop), coarse.above);
      e_.ifThen(lane.equals(0), [&] {
        for (auto [place, part] :
             llvm::enumerate(Vals{first + fine.index, fine.above, fine.reaching}))
          e_.store(part.to(target_.type()), found_, place);
      });
    });
    team_.blockBarrier();
    return {e_.load(found_, 0), e_.load(found_, 1), e_.load(found_, 2)};
  }

  /// If even all of them fall short of the target, the lowest.
  Bin findAmongLanes(Val weight, Val above) {
    const Val reaching = e_.runningSum(weight, team_.lane()) + above;
    const Val falling = e_.make<simt::BallotOp>(e_.getI32Type(), reaching < target_);
    const Val lane = min(e_.make<math::CtPopOp>(falling), kWarpSize - 1);
    return {lane ^ (kWarpSize - 1), e_.shuffle(reaching - weight, lane),
            e_.shuffle(reaching, lane)};
  }

  Team &team_;
  Emitter &e_;
  const RadixSource &source_;
  Val target_;
  bool weighted_;
  Val bins_;
  Val runs_;
  Val found_;
};

} // namespace

Bar searchByRadix(Team &team, const RadixSource &source, Span span, Val target, Val enough) {
  return RadixSearch(team, source, target).run(span, enough);
}

Bar searchByRadix(const Visitor &row, Val target, Val enough) {
  return searchByRadix(
      row.team, [&](EntryConsumer consume) { row.visitAll(consume); },
      Span::whole(row.e, row.ranking), target, enough);
}

} // namespace samp::compiler
