// `row.team_search`: radix selection in a *window* of entries, which starts as the guess.
//
// Each step weighs the window by its first digit. If the target lies in it, the window shrinks to
// one bin; if not, it moves toward the target and grows. A step takes its entries from the list
// while that holds the window. Otherwise it reads the row, and tries to list the window on the way.
//
// It ends because misses all go one way, and none follows a hit. A window that starts at entry 0
// cannot miss downward, so a target that the row never reaches is a hit in the lowest bin.

#include "compiler/emit/Lanes.h"
#include "compiler/emit/MarkPath.h"
#include "compiler/emit/Weights.h"
#include "compiler/kernel/Heuristics.h"
#include "compiler/select/Bound.h"
#include "compiler/select/RadixSelect.h"
#include "compiler/select/Steps.h"
#include "compiler/select/Visitor.h"

using namespace mlir;

namespace samp::compiler {
namespace {

/// The count of a list that does not hold the window. Comparisons are unsigned, so it reads as an
/// overflow.
constexpr int kUnlisted = -1;
/// After each miss, the window grows by this many more bits than after the last.
constexpr int kGrowthBits = 4;

struct Window {
  Val lowest, highest;

  /// What takes an entry's distance from the lowest to its digit.
  [[nodiscard]] Val shift() const {
    const Val bits = bitWidth(highest - lowest).to(lowest.emitter().getI32Type());
    return (max(bits, Histogram::kBits) - Histogram::kBits).to(lowest.type());
  }
};

/// One of an op's searches, chosen at run time.
class Search {
public:
  Search(const Visitor &row, row::TeamSearchOp op, Val nth)
      : row_(row), team_(row.team), e_(row.e), op_(op), nth_(nth), weighing_(Weighing::of(e_, op)),
        target_(own(op.getTargets())), list_(team_.oneOf(e_(op.getLists()), nth)),
        capacity_(ownOf(op.getLists(), [&](Value list) { return e_.i32(sizeOf(e_(list))); })),
        isExact_(ownOf(op.getExact(), [&](bool exact) { return e_.i1(exact); })),
        listsAll_(weighing_.exists() ? e_.i1(false)
                                     : ~isExact_ | (target_ <= capacity_ / kListPerCount)),
        top_(e_.constant(row.ranking.type(e_), llvm::maxUIntN(row.ranking.bits()))),
        histogram_(team_, target_) {}

  Vals run() {
    const Val count = own(op_.getCounts());
    const Window first = tightened({own(op_.getLowest()), min(own(op_.getHighest()), top_)}, count);
    const Vals last = e_.whileLoop(
        {e_.i1(true), first.lowest, first.highest, own(op_.getAbove()), e_.i1(false), count,
         e_.i32(0), target_},
        [](const Vals &state) { return state[Goes]; },
        [&](const Vals &state) { return step(state); });
    return {select(listsAll_, last[Count], 0), last[Lowest], last[Reaching]};
  }

private:
  /// `Known` is the weight above the window, or with `IncludesWindow` that from its lowest on.
  enum : uint8_t { Goes, Lowest, Highest, Known, IncludesWindow, Count, Growth, Reaching };

  Val own(ValueRange ofEach) { return oneOf(e_(ofEach), nth_); }
  template <class Range, class Make>
  Val ownOf(Range ofEach, Make make) {
    return oneOf(llvm::map_to_vector<4>(ofEach, make), nth_);
  }

  Vals step(const Vals &state) {
    const Window window{state[Lowest], state[Highest]};
    const Val count = e_.ifElse(
        state[Count] <= capacity_,
        [&] {
          markPath(e_, "search: the list");
          forEachListed(state[Count], {}, [&](Val entry, Val exists, const Vals &) {
            weigh(window, entry, exists);
            return Vals();
          });
          return Vals{state[Count]};
        },
        [&] { return Vals{readRow(window)}; })[0];
    const Histogram::Bin bin = histogram_.find(state[Known], state[IncludesWindow]);

    const Val isHigher = bin.above >= target_;
    const Val misses = isHigher | both(bin.reaching < target_, window.lowest > 0);
    return e_.ifElse(
        misses,
        [&] {
          markPath(e_, "search: a guess that was too low", isHigher);
          markPath(e_, "search: a guess that was too high", ~isHigher);
          markPath(e_, "search: a second miss", state[Growth] > 0);
          const Window next = moved(window, isHigher, state[Growth]);
          return Vals{e_.i1(true),
                      next.lowest,
                      next.highest,
                      select(isHigher, bin.above, bin.reaching),
                      isHigher,
                      e_.i32(kUnlisted),
                      state[Growth] + kGrowthBits,
                      bin.reaching};
        },
        [&] {
          const Val shift = window.shift(), one = e_.constant(shift.type(), 1);
          const Val lowest = window.lowest + (bin.lowest.to(shift.type()) << shift);
          const Val highest = lowest + min((one << shift) - 1, window.highest - lowest);
          const Val holdsMore = op_.getToEntry() ? bin.reaching >= target_ : bin.reaching > target_;
          const Val isOpen = both(both(holdsMore, shift > 0), isExact_);
          const Val lacksList = both(count > capacity_, listsAll_);
          markPath(e_, "search: a list that overflowed", count > capacity_);
          return Vals{isOpen | lacksList, lowest, highest,       bin.above,
                      e_.i1(false),       count,  state[Growth], bin.reaching};
        });
  }

  /// A guess that is open at the top would waste a digit on values that the row does not have.
  Window tightened(const Window &guess, Val count) {
    const Val isListed = count <= capacity_;
    const Val own = forEachListed(select(isListed, count, 0), {e_.i32(0)},
                                  [&](Val entry, Val, const Vals &best) {
                                    return Vals{max(best[0], row_.ranking.head(entry))};
                                  })[0];
    const int rest = row_.ranking.bits() - 32;
    const Val head = reduceInBlock(team_, simt::Combiner::Max, own).to(top_.type());
    const Val largest = max(head << rest | llvm::maxUIntN(rest), guess.lowest);
    return {guess.lowest,
            select(both(isListed, guess.highest.equals(top_)), largest, guess.highest)};
  }

  /// Nearby entries are about as dense, so a window of the same width will likely fit the list.
  Window moved(const Window &window, Val upward, Val growth) {
    const Val room = select(upward, top_ - window.highest, window.lowest) - 1;
    const Val shift = min(growth, row_.ranking.bits() - 1).to(room.type());
    const Val width = window.highest - window.lowest + 1;
    const Val next = select(width > room >> shift, room, width << shift);
    const Val lowest = select(upward, window.highest + 1, window.lowest - 1 - next);
    return {lowest, lowest + next};
  }

  void weigh(const Window &window, Val entry, Val exists = {}) {
    const Val distance = entry - window.lowest;
    const Val isInside = both(distance <= window.highest - window.lowest, exists);
    const Val bin =
        select(isInside, (distance >> window.shift()).to(e_.getI32Type()), Histogram::kBins);
    if (weighing_.hasMasses())
      e_.ifThen(isInside, [&] {
        histogram_.add(bin, weightRoundedUp(row_.massAt(row_.ranking.position(entry))));
      });
    else
      histogram_.add(bin, weighing_.weight(row_.order.value(row_.ranking.key(entry))));
  }

  /// Past the list's end, it repeats the last entry.
  Vals forEachListed(Val count, const Vals &state,
                     function_ref<Vals(Val entry, Val exists, const Vals &)> take) {
    const int threads = team_.threads();
    // A hidden step keeps ptxas from unrolling it further.
    const Val step = e_.make<simt::HiddenZeroOp>(count, /*bit=*/30) + kEntriesInFlight * threads;
    return e_.forRange(team_.thread(), count, step, state, [&](Val first, Vals carried) {
      Vals entries;
      for (int next = 0; next < kEntriesInFlight; ++next)
        entries.push_back(e_.load(list_, min(first + next * threads, count - 1)));
      for (auto [next, entry] : llvm::enumerate(entries))
        carried = take(entry, first + next * threads < count, carried);
      return carried;
    });
  }

  PackRun readPacks(Val first, int packs) {
    PackRun run{.firstPack = first, .spacing = e_.i32(team_.threads()), .inRow = e_.i32(0)};
    SmallVector<Visitor::Request> requests;
    for (int next = 0; next < packs; ++next) {
      const Val pack = first + next * team_.threads();
      requests.push_back(row_.request(min(pack, row_.tiling.lastPack())));
      run.firstColumns.push_back(pack * row_.map.width);
      run.inRow = run.inRow | row_.tiling.lanesHeld(run.firstColumns.back())
                                  << next * row_.map.width;
    }
    for (Visitor::Request &request : requests)
      run.values.push_back(row_.valuesOf(std::move(request)));
    return run;
  }

  /// Weighs the window and lists it, with all above it if those are wanted. Gives the list's count.
  Val readRow(const Window &window) {
    const Val length = team_.allocate(e_.getI32Type(), 1);
    team_.clear(length);
    team_.blockBarrier();
    // An entry's lowest bits are its lane, inverted, so a bound just above this one is exact.
    const Val ceiling = select(listsAll_, top_, window.highest | (row_.map.width - 1));
    const Bound low(row_.order, row_.ranking, window.lowest);
    const Bound high(row_.order, row_.ranking, ceiling + 1);
    // A thread that finds the list full stops asking, or a large window would queue at its length.
    auto list = [&](Val entry) {
      const Val slot = e_.atomicAdd(e_.i32(1), length, 0);
      e_.ifThen(slot < capacity_, [&] { e_.store(entry, list_, slot); });
      return Vals{slot < capacity_};
    };
    const int packs = row_.isBrief() ? kPacksInFlight : 1;
    e_.forRange(team_.thread() + row_.tiling.firstPack(), row_.tiling.endPack(),
                packs * team_.threads(), {e_.i1(true)}, [&](Val first, const Vals &hadRoom) {
                  const PackRun run = readPacks(first, packs);
                  Val bits = low.passing(run);
                  if (llvm::is_contained(op_.getExact(), true))
                    bits = bits & ~select(ceiling < top_, high.passing(run), 0);
                  return forEachLane(bits, hadRoom, [&](Val lane, Val, const Vals &hasRoom) {
                    const Val entry = run.entryAt(row_.order, row_.ranking, lane);
                    weigh(window, entry);
                    return e_.ifElse(
                        both(hasRoom[0], entry >= window.lowest), [&] { return list(entry); },
                        [&] { return hasRoom; });
                  });
                });
    team_.blockBarrier();
    return e_.load(length, 0);
  }

  const Visitor &row_;
  Team &team_;
  Emitter &e_;
  row::TeamSearchOp op_;
  Val nth_;
  Weighing weighing_;
  Val target_;
  Val list_;
  Val capacity_;
  /// Whether it goes on to the prefix's last entry. A top-k stops once its list fits.
  Val isExact_;
  /// Whether the list must end up with every entry of the prefix.
  Val listsAll_;
  Val top_;
  Histogram histogram_;
};

} // namespace

Vals search(Team &team, row::TeamSearchOp op) {
  const Visitor row(team, op);
  Emitter &e = row.e;
  Vals results;
  for (const Value count : op.getCounts())
    results.append({e(count), e.constant(op.getType(1), 0), e.constant(op.getType(2), 0)});
  const Vals guards = e(op.getGuards());
  if (guards.size() == 1)
    return e.ifElse(
        guards[0], [&] { return Search(row, op, e.i32(0)).run(); }, [&] { return results; });
  const Val pending = bitsWhere(guards, [](Val guard, size_t) { return guard; });
  return forEachLane(pending, results, [&](Val nth, Val, Vals all) {
    const Vals found = Search(row, op, nth).run();
    for (auto [place, result] : llvm::enumerate(all))
      result = select(nth.equals(place / found.size()), found[place % found.size()], result);
    return all;
  });
}

} // namespace samp::compiler
