// A row in up to 64 equal parts, so that one i64 can tell which of them hold anything of interest.
#pragma once

#include "compiler/kernel/SweepShape.h"

namespace samp::compiler {

/// The bit of a column's region. It is the same for a whole pack.
inline Val regionBit(Val column, int64_t columns) {
  constexpr int kRegions = 64;
  Emitter &e = column.emitter();
  const Val pack = column >> llvm::Log2_32(kWidestPack);
  const Val region = pack / ceilDiv(columns, int64_t{kRegions} * kWidestPack);
  // Lanes past the row's end may ask for any column.
  return e.constant(e.getI64Type(), 1) << min(region, kRegions - 1).to(e.getI64Type());
}

} // namespace samp::compiler
