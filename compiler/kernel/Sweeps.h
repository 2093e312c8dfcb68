// Writes the sweeps of a kernel.
#pragma once

#include "compiler/kernel/Tiling.h"
#include "dialect/Row/RowOps.h"

namespace samp::compiler {

/// Computes a row's entry, given its column.
using LazyRow = std::function<Val(Val column)>;

/// A sweep whose body, given each column of a range, feeds accumulators. Gives their results. With
/// `orAll`, the other columns would make no difference to them.
inline Vals emitSweepOver(Emitter &e, int64_t columns, const ColumnRange &range,
                          llvm::function_ref<void(Val)> body, bool orAll = false) {
  auto draft = row::SweepOp::create(e, mlir::TypeRange(), static_cast<uint32_t>(columns),
                                    mlir::IntegerAttr(), range.begin, range.end,
                                    /*base=*/mlir::Value(), orAll);
  {
    const mlir::OpBuilder::InsertionGuard guard(e);
    body(e(e.createBlock(&draft.getRegion(), {}, e.getI32Type(), e.getLoc())->getArgument(0)));
  }
  row::SweepOp sweep = draft.withAccumulatedResults();
  draft.erase();
  return e(sweep.getResults());
}

inline Vals emitSweep(Emitter &e, int64_t columns, llvm::function_ref<void(Val)> body) {
  return emitSweepOver(e, columns, {}, body);
}

/// One entry of a buffer that a sweep gave the team.
inline Val loadOwn(Val buffer, Val column) {
  Emitter &e = buffer.emitter();
  return e.make<row::LoadOp>(buffer, e.index(0), column, mlir::Value());
}

} // namespace samp::compiler
