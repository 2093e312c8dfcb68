// `scatter` and `max_at` with more ids than the table of Edits.cpp holds. The entries bid for their
// columns in scratch memory, with their place in the list or with their value.

#include "compiler/emit/Bids.h"
#include "compiler/ops/Model.h"
#include "compiler/samp/Permutation.h"

using namespace mlir;

namespace samp::compiler {
namespace {

using ir::columnsOf;

class Launches {
public:
  template <class Op>
  Launches(Op op, ProgramState &program)
      : x_(op.getX()), ids_(op.getIds()), op_(op), program_(program) {}

  using Entry = function_ref<Val(RowEvaluator &, Val index)>;

  /// Writes an entry for each index of the list to the column that its id names.
  void put(int buffer, bool raises, Entry entry) const {
    launch([&](RowEvaluator &row) {
      row.sweep(ids_, [&](Val id, Val index) {
        const Val column = min(id, columnsOf(x_)).to(row.e.getI32Type());
        row.kernel.put(entry(row, index), buffer, row.index, column, raises);
      });
    });
  }

  /// Writes a function of x and of each column's highest bid, which is 0 without any.
  void auction(int buffer, Entry bid,
               function_ref<Val(RowEvaluator &, Val x, Val highest)> result) const {
    const int bids =
        program_.addScratch(x_, Builder(op_).getI32Type(), std::max<int64_t>(columnsOf(x_), 2));
    fill(bids, [](RowEvaluator &row, Val) { return row.e.i32(0); });
    put(bids, /*raises=*/true, bid);
    fill(buffer, [&](RowEvaluator &row, Val column) {
      const Val x = row.element(x_, column);
      return result(row, x, row.kernel.load(bids, row.index, column));
    });
  }

private:
  void launch(function_ref<void(RowEvaluator &)> body) const {
    KernelBuilder kernel(program_, op_->getLoc(), program_.extents.of(x_), 1,
                         "a scatter of over 4096 ids goes through memory");
    RowEvaluator row(kernel, kernel.index());
    body(row);
  }

  void fill(int buffer, Entry entry) const {
    launch([&](RowEvaluator &row) {
      emitSweep(row.e, columnsOf(x_), [&](Val column) {
        row.kernel.store(entry(row, column), buffer, row.index, column);
      });
    });
  }

  Value x_;
  Value ids_;
  Operation *op_;
  ProgramState &program_;
};

void buildScatter(ir::ScatterOp op, ProgramState &program, ArrayRef<int> buffers) {
  const Launches launches(op, program);
  auto valueAt = [&](RowEvaluator &row, Val index) { return row.element(op.getValues(), index); };
  if (permutationIn(op.getIds()) && columnsOf(op.getIds()) == columnsOf(op)) {
    launches.put(buffers[0], /*raises=*/false, valueAt);
    return;
  }
  launches.auction(
      buffers[0], [](RowEvaluator &, Val index) { return index + 1; },
      [&](RowEvaluator &row, Val x, Val last) {
        const Val value = valueAt(row, max(last, 1) - 1);
        return select(last.differs(0), value, x);
      });
}

void buildMaxAt(ir::MaxAtOp op, ProgramState &program, ArrayRef<int> buffers) {
  Launches(op, program)
      .auction(
          buffers[0],
          [&](RowEvaluator &row, Val index) { return bidOf(row.element(op.getValues(), index)); },
          [](RowEvaluator &, Val x, Val highest) { return raisedTo(x, highest); });
}

template <class Op>
bool hasManyIds(Op op) {
  return columnsOf(op.getIds()) > ops::kMaxEdits && columnsOf(op) > 0;
}

} // namespace

void attachScatter(MLIRContext &context) {
  attachKernels<buildScatter, kInlinesAll, hasManyIds<ir::ScatterOp>>(context);
  attachKernels<buildMaxAt, kInlinesAll, hasManyIds<ir::MaxAtOp>>(context);
}

} // namespace samp::compiler
