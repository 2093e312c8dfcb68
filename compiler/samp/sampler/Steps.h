// Writes the sampler's steps, and turns them into sweeps.
#pragma once

#include "compiler/samp/sampler/KeptPrefix.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace samp::compiler {

/// A `row.define`.
Val defineRow(Emitter &e, int64_t columns, mlir::Type element, llvm::function_ref<Val(Val)> entry);

/// The steps up to the kept prefix, which all that samples has in common.
struct SamplerSteps {
  /// `logits` and `words` are defined rows. The words and the temperature may not exist.
  /// With `origins`, another such row, the logits are those columns of a row of that `width`.
  SamplerSteps(Val logits, Val words, Val temperature, const Filters &filters, Val origins = {},
               uint32_t width = 0);

  /// An i32, for a row that is not greedy.
  [[nodiscard]] Val draw(Val seed, Val position, Stream stream) const;
  /// The same for any row. It is 0 for one that is not valid.
  [[nodiscard]] Val token(Val seed, Val position, Stream stream) const;
  /// The chance of each column, as a row.
  [[nodiscard]] row::ProbabilitiesOp probabilities() const;

  int64_t columns;
  Val valid;
  Val greedy;
  Val best;
  Val kept;
};

void expandSampler(mlir::func::FuncOp kernel);

} // namespace samp::compiler
