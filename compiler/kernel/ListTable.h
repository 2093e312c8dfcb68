// The table of a `row.list`, which tells any thread what the list has for any column.
//
// A bitmap marks the columns that are listed. If the row has more columns than it has bits, they
// share bits, and a mark is only a hint. What the bitmap cannot tell is in a hash table: a column's
// value, or its count. Counts first fill further bitmaps, as the digits of a binary number, so that
// the hash table needs only the most frequent columns. Where that has no room, and for a column
// with several values, the list itself is searched. So every answer is exact.
#pragma once

#include "compiler/emit/Emitter.h"
#include "dialect/Row/RowOps.h"

namespace samp::compiler {

struct ListLayout {
  /// Of each bitmap. A power of two, unless each column has a bit of its own.
  int words = 128;
  int planes = 1;
  int slots = 256;

  /// The smallest that has a bit for each column.
  static int wordsFor(int64_t columns) { return ceilDiv(columns, 32); }
  static ListLayout of(row::ListOp list);
  /// Also sets the type of the table.
  void applyTo(row::ListOp list) const;

  /// In i32s, and a multiple of a wide store.
  [[nodiscard]] int size() const { return ceilDiv(words * planes + 2 * slots, 4) * 4; }
  [[nodiscard]] int bytes() const { return 4 * size(); }
};

class ListTable {
public:
  ListTable(Emitter &e, row::ListOp list, Val table);

  /// Runs the list's body: its id at an index, and its value if it has any.
  [[nodiscard]] Vals entryAt(Val index) const;
  /// The table is zero at first. Threads may enter their entries in any order.
  void enter(const Vals &entry) const;

  /// The marks of a column, in bit 0, and of those after it up to a multiple of 32.
  [[nodiscard]] Val marksFrom(Val column) const;
  /// The result of a `row.look_up`.
  [[nodiscard]] Val lookUp(Val column, Val x) const;

private:
  /// Where a search of the hash table ended, and the key that it saw there.
  struct Probe {
    Val slot;
    Val key;
    /// Whether that is the column's key. If it is neither that nor zero, there was no room.
    Val matches;
  };

  [[nodiscard]] Val wordOf(Val column, int plane) const;
  [[nodiscard]] Probe probe(Val column, llvm::function_ref<Val(Val slot)> readKey) const;
  [[nodiscard]] Probe find(Val column) const;
  [[nodiscard]] Probe claim(Val column) const;
  void count(Val column, int plane) const;
  [[nodiscard]] Val countOf(Val column) const;
  [[nodiscard]] Val withValues(Val column, Val x) const;
  /// Adds to `sum`, in order, what the list has for the column.
  [[nodiscard]] Val search(Val column, Val sum) const;

  Emitter &e_;
  mutable row::ListOp list_;
  Val table_;
  ListLayout layout_;
  /// Whether each column has a bit of its own.
  bool isExact_;
};

} // namespace samp::compiler
