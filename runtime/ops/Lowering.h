// What one entry of the op table makes of a request.
#pragma once

#include "runtime/ops/OpTable.h"

namespace samp::ops {

struct Lowering {
  /// The op's custom syntax between its name and the colon. Inputs are `%name`, and its type
  /// lists them in the table's order.
  std::string syntax;
  /// Indexed like `Op::outputs`; trailing ones may be left off. An index type overrides `dtype`.
  std::vector<RowType> outputs;
};

/// The words of a bitmask's row.
constexpr int64_t maskWords(int64_t cols) { return (cols + 31) / 32; }

/// The element type as MLIR writes it.
inline std::string mlirName(DType type) { return type == DType::Bool ? "i1" : nameOf(type); }

} // namespace samp::ops
