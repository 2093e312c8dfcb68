// A row in 64 parts, so that one i64 can tell which of them hold anything of interest.
#pragma once

#include "compiler/emit/Emitter.h"

namespace samp::compiler {

/// The bit of a column's region. No pack lies in two.
inline Val regionOf(Val column, int64_t columns) {
  constexpr int kRegions = 64, kPackBits = 3;
  Emitter &e = column.emitter();
  const Val region = (column >> kPackBits) / ceilDiv(columns, kRegions << kPackBits);
  // Lanes past the row's end may ask for any column.
  return e.constant(e.getI64Type(), 1) << min(region, kRegions - 1).to(e.getI64Type());
}

} // namespace samp::compiler
