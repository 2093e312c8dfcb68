// Lets the ops that choose tokens do without whole rows, where they can.
#pragma once

#include "compiler/samp/shard/Layout.h"

namespace samp::compiler {

/// Gives each of them, in place of sharded logits, a selection that decides the same tokens.
void chooseFromCandidates(mlir::func::FuncOp function, const Layout &layout, int64_t maxTopK);

} // namespace samp::compiler
