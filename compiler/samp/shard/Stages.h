#pragma once

#include "compiler/Split.h"
#include "mlir/IR/BuiltinOps.h"

namespace samp::compiler {

/// Takes a module of one function that is decomposed for shards. If states can do the exchanges, it
/// replaces that function by its stages. Leaves `Split::text` empty, and fails with a diagnostic.
std::optional<Split> splitIntoStages(mlir::ModuleOp module, const Sharding &sharding);

} // namespace samp::compiler
