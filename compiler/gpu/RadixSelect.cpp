// Raises a bar digit by digit, until the entries that reach it fit the list. Entries are distinct,
// so that ends at the last digit at the latest, with exactly k.

#include "compiler/gpu/Candidates.h"
#include "mlir/Dialect/Math/IR/Math.h"

using namespace mlir;

namespace samp::compiler {
namespace {

using simt::kWarpSize;

/// A warp searches this many bins in two steps, one for each half of the digit.
constexpr int kDigitBits = 10;
constexpr int kBins = 1 << kDigitBits;

class RadixSelect {
public:
  RadixSelect(const SelectContext &context, Candidates &candidates)
      : context_(context), team_(context.team), e_(context.e), candidates_(candidates),
        type_(context.columns.type(e_)) {}

  Val run() {
    const Val bins = team_.allocate(e_.getI32Type(), kBins);
    enum : uint8_t { Bar, OpenBits, Above, Reaching };
    const Vals found = e_.whileLoop(
        {e_.constant(type_, 0), e_.i32(context_.columns.bits()), e_.i32(0),
         e_.i32(context_.map.columns)},
        [&](const Vals &state) { return state[Reaching] > candidates_.capacity(); },
        [&](const Vals &state) {
          const Val shift = state[OpenBits] - min(state[OpenBits], kDigitBits);
          countDigits(bins, state[Bar], shift, state[OpenBits] - shift);
          const Bin bin = findBin(bins, state[Above]);
          team_.blockBarrier();
          const Val raised = bin.index.to(type_) << shift.to(type_);
          return Vals{state[Bar] | raised, shift, bin.above, bin.reaching};
        });

    candidates_.clear();
    team_.blockBarrier();
    forEachPack([&](Val pack) {
      candidates_.offer(pack, [&](const SelectContext::Column &column) {
        return context_.columns.entry(column.key, column.index) >= found[Bar];
      });
    });
    team_.blockBarrier();
    return found[Reaching];
  }

private:
  /// The bin that holds the k-th entry, and the entries of the row above it, and in or above it.
  struct Bin {
    Val index;
    Val above;
    Val reaching;
  };

  void forEachPack(function_ref<void(Val)> body) {
    e_.forEach(team_.thread(), context_.map.packs(), team_.threads(), body);
  }

  /// Counts the next digit of the entries that start with the bar's digits.
  void countDigits(Val bins, Val bar, Val shift, Val digitBits) {
    e_.forEach(team_.thread(), kBins, team_.threads(),
               [&](Val bin) { e_.store(e_.i32(0), bins, bin); });
    team_.blockBarrier();
    const Val digits = e_.constant(type_, 1) << digitBits.to(type_);
    forEachPack([&](Val pack) {
      for (const SelectContext::Column &column : context_.visit(pack)) {
        const Val entry = context_.columns.entry(column.key, column.index);
        const Val digit = (entry ^ bar) >> shift.to(type_);
        e_.ifThen(both(digit < digits, column.inRow), [&] {
          e_.make<simt::AtomicAddOp>(e_.getI32Type(), e_.i32(1), bins, digit.to(e_.getI32Type()));
        });
      }
    });
    team_.blockBarrier();
  }

  /// Every warp finds it for itself: first the run of 32 bins, then the bin.
  Bin findBin(Val bins, Val above) {
    const Val lane = team_.lane();
    const Vals run =
        e_.forRange(e_.i32(0), kWarpSize, 1, {e_.i32(0)}, [&](Val step, const Vals &sum) {
          // Each lane starts at another bank.
          const Val bin = (lane + step) % kWarpSize;
          return Vals{sum[0] + e_.load(bins, lane * kWarpSize + bin)};
        });
    const Bin coarse = findLane(run[0], above);
    const Val first = coarse.index * kWarpSize;
    Bin fine = findLane(e_.load(bins, first + lane), coarse.above);
    fine.index = first + fine.index;
    return fine;
  }

  /// The highest lane at which the counts, added from the top onto `above`, reach k.
  Bin findLane(Val count, Val above) {
    const Val lane = team_.lane();
    Val reaching = count;
    for (int distance = 1; distance < kWarpSize; distance *= 2) {
      const Val higher = e_.shuffle(reaching, (lane + distance) % kWarpSize);
      reaching = reaching + select(lane < kWarpSize - distance, higher, 0);
    }
    reaching = reaching + above;
    const Val enough = e_.make<simt::BallotOp>(e_.getI32Type(), reaching >= context_.k);
    const Val index = e_.make<math::CtPopOp>(enough) - 1;
    return {index, e_.shuffle(reaching - count, index), e_.shuffle(reaching, index)};
  }

  const SelectContext &context_;
  Team &team_;
  Emitter &e_;
  Candidates &candidates_;
  Type type_;
};

} // namespace

Val selectByRadix(const SelectContext &context, Candidates &candidates) {
  return RadixSelect(context, candidates).run();
}

} // namespace samp::compiler
