#include "compiler/kernel/ListTable.h"

#include "mlir/IR/IRMapping.h"

using namespace mlir;

namespace samp::compiler {
namespace {

using simt::Update;

/// A table that is 80% full turns away fewer than one column in a million.
constexpr int kMaxProbes = 64;
/// A slot is a key and a payload. A key is its column plus one, with this bit for several values.
constexpr uint32_t kRepeated = 0x80000000;
/// 2^32 over the golden ratio, and another odd number.
constexpr uint32_t kSpread = 0x9e3779b9, kStride = 0x85ebca6b;

Val bitOf(Val column) { return column.emitter().i32(1) << (column & 31); }

} // namespace

ListLayout ListLayout::of(row::ListOp list) {
  return {static_cast<int>(list.getWords()), static_cast<int>(list.getPlanes()),
          static_cast<int>(list.getSlots())};
}

void ListLayout::applyTo(row::ListOp list) const {
  list.setWords(words);
  list.setPlanes(planes);
  list.setSlots(slots);
  list.getTable().setType(simt::sharedArray(IntegerType::get(list.getContext(), 32), size()));
}

ListTable::ListTable(Emitter &e, row::ListOp list, Val table)
    : e_(e), list_(list), table_(table), layout_(ListLayout::of(list)),
      isExact_(layout_.words >= ListLayout::wordsFor(list.getColumns())) {}

Vals ListTable::entryAt(Val index) const {
  Block &body = list_.getBody().front();
  IRMapping values;
  values.map(body.getArgument(0), index.get());
  for (Operation &op : body.without_terminator())
    e_.clone(op, values);
  return llvm::map_to_vector<4>(body.back().getOperands(),
                                [&](Value value) { return e_(values.lookupOrDefault(value)); });
}

/// Lanes past the row's end may ask for any column.
Val ListTable::wordOf(Val column, int plane) const {
  const Val word =
      isExact_ ? min(column >> 5, layout_.words - 1) : (column >> 5) & (layout_.words - 1);
  return word + plane * layout_.words;
}

Val ListTable::marksFrom(Val column) const {
  const Val word = e_.load(table_, wordOf(column, 0));
  return word >> (column & 31);
}

ListTable::Probe ListTable::probe(Val column, function_ref<Val(Val)> readKey) const {
  enum : uint8_t { Hash, Probes, Slot, Key };
  auto matches = [&](Val key) { return (key & ~kRepeated).equals(column + 1); };
  auto visit = [&](Val hash, Val probes) {
    const Val slot = ((hash >> 16) * layout_.slots >> 16) * 2 + layout_.words * layout_.planes;
    return Vals{hash, probes, slot, readKey(slot)};
  };
  const Val start = (column + 1) * kSpread;
  const Vals last = e_.whileLoop(
      visit(start, e_.i32(1)),
      [&](const Vals &state) {
        const Val taken = both(state[Key].differs(0), ~matches(state[Key]));
        return taken & (state[Probes] < kMaxProbes);
      },
      [&](const Vals &state) { return visit(state[Hash] * kStride + kSpread, state[Probes] + 1); });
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

/// Adds one to the digit in a plane, and carries into the next, or at last into the hash table.
void ListTable::count(Val column, int plane) const {
  if (plane < layout_.planes) {
    const Val bit = bitOf(column);
    const Val old = e_.atomic(Update::Xor, bit, table_, wordOf(column, plane));
    e_.ifThen((old & bit).differs(0), [&] { count(column, plane + 1); });
    return;
  }
  const Probe found = claim(column);
  e_.ifThen(found.matches | found.key.equals(0),
            [&] { e_.atomicAdd(e_.i32(1), table_, found.slot + 1); });
}

void ListTable::enter(const Vals &entry) const {
  // As unsigned, a negative id is too large as well.
  e_.ifThen(entry[0] < list_.getColumns(), [&] {
    const Val column = entry[0].to(e_.getI32Type());
    const Val bit = bitOf(column);
    const Val old = e_.atomic(Update::Or, bit, table_, wordOf(column, 0));
    if (list_.hasValues()) {
      const Probe found = claim(column);
      const Val value = entry[1].to(e_.getF32Type()).bitcast(e_.getI32Type());
      e_.ifThen(found.key.equals(0), [&] { e_.store(value, table_, found.slot + 1); });
      e_.ifThen(found.matches,
                [&] { e_.atomic(Update::Or, e_.i32(kRepeated), table_, found.slot); });
    } else if (!isExact_ || !list_.getPresenceOnly()) {
      // A bit of the column's own counts its first entry.
      e_.ifThen(isExact_ ? (old & bit).differs(0) : Val(), [&] { count(column, 1); });
    }
  });
}

Val ListTable::search(Val column, Val sum) const {
  return e_.forRange(
      e_(list_.getBegin()), e_(list_.getEnd()), 1, {sum}, [&](Val index, const Vals &state) {
        const Vals entry = entryAt(index);
        const Val term = list_.hasValues() ? entry[1].to(e_.getF32Type()) : e_.i32(1);
        const Val matches = entry[0].equals(column.to(entry[0].type()));
        return Vals{select(matches, state[0] + term, state[0])};
      })[0];
}

Val ListTable::countOf(Val column) const {
  if (isExact_ && list_.getPresenceOnly())
    return e_.i32(1);
  const Probe found = find(column);
  return e_.ifElse(
      found.matches | found.key.equals(0),
      [&] {
        // The payload of an empty slot is zero.
        Val total = e_.load(table_, found.slot + 1);
        for (int plane = layout_.planes - 1; plane > 0; --plane) {
          const Val word = e_.load(table_, wordOf(column, plane));
          total = total * 2 + (word & bitOf(column)).differs(0).to(e_.getI32Type());
        }
        return Vals{total + (isExact_ ? 1 : 0)};
      },
      [&] { return Vals{search(column, e_.i32(0))}; })[0];
}

Val ListTable::withValues(Val column, Val x) const {
  const Probe found = find(column);
  const Val wide = x.to(e_.getF32Type());
  const Val sum = e_.ifElse(
      found.key.equals(column + 1) | found.key.equals(0),
      [&] { return Vals{wide + e_.load(table_, found.slot + 1).bitcast(e_.getF32Type())}; },
      [&] { return Vals{search(column, wide)}; })[0];
  return select(found.key.differs(0), sum.to(x.type()), x);
}

Val ListTable::lookUp(Val column, Val x) const {
  return e_.ifElse(
      (marksFrom(column) & 1).differs(0),
      [&] { return Vals{list_.hasValues() ? withValues(column, x) : x + countOf(column)}; },
      [&] { return Vals{x}; })[0];
}

} // namespace samp::compiler
