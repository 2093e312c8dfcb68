// The indices of a sort name each column once, so entries can go to them without any conflict.
#pragma once

#include "dialect/Row/RowOps.h"
#include "dialect/Samp/SampOps.h"
#include "mlir/Dialect/Arith/IR/Arith.h"

namespace samp::compiler {

/// Those indices, if the ids are them, perhaps under casts that keep every column's number.
inline mlir::Value permutationIn(mlir::Value ids) {
  using namespace mlir::arith;
  while (llvm::isa_and_present<ExtSIOp, TruncIOp, SIToFPOp, row::CastOp>(ids.getDefiningOp()) &&
         ir::elementType(ids).getIntOrFloatBitWidth() >= 32)
    ids = ids.getDefiningOp()->getOperand(0);
  auto sort = ids.getDefiningOp<ir::SortOp>();
  return sort && ids == sort.getIndices() ? ids : mlir::Value();
}

} // namespace samp::compiler
