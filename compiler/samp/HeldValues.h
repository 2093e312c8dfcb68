#pragma once

#include "compiler/kernel/SweepShape.h"
#include "compiler/samp/Interfaces.h"
#include "dialect/Samp/SampOps.h"
#include "llvm/ADT/SetVector.h"

namespace samp::compiler {

/// A selection's keys lack some bits of its values, so each use computes the value again from its
/// column. Where further passes work on the values, they are computed once, into shared memory.
inline bool holdsValues(ir::TopkOp op) {
  constexpr uint64_t kMostHeld = 1024;
  if (op.getLengths() || op.getStarts() || ir::hasDynamicWidth(op.getX()) ||
      ir::columnsOf(op.getX()) <= kMaxNarrowColumns || op.getK() == 0 || op.getK() > kMostHeld)
    return false;
  llvm::SetVector<mlir::Operation *> users;
  users.insert_range(op.getValues().getUsers());
  for (size_t next = 0; next < users.size(); ++next) {
    if (llvm::isa<SweptOp>(users[next]))
      return true;
    users.insert_range(users[next]->getUsers());
  }
  return false;
}

} // namespace samp::compiler
