#include "compiler/kernel/ListTable.h"

#include "compiler/emit/Lanes.h"
#include "compiler/kernel/Heuristics.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/IRMapping.h"

using namespace mlir;

namespace samp::compiler {
namespace {

using simt::Update;

/// A table that is 80% full turns away fewer than one column in a million.
constexpr int kMaxProbes = 64;
/// A key is its column plus one, with a bit for a second value and one for a third.
constexpr uint32_t kSecond = 0x80000000, kThird = 0x40000000;
/// Of a place in a list of values.
constexpr int kPlaceBits = 16;
/// 2^32 over the golden ratio, and another odd number.
constexpr uint32_t kSpread = 0x9e3779b9, kStride = 0x85ebca6b;
/// In the summary, beside the bits of a counter: some count is in the hash table.
constexpr int kCarried = 64;
constexpr int kGroup = ListLayout::kGroup;

Val markOf(Val column) { return column.emitter().i32(1) << (column & 31); }

} // namespace

Val applyRule(row::ListRule rule, Val x, Val value) {
  if (rule == row::ListRule::Add)
    return x + value.to(x.type());
  return rule == row::ListRule::Largest ? max(x, value) : value;
}

ListLayout ListLayout::of(row::ListOp list) {
  return {static_cast<int>(list.getWords()), static_cast<int>(list.getCounters()),
          static_cast<int>(list.getSlots()), slotWordsOf(list)};
}

void ListLayout::applyTo(row::ListOp list) const {
  list.setWords(words);
  list.setCounters(counters);
  list.setSlots(slots);
  list.getTable().setType(simt::sharedArray(IntegerType::get(list.getContext(), 32), size()));
}

ListTable::ListTable(Emitter &e, row::ListOp list, Val table)
    : e_(e), list_(list), table_(table), layout_(ListLayout::of(list)),
      isExact_(layout_.words >= ListLayout::wordsFor(list.getColumns())) {}

/// A list in a table loads under its row's guard. With a branch for each load they would wait for
/// each other, and ptxas's time grows with the branches.
Vals ListTable::entriesAt(const Vals &indices) const {
  Block &body = list_.getBody().front();
  Value guard;
  for (row::LoadOp load : body.getOps<row::LoadOp>())
    if (load.getGuard() && load.getGuard().getParentBlock() != &body)
      guard = load.getGuard();
  auto entriesIf = [&](bool holds) {
    Vals parts;
    for (const Val index : indices) {
      IRMapping values;
      values.map(body.getArgument(0), index.get());
      if (guard)
        values.map(guard, e_.i1(holds).get());
      for (Operation &op : body.without_terminator())
        e_.clone(op, values);
      for (const Value part : body.back().getOperands())
        parts.push_back(e_(values.lookupOrDefault(part)));
    }
    return parts;
  };
  return e_.ifElse(e_(guard), [&] { return entriesIf(true); }, [&] { return entriesIf(false); });
}

/// Lanes past the row's end may ask for any column.
Val ListTable::wordOf(Val column) const {
  return isExact_ ? min(column >> 5, layout_.words - 1) : (column >> 5) & (layout_.words - 1);
}

Val ListTable::secondWordOf(Val column) const {
  return (column >> 5) * kSpread >> (32 - llvm::Log2_32(layout_.words));
}

Val ListTable::marksFrom(Val column) const {
  Val word = e_.load(table_, wordOf(column));
  if (!isExact_)
    word = word & e_.load(table_, secondWordOf(column));
  return word >> (column & 31);
}

/// Only columns that are listed twice take a slot, so a short list fills 3/4 of them at most.
Val ListTable::usesCounters() const {
  return e_(list_.getEnd()) - e_(list_.getBegin()) > layout_.slotsWithPool() * 3 / 2;
}

ListTable::Probe ListTable::probe(Val column, function_ref<Val(Val)> readKey) const {
  enum : uint8_t { Hash, Probes, Slot, Key };
  auto matches = [&](Val key) { return (key & (kThird - 1)).equals(column + 1); };
  Val slots = e_.i32(layout_.slots), first = e_.i32(layout_.hash());
  if (hasCounters()) {
    slots = select(usesCounters(), slots, layout_.slotsWithPool());
    first = select(usesCounters(), first, layout_.pool());
  }
  const Vals last = e_.whileLoop(
      {(column + 1) * kSpread, e_.i32(0), e_.i32(0), e_.i32(0)},
      [&](const Vals &state) {
        const Val taken = both(state[Key].differs(0), ~matches(state[Key]));
        return state[Probes].equals(0) | (taken & (state[Probes] < kMaxProbes));
      },
      [&](const Vals &state) {
        const Val slot = ((state[Hash] >> 16) * slots >> 16) * layout_.slotWords + first;
        return Vals{state[Hash] * kStride + kSpread, state[Probes] + 1, slot, readKey(slot)};
      });
  return {last[Slot], last[Key], matches(last[Key])};
}

ListTable::Probe ListTable::find(Val column) const {
  return probe(column, [&](Val slot) { return e_.load(table_, slot); });
}

/// The key is zero for the one thread that took a new slot.
ListTable::Probe ListTable::claim(Val column) const {
  return probe(column,
               [&](Val slot) { return e_.atomic(Update::Claim, column + 1, table_, slot); });
}

void ListTable::countInHash(Val column) const {
  const Probe found = claim(column);
  e_.ifThen(found.matches | found.key.equals(0),
            [&] { e_.atomicAdd(e_.i32(1), table_, found.slot + 1); });
}

void ListTable::enter(const Vals &entry, Val index) const {
  // As unsigned, a negative id is too large as well.
  e_.ifThen(entry[0] < list_.getColumns(), [&] {
    const Val column = entry[0].to(e_.getI32Type());
    const Val bit = markOf(column);
    const Val old = e_.atomic(Update::Or, bit, table_, wordOf(column));
    if (!isExact_)
      e_.atomic(Update::Or, bit, table_, secondWordOf(column));
    if (list_.getRule() != row::ListRule::Add) {
      const Probe found = claim(column);
      const Val bid = list_.getRule() == row::ListRule::Largest ? entry[1] : index;
      e_.ifThen(found.matches | found.key.equals(0),
                [&] { e_.atomic(Update::Max, bid, table_, found.slot + 1); });
    } else if (list_.hasValues()) {
      const Probe found = claim(column);
      const Val value = entry[1].to(e_.getF32Type()).bitcast(e_.getI32Type());
      e_.ifThen(found.key.equals(0), [&] {
        e_.store(value, table_, found.slot + 1);
        e_.atomic(Update::Or, index, table_, found.slot + 2);
      });
      e_.ifThen(found.matches, [&] {
        const Val earlier = e_.atomic(Update::Or, e_.i32(kSecond), table_, found.slot);
        e_.atomic(Update::Or, (earlier & kSecond) >> 1, table_, found.slot);
        e_.atomic(Update::Or, index << kPlaceBits, table_, found.slot + 2);
      });
    } else if (!marksSuffice()) {
      // A bit of the column's own counts its first entry.
      const Val isRepeated = isExact_ ? (old & bit).differs(0) : Val();
      e_.ifThen(both(isRepeated, hasCounters() ? ~usesCounters() : Val()),
                [&] { countInHash(column); });
    }
  });
}

/// Groups may be numbered in any order, so a thread takes the next free numbers for all of its own.
void ListTable::numberMarks(Val thread, int threads) const {
  auto number = [&](Val first, bool stores) {
    return e_.forRange(thread, layout_.words / kGroup, threads, {first}, [&](Val group, Vals next) {
      if (stores)
        e_.store(next[0], table_, group + layout_.words);
      for (int word = 0; word < kGroup; ++word)
        next[0] = next[0] + countBits(e_.load(table_, group * kGroup + word));
      return next;
    })[0];
  };
  number(e_.atomicAdd(number(e_.i32(0), /*stores=*/false), table_, layout_.summary()),
         /*stores=*/true);
}

Val ListTable::bitsOfCounters() const {
  const Val marked = e_.load(table_, layout_.summary());
  Val bits = e_.i32(1);
  for (int more = 2; more <= 32; more *= 2)
    bits = select(marked <= layout_.counters * (32 / more), e_.i32(more), bits);
  return bits;
}

ListTable::Counter ListTable::counterOf(Val column, Val bits) const {
  const Val own = wordOf(column);
  const Val first = own & -kGroup;
  Val number = e_.load(table_, own / kGroup + layout_.words);
  number = number + countBits(e_.load(table_, own) & (markOf(column) - 1));
  for (int word = 0; word < kGroup - 1; ++word) {
    const Val marks = countBits(e_.load(table_, first + word));
    number = number + select(own % kGroup > word, marks, 0);
  }
  const Val place = number * bits;
  return {min(place >> 5, layout_.counters - 1) + layout_.pool(), place & 31,
          select(place < layout_.counters * 32, bits, 0)};
}

void ListTable::noteCounters() const {
  e_.atomic(Update::Or, bitsOfCounters(), table_, layout_.summary() + 1);
}

void ListTable::count(const Vals &entry) const {
  e_.ifThen(entry[0] < list_.getColumns(), [&] {
    const Val column = entry[0].to(e_.getI32Type());
    const Counter counter = counterOf(column, bitsOfCounters());
    const Val length = e_(list_.getEnd()) - e_(list_.getBegin());
    const Val cannotCarry = bitWidth(length) <= counter.bits;
    e_.ifThen(cannotCarry,
              [&] { e_.atomicAdd(e_.i32(1) << counter.offset, table_, counter.word); });
    // A sum would carry into the neighbour, so this flips one digit after the other.
    e_.ifThen(~cannotCarry, [&] {
      enum : uint8_t { Digit, Carries };
      const Vals last = e_.whileLoop(
          {e_.i32(0), e_.i1(true)},
          [&](const Vals &state) { return both(state[Digit] < counter.bits, state[Carries]); },
          [&](const Vals &state) {
            const Val bit = e_.i32(1) << (counter.offset + state[Digit]);
            const Val old = e_.atomic(Update::Xor, bit, table_, counter.word);
            return Vals{state[Digit] + 1, (old & bit).differs(0)};
          });
      e_.ifThen(last[Carries], [&] {
        e_.atomic(Update::Or, e_.i32(kCarried), table_, layout_.summary() + 1);
        countInHash(column);
      });
    });
  });
}

/// Every look-up has a copy of this loop, so its step is hidden from ptxas, which would unroll it
/// further. It takes several entries at once only where they are cheap, and a search is not rare.
Val ListTable::search(Val column, Val sum, Val begin, Val end, Val spacing) const {
  const bool isCheap = list_.getBody().front().getOperations().size() <= kMostRepeatedOps;
  const int inFlight = isCheap && list_.getRule() == row::ListRule::Add ? kIdsInFlight : 1;
  const Val step = spacing * inFlight + e_.make<simt::HiddenZeroOp>(begin, /*bit=*/31);
  return e_.forRange(begin, end, step, {sum}, [&](Val first, Vals found) {
    Vals indices;
    for (int next = 0; next < inFlight; ++next)
      indices.push_back(min(first + spacing * next, end - 1));
    const Vals parts = entriesAt(indices);
    for (int next = 0; next < inFlight; ++next) {
      const Val id = parts[next * parts.size() / inFlight];
      const Val isIt = both(id.equals(column.to(id.type())), first + spacing * next < end);
      const Val term = list_.hasValues() ? parts[2 * next + 1] : e_.i32(1);
      found[0] = select(isIt, applyRule(list_.getRule(), found[0], term), found[0]);
    }
    return found;
  })[0];
}

/// The slot of a column with just two values has their places.
Val ListTable::withSeveral(Val column, const Probe &found, Val sum) const {
  const Val isPair = found.key.equals((column + 1) | kSecond);
  const Val places = e_.load(table_, found.slot + 2);
  const Val one = places >> kPlaceBits, other = places & ((1 << kPlaceBits) - 1);
  const Val first = min(one, other), last = max(one, other);
  const Val begin = select(isPair, first, e_(list_.getBegin()));
  const Val end = select(isPair, last + 1, e_(list_.getEnd()));
  return search(column, sum, begin, end, select(isPair, last - first, 1));
}

Val ListTable::withHashed(Val column, Val low, Val bits) const {
  const Probe found = find(column);
  // The payload of an empty slot is zero.
  return e_.ifElse(
      found.matches | found.key.equals(0),
      [&] { return Vals{low + (e_.load(table_, found.slot + 1) << bits)}; },
      [&] {
        return Vals{search(column, e_.i32(0), e_(list_.getBegin()), e_(list_.getEnd()), e_.i32(1))};
      })[0];
}

Val ListTable::countOf(Val column) const {
  if (!hasCounters())
    return withHashed(column, e_.i32(isExact_ ? 1 : 0), e_.i32(0));
  enum : uint8_t { Low, Bits, IsHashed };
  const Vals part = e_.ifElse(
      usesCounters(),
      [&] {
        const Val summary = e_.load(table_, layout_.summary() + 1);
        const Counter counter = counterOf(column, summary & (kCarried - 1));
        const Val mask = ((e_.constant(e_.getI64Type(), 1) << counter.bits.to(e_.getI64Type())) - 1)
                             .to(e_.getI32Type());
        const Val low = (e_.load(table_, counter.word) >> counter.offset) & mask;
        return Vals{low, counter.bits, summary >= kCarried};
      },
      [&] { return Vals{e_.i32(1), e_.i32(0), e_.i1(true)}; });
  return e_.ifElse(
      part[IsHashed], [&] { return Vals{withHashed(column, part[Low], part[Bits])}; },
      [&] { return Vals{part[Low]}; })[0];
}

Val ListTable::withValues(Val column, Val x) const {
  const Probe found = find(column);
  const Val wide = x.to(e_.getF32Type());
  const Val sum = e_.ifElse(
      found.key.equals(column + 1) | found.key.equals(0),
      [&] { return Vals{wide + e_.load(table_, found.slot + 1).bitcast(e_.getF32Type())}; },
      [&] { return Vals{withSeveral(column, found, wide)}; })[0];
  return select(found.key.differs(0), sum.to(x.type()), x);
}

/// The payload of an empty slot is zero.
Val ListTable::withWinner(Val column, Val x) const {
  const Probe found = find(column);
  const Val isKnown = found.matches | found.key.equals(0);
  const Val winner = e_.load(table_, found.slot + 1);
  const Val begin = e_(list_.getBegin()), end = e_(list_.getEnd());
  if (list_.getRule() == row::ListRule::Largest)
    return e_.ifElse(
        isKnown, [&] { return Vals{max(x, winner)}; },
        [&] { return Vals{search(column, x, begin, end, e_.i32(1))}; })[0];
  const Val first = select(isKnown, winner, begin);
  const Val limit = select(isKnown, winner + found.matches.to(e_.getI32Type()), end);
  return search(column, x, first, limit, e_.i32(1));
}

Val ListTable::lookUp(Val column, Val x) const {
  const Val mark = marksFrom(column) & 1;
  if (marksSuffice())
    return x + mark;
  return e_.ifElse(
      mark.differs(0),
      [&] {
        if (list_.getRule() != row::ListRule::Add)
          return Vals{withWinner(column, x)};
        return Vals{list_.hasValues() ? withValues(column, x) : x + countOf(column)};
      },
      [&] { return Vals{x}; })[0];
}

} // namespace samp::compiler
