// Bitmasks: one bit for each column, the lowest of a word first.
#pragma once

#include "compiler/kernel/Sweeps.h"
#include "dialect/Samp/SampOps.h"

namespace samp::compiler {

/// Lanes past the end of a row may ask for any column.
inline Val bitOf(const LazyRow &words, int64_t wordCount, Val column) {
  const Val word = words(min(column >> llvm::Log2_64(ir::kMaskBits), wordCount - 1));
  return ((word >> (column & (ir::kMaskBits - 1))) & 1).differs(0);
}

inline LazyRow masked(const LazyRow &logit, const LazyRow &words, int64_t wordCount) {
  return [=](Val column) {
    const Val value = logit(column);
    return select(bitOf(words, wordCount, column), value, -std::numeric_limits<double>::infinity());
  };
}

} // namespace samp::compiler
