// The table of a `row.list`, which tells any thread what the list has for any column.
//
// A bitmap marks the columns that are listed. If the row has more columns than it has bits, they
// share bits, and a mark is only a hint: two bits, as in a Bloom filter. What the bitmap cannot
// tell is in a hash table: a column's value, or its count. Where that has no room, and for a column
// with three values or more, the list itself is searched. So every answer is exact. For a rule
// other than adding, the hash table has a column's largest value, or its last place in the list.
//
// A long list has too many ids for that. Its marked columns are numbered instead, and share out a
// pool of *counters*: the more of them there are, the fewer bits each has. The hash table then
// takes only what a counter carries over. In a row whose list turns out short, the pool is part of
// the hash table instead.
#pragma once

#include "compiler/emit/Emitter.h"
#include "dialect/Row/RowOps.h"

namespace samp::compiler {

struct ListLayout {
  /// Of the bitmap. A power of two, unless each column has a bit of its own.
  int words = 128;
  /// In words. Only with a bit for each column.
  int counters = 0;
  int slots = 256;
  /// A key and a payload. A slot for addends also has the places of its first two in the list.
  int slotWords = 2;

  /// The words of the bitmap whose marks are numbered together.
  static constexpr int kGroup = 4;

  /// The smallest that has a bit for each column.
  static int wordsFor(int64_t columns) { return ceilDiv(columns, int64_t{32} * kGroup) * kGroup; }
  static int slotWordsOf(row::ListOp list) {
    return list.hasValues() && list.getRule() == row::ListRule::Add ? 3 : 2;
  }
  static ListLayout of(row::ListOp list);
  /// Also sets the type of the table.
  void applyTo(row::ListOp list) const;

  /// Where each part starts, in i32s. After the bitmap comes the first number of each of its
  /// groups.
  [[nodiscard]] int pool() const { return words + (counters > 0 ? words / kGroup : 0); }
  [[nodiscard]] int hash() const { return pool() + counters; }
  [[nodiscard]] int slotsWithPool() const { return slots + counters / slotWords; }
  /// Two words: how many columns are marked, and how the counters turned out.
  [[nodiscard]] int summary() const { return hash() + slotWords * slots; }
  /// A multiple of a wide store.
  [[nodiscard]] int size() const { return ceilDiv(summary() + 2, 4) * 4; }
  [[nodiscard]] int bytes() const { return 4 * size(); }
};

class ListTable {
public:
  ListTable(Emitter &e, row::ListOp list, Val table);

  /// Runs the list's body for each index. Gives each one's id, and then its value if it has any.
  [[nodiscard]] Vals entriesAt(const Vals &indices) const;
  /// The table is zero at first. Threads may enter their entries in any order.
  void enter(const Vals &entry, Val index) const;
  /// With counters, these two steps follow, each after a barrier. The second takes every entry
  /// again.
  void numberMarks(Val thread, int threads) const;
  void count(const Vals &entry) const;
  /// For one thread, during the second.
  void noteCounters() const;
  [[nodiscard]] bool hasCounters() const { return layout_.counters > 0; }
  /// If so, whether this row's list is long enough to need them.
  [[nodiscard]] Val usesCounters() const;

  /// The marks of a column, in bit 0, and of those after it up to a multiple of 32.
  [[nodiscard]] Val marksFrom(Val column) const;
  /// The result of a `row.look_up`.
  [[nodiscard]] Val lookUp(Val column, Val x) const;
  /// Whether that is x + 1 for every marked column.
  [[nodiscard]] bool marksSuffice() const { return isExact_ && list_.getPresenceOnly(); }

private:
  /// Where a search of the hash table ended, and the key that it saw there.
  struct Probe {
    Val slot;
    Val key;
    /// Whether that is the column's key. If it is neither that nor zero, there was no room.
    Val matches;
  };

  /// Some bits of a word of the pool. A column past the pool's end has none.
  struct Counter {
    Val word;
    Val offset;
    Val bits;
  };

  [[nodiscard]] Val wordOf(Val column) const;
  [[nodiscard]] Val secondWordOf(Val column) const;
  [[nodiscard]] Counter counterOf(Val column, Val bits) const;
  [[nodiscard]] Val bitsOfCounters() const;
  [[nodiscard]] Probe probe(Val column, llvm::function_ref<Val(Val slot)> readKey) const;
  [[nodiscard]] Probe find(Val column) const;
  [[nodiscard]] Probe claim(Val column) const;
  void countInHash(Val column) const;
  /// `low` plus the count in the hash table, shifted by `bits`.
  [[nodiscard]] Val withHashed(Val column, Val low, Val bits) const;
  [[nodiscard]] Val countOf(Val column) const;
  [[nodiscard]] Val withValues(Val column, Val x) const;
  [[nodiscard]] Val withSeveral(Val column, const Probe &found, Val sum) const;
  [[nodiscard]] Val withWinner(Val column, Val x) const;
  /// Joins to `sum`, in order, what the column has at every `spacing`-th place of the list itself.
  [[nodiscard]] Val search(Val column, Val sum, Val begin, Val end, Val spacing) const;

  Emitter &e_;
  mutable row::ListOp list_;
  Val table_;
  ListLayout layout_;
  /// Whether each column has a bit of its own.
  bool isExact_;
};

/// x after one value of its column.
Val applyRule(row::ListRule rule, Val x, Val value);

} // namespace samp::compiler
