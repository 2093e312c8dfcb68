#pragma once

#include "compiler/Split.h"
#include "compiler/samp/shard/Layout.h"

namespace samp::compiler {

/// Takes a function that is decomposed for shards, and a sharding that has passed `Layout::check`.
/// If states can do the exchanges, it replaces the function by its stages. Leaves `Split::text`
/// empty, and fails with a diagnostic.
std::optional<Split> splitIntoStages(mlir::func::FuncOp function, const Sharding &sharding);

} // namespace samp::compiler
