// The passes in order, in the parts that callers run at different times.
#pragma once

#include "compiler/Compiler.h"
#include "mlir/Pass/PassManager.h"

namespace samp::compiler {

enum class Rewrites : uint8_t { All, WithShortLists, None };

/// The dialects that a program is written in, and all that lowering passes through.
void registerSourceDialects(mlir::DialectRegistry &registry);
void registerAllDialects(mlir::DialectRegistry &registry);

/// From a program to its simplest ops. `addFusion` starts with it.
void addDecomposition(mlir::OpPassManager &passes, bool forShards);

/// From a program to its fused kernels. It does not depend on the device or the row count.
/// `reserve` is the option of `samp-partition`.
void addFusion(mlir::OpPassManager &passes, bool fuse, Rewrites rewrites, int reserve);

/// From scheduled kernels to `stage`, or to `Stage::Gpu` if that is earlier.
void addLowering(mlir::OpPassManager &passes, Stage stage);

} // namespace samp::compiler
