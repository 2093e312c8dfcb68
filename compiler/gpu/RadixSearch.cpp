// Weights are integers, so the order in which threads add them does not matter.

#include "compiler/gpu/RadixSearch.h"

#include "compiler/gpu/Merge.h"

using namespace mlir;

namespace samp::compiler {
namespace {

using simt::kWarpSize;

constexpr int kDigitBits = 10;
constexpr int kBins = 1 << kDigitBits;
static_assert(kBins * 8 <= kScratchBytes);

class RadixSearch {
public:
  /// A barrier must come between this and the first `run`.
  RadixSearch(Team &team, Val target)
      : team_(team), e_(team.emitter()), target_(target), weighted_(target.type().isInteger(64)),
        bins_(team.scratch(e_.getI32Type(), 2 * kBins)), warps_(team.threads() / kWarpSize),
        totals_(weighted_ ? team.allocate(target.type(), warps_) : bins_),
        firstTotal_(weighted_ ? 0 : kBins + kWarpSize), found_(team.allocate(target.type(), 3)) {
    clearOwnBins();
  }

  /// A bin of some digit, or its lowest entry, and the weight above it, and in or above it.
  struct Bin {
    Val lowest;
    Val above;
    Val reaching;
  };

  /// `above` is the weight of what lies above the span.
  Bin run(const RadixSource &source, Span span, Val above, Val enough) {
    enum : uint8_t { Entry, OpenBits, Above, Reaching };
    Type type = span.lowest.type();
    const Val unknown = e_.constant(target_.type(), -1);
    const Vals found = e_.whileLoop(
        {span.lowest, span.bits, above, unknown},
        [&](const Vals &state) { return both(state[Reaching] > enough, state[OpenBits] > 0); },
        [&](const Vals &state) {
          const Val shift = state[OpenBits] - min(state[OpenBits], kDigitBits);
          // A short digit takes the highest bins, so that the spare one comes right after its own.
          const Val digits = e_.i32(1) << (state[OpenBits] - shift), first = e_.i32(kBins) - digits;
          weighDigits(source, state[Entry], shift, digits, span.fits);
          const Bin bin = findBin(state[Above]);
          const Val digit = max(bin.lowest.to(first.type()), first) - first;
          const Val raised = digit.to(type) << shift.to(type);
          return Vals{state[Entry] + raised, shift, bin.above, bin.reaching};
        });
    return {found[Entry], found[Above], found[Reaching]};
  }

private:
  /// Weighs the entries from the bar on by the next digit of their distance from it.
  void weighDigits(const RadixSource &source, Val bar, Val shift, Val digits, bool fits) {
    Type type = bar.type();
    // No entry needs all of 64 bits.
    const bool cannotWrap = fits || type.isInteger(64);
    const Val first = e_.i32(kBins) - digits;
    source([&](ArrayRef<Column> columns) {
      for (const Column &column : columns) {
        const Val digit = (column.entry - bar) >> shift.to(type);
        // A spare bin for the others takes fewer instructions than a branch.
        if (cannotWrap && !weighted_) {
          const Val bin = min(digit, digits.to(type)).to(first.type());
          add(select(column.inRow, bin, digits) + first, {});
          continue;
        }
        const Val isInSpan =
            both(cannotWrap ? Val() : column.entry >= bar, digit < digits.to(type));
        e_.ifThen(both(isInSpan, column.inRow),
                  [&] { add(digit.to(first.type()) + first, column.weight); });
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

  /// Each thread has a run of bins, the first thread the highest.
  [[nodiscard]] int ownBins() const { return kBins / team_.threads(); }
  Val lowestOwnBin() { return (team_.thread() ^ (team_.threads() - 1)) * ownBins(); }

  void clearOwnBins() {
    const Val lowest = lowestOwnBin();
    for (int half = 0; half < (weighted_ ? 2 : 1); ++half)
      for (int next = 0; next < ownBins(); ++next)
        e_.store(e_.i32(0), bins_, lowest + (half * kBins + next));
  }

  /// Whether the target is reached in one of `count` parts, given the weight before it and after.
  /// If even all of them fall short, the last one counts.
  Val isReachedIn(Val part, int count, Val before, Val after) {
    const Val begins = before < target_;
    const Val ends = after >= target_;
    const Val isOpen = begins | part.equals(0);
    return isOpen & (ends | part.equals(count - 1));
  }

  /// First the warp, then the thread, then the bin. Leaves the bins empty.
  Bin findBin(Val above) {
    const Val lane = team_.lane(), warp = team_.warp(), lowest = lowestOwnBin();
    Vals sums{e_.constant(target_.type(), 0)};
    for (int next = ownBins(); next-- > 0;)
      sums.push_back(sums.back() + weightOf(lowest + next));
    clearOwnBins();
    const Val ofWarp = e_.reduce(simt::Combiner::Add, sums.back(), kWarpSize);
    e_.ifThen(lane.equals(0), [&] { e_.store(ofWarp, totals_, warp + firstTotal_); });
    team_.blockBarrier();

    const Val total = e_.load(totals_, lane % warps_ + firstTotal_);
    const Val earlier = team_.sumBelow(total, warp) + above;
    e_.ifThen(isReachedIn(warp, warps_, earlier, earlier + ofWarp), [&] {
      const Val after = e_.runningSum(sums.back(), lane) + earlier;
      const Val before = after - sums.back();
      Vals bin{lowest, before + sums[ownBins() - 1], after};
      for (int taken = ownBins() - 1; taken > 0; --taken) {
        const Val reaches = before + sums[taken] >= target_;
        const Vals higher{lowest + (ownBins() - taken), before + sums[taken - 1],
                          before + sums[taken]};
        for (auto [part, other] : llvm::zip_equal(bin, higher))
          part = select(reaches, other, part);
      }
      e_.ifThen(isReachedIn(lane, kWarpSize, before, after), [&] {
        for (auto [place, part] : llvm::enumerate(bin))
          e_.store(part.to(target_.type()), found_, place);
      });
    });
    team_.blockBarrier();
    return {e_.load(found_, 0), e_.load(found_, 1), e_.load(found_, 2)};
  }

  Team &team_;
  Emitter &e_;
  Val target_;
  bool weighted_;
  Val bins_;
  int warps_;
  /// One for each warp. Counts leave room for them after the bins and the spare one.
  Val totals_;
  int firstTotal_;
  Val found_;
};

} // namespace

RadixSource sourceOf(const Vals &entries) {
  return [entries](EntryConsumer consume) {
    consume(llvm::map_to_vector(entries, [](Val entry) { return Column{.entry = entry}; }));
  };
}

Bar searchByRadix(Team &team, const RadixSource &source, Span span, Val target, Val enough) {
  RadixSearch search(team, target);
  team.blockBarrier();
  const auto bin = search.run(source, span, team.emitter().constant(target.type(), 0), enough);
  return {bin.lowest, bin.reaching};
}

Bar searchByRadix(const Visitor &row, Val target, Val enough) {
  return searchByRadix(
      row.team, [&](EntryConsumer consume) { row.visitAll(consume); },
      Span::whole(row.e, row.ranking), target, enough);
}

/// Heads take half the instructions, and only their ties need the other bits.
Val searchHeld(Team &team, const Vals &entries, int bits, Val floor, Val target, Val enough,
               function_ref<void()> meanwhile) {
  Emitter &e = team.emitter();
  RadixSearch search(team, target);
  const Vals heads =
      llvm::map_to_vector<4>(entries, [&](Val entry) { return headOf(entry, bits); });
  const auto [least, largest] = rangeInBlock(team, floor, combineAll(simt::Combiner::Max, heads));
  meanwhile();
  const Val width = max(bitWidth(largest - least), 1);
  const Span span{min(least, e.i32(-2) << (width - 1)), width, /*fits=*/true};
  const auto coarse = search.run(sourceOf(heads), span, e.i32(0), enough);
  const int rest = bits - 32;
  if (rest == 0)
    return max(coarse.lowest, 1);

  auto amongTies = [&] {
    Vals tails;
    for (auto [entry, head] : llvm::zip_equal(entries, heads)) {
      const Val tail = entry.to(e.getI32Type()) & llvm::maxUIntN(rest);
      tails.push_back(select(head.equals(coarse.lowest), tail, -1));
    }
    const Span all{e.i32(0), e.i32(rest), /*fits=*/true};
    return Vals{search.run(sourceOf(tails), all, coarse.above, enough).lowest};
  };
  const Val tail = e.ifElse(coarse.reaching > enough, amongTies, [&] { return Vals{e.i32(0)}; })[0];
  Type type = entries.front().type();
  const Val high = coarse.lowest.to(type) << rest;
  return max(high | tail.to(type), 1);
}

} // namespace samp::compiler
