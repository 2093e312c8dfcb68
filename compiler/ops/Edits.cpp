// `take_rows`, `unpack_bits`, `add_at`, `max_at`, `scatter` and `occurrences`.

#include "compiler/emit/Bids.h"
#include "compiler/kernel/Heuristics.h"
#include "compiler/kernel/KernelTraits.h"
#include "compiler/kernel/ListTable.h"
#include "compiler/ops/Model.h"
#include "compiler/samp/sampler/Mask.h"

using namespace mlir;

namespace samp::compiler {
namespace {

using ir::columnsOf;

Val takeRows(ir::TakeRowsOp op, RowEvaluator &row, Place at) {
  RowEvaluator &table = row.tableRow(op.getTable(), op.getSlot());
  const Val value = table.element(op.getTable(), at.column);
  return row.kernel.program().stored.contains(op.getTable()) ? value
                                                             : select(table.guard, value, 0);
}

Val unpackBits(ir::UnpackBitsOp op, RowEvaluator &row, Place at) {
  return bitOf([&](Val word) { return row.element(op.getWords(), word); }, columnsOf(op.getWords()),
               at.column);
}

/// The operands of an op that has a list of columns. All but the ids may be absent.
struct List {
  Value ids;
  Value values;
  Value starts;
  Value lengths;
  int64_t columns;
  row::ListRule rule = row::ListRule::Add;

  explicit List(ir::AddAtOp op)
      : ids(op.getIds()), values(op.getValues()), lengths(op.getLengths()), columns(columnsOf(op)) {
  }
  explicit List(ir::OccurrencesOp op)
      : ids(op.getIds()), starts(op.getStarts()), lengths(op.getLengths()), columns(columnsOf(op)) {
  }
  explicit List(ir::MaxAtOp op)
      : ids(op.getIds()), values(op.getValues()), columns(columnsOf(op)),
        rule(row::ListRule::Largest) {}
  explicit List(ir::ScatterOp op)
      : ids(op.getIds()), values(op.getValues()), columns(columnsOf(op)),
        rule(row::ListRule::Last) {}

  [[nodiscard]] int64_t longest() const { return ir::mostColumnsOf(ids); }
  [[nodiscard]] bool isCompared() const {
    return longest() == 0 || (longest() <= kMaxComparedIds && columns <= kMaxShortColumns &&
                              !ir::hasDynamicWidth(ids));
  }
};

/// Gives the table, or for a list that is compared, each id and value. An id that does not count is
/// -1.
template <class Op>
Vals prepare(Op op, RowEvaluator &row) {
  Emitter &e = row.e;
  const List list(op);
  const ColumnRange range = row.range(list.ids, list.starts, list.lengths);
  auto entryAt = [&](Val index) {
    const Val id = row.element(list.ids, index);
    const Val value = list.values ? row.element(list.values, index) : Val();
    return Vals{id, list.rule == row::ListRule::Largest ? bidOf(value) : value};
  };
  if (list.isCompared()) {
    Vals entries;
    for (int64_t index = 0; index < list.longest(); ++index) {
      const Vals entry = entryAt(e.i32(index));
      const Val counts = both(range.begin <= index, range.end > index) & (entry[0] < list.columns);
      entries.append({select(counts, entry[0].to(e.getI32Type()), -1), entry[1]});
    }
    return entries;
  }
  auto table = row::ListOp::create(e, simt::sharedArray(e.getI32Type(), 1), range.begin, range.end,
                                   list.columns, list.longest(), 0, 0, 0, /*presence_only=*/false,
                                   list.rule);
  const OpBuilder::InsertionGuard guard(e);
  const Vals entry =
      entryAt(e(e.createBlock(&table.getBody(), {}, e.getI32Type(), e.getLoc())->getArgument(0)));
  row::EntryOp::create(e, entry[0], entry[1]);
  ListLayout{.slotWords = ListLayout::slotWordsOf(table)}.applyTo(table);
  return {e(table.getTable())};
}

/// x with the list's values for a column, or plus their number.
template <class Op>
Val withListed(Op op, RowEvaluator &row, Val column, Val x) {
  const Vals prepared = row.swept(op);
  const List list(op);
  if (!list.isCompared())
    return row.e.make<row::LookUpOp>(prepared[0], column, x);
  Val sum = x.isFloat() && list.rule == row::ListRule::Add ? x.to(row.e.getF32Type()) : x;
  Val isListed = row.e.i1(false);
  for (size_t index = 0; index < prepared.size(); index += 2) {
    const Val matches = column.equals(prepared[index]);
    const Val value = list.values ? prepared[index + 1] : row.e.i32(1);
    sum = select(matches, applyRule(list.rule, sum, value), sum);
    isListed = isListed | matches;
  }
  // Other columns keep their bits.
  return sum.type() == x.type() ? sum : select(isListed, sum.to(x.type()), x);
}

template <class Op>
Val edited(Op op, RowEvaluator &row, Place at) {
  return withListed(op, row, at.column, row.element(op.getX(), at.column));
}

Val maxAt(ir::MaxAtOp op, RowEvaluator &row, Place at) {
  const Val x = row.element(op.getX(), at.column);
  return raisedTo(x, withListed(op, row, at.column, row.e.i32(0)));
}

Val occurrences(ir::OccurrencesOp op, RowEvaluator &row, Place at) {
  return withListed(op, row, at.column, row.e.i32(0));
}

} // namespace

void attachEdits(MLIRContext &context) {
  attachEvaluation<takeRows, Indexing::ViewAcrossRows>(context);
  attachEvaluation<unpackBits>(context);
  attachSweep<prepare<ir::AddAtOp>>(context);
  attachEvaluation<edited<ir::AddAtOp>>(context);
  attachSweep<prepare<ir::MaxAtOp>>(context);
  attachEvaluation<maxAt>(context);
  attachSweep<prepare<ir::ScatterOp>>(context);
  attachEvaluation<edited<ir::ScatterOp>>(context);
  attachSweep<prepare<ir::OccurrencesOp>>(context);
  attachEvaluation<occurrences>(context);
}

} // namespace samp::compiler
