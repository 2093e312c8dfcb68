// Writes the sweeps of a kernel.
#pragma once

#include "compiler/kernel/Tiling.h"
#include "dialect/Row/RowOps.h"

namespace samp::compiler {

/// Computes a row's entry, given its column.
using LazyRow = std::function<Val(Val column)>;

/// A sweep whose body, given the column, feeds accumulators. Gives their results. A `sufficient`
/// range holds all the columns that matter to them.
inline Vals emitSweep(Emitter &e, int64_t columns, llvm::function_ref<void(Val)> body,
                      const ColumnRange &sufficient = {}) {
  auto draft = row::SweepOp::create(e, mlir::TypeRange(), static_cast<uint32_t>(columns),
                                    mlir::IntegerAttr(), sufficient.begin, sufficient.end,
                                    /*base=*/mlir::Value(), /*or_all=*/sufficient.exists());
  {
    const mlir::OpBuilder::InsertionGuard guard(e);
    body(e(e.createBlock(&draft.getRegion(), {}, e.getI32Type(), e.getLoc())->getArgument(0)));
  }
  row::SweepOp sweep = draft.withAccumulatedResults();
  draft.erase();
  return e(sweep.getResults());
}

/// One entry of a buffer that a sweep gave the team.
inline Val loadOwn(Val buffer, Val column) {
  Emitter &e = buffer.emitter();
  return e.make<row::LoadOp>(buffer, e.index(0), column, mlir::Value());
}

} // namespace samp::compiler
