// Facts about a sweep that fusion, scheduling and lowering must agree on.
#pragma once

#include "compiler/kernel/Interfaces.h"

namespace samp::compiler {

/// In columns.
inline constexpr int kWidestPack = kPackBytes / 2;

/// A sweep with more columns is *wide*: worth splitting over a cluster. No top-k result is wide.
inline constexpr int64_t kMaxNarrowColumns = 4096;

inline bool isWide(row::SweepOp sweep) { return sweep.getColumns() > kMaxNarrowColumns; }

/// If a value is the sweep's column plus whole packs of any width, the columns that it is ahead.
std::optional<int64_t> columnOffset(mlir::Value value, row::SweepOp sweep);

/// Whether an op, or one inside it, has such an operand.
bool uses(mlir::Operation *op, llvm::function_ref<bool(mlir::Value)> suits);

/// Whether a load takes such a column of one row in global memory.
bool isStream(row::LoadOp load);
bool hasStreams(row::SweepOp sweep);

/// The columns in a pack: 16 bytes of the sweep's narrowest float buffer, or 1 if it loops or reads
/// more than streams, and no accumulator needs packs. It does not depend on the schedule, so float
/// sums do not.
int packWidth(row::SweepOp sweep);

/// How many times 16 bytes a pack of all its streams has, and 1 at least.
int loadsPerPack(row::SweepOp sweep);

/// Whether a value of a sweep's body is the same for all columns of a pack, though it is computed
/// from the column: the index of a bitmask's word, for one.
bool isPackIndex(mlir::Operation *op);
/// Whether it is a branch around arithmetic that all columns of a pack take together. A load
/// in it would not count as the sweep's own.
bool isPackBranch(mlir::Operation *op);

/// The loads from global memory that a pack can issue before it computes anything, and the scalar
/// ops that give their places.
llvm::DenseSet<mlir::Operation *> earlyOps(row::SweepOp sweep);

/// Whether a compiler may fold the op to other bits than the GPU computes. Its operands must then
/// not be constants in one read of a row and variables in another.
bool isApproximate(mlir::Operation *op);

/// If a wide sweep reads rows of tables: the guards of all its loads by the slot that selects the
/// widest of them. None if anything approximate depends on those rows.
llvm::SmallVector<mlir::Value> tableGuardsOf(row::SweepOp sweep);

/// About how long these elementwise ops take for one column, in units of an addition.
int weightOf(llvm::ArrayRef<mlir::Operation *> ops);
/// Whether arithmetic limits a sweep, and memory does not.
bool isHeavy(row::SweepOp sweep);
/// Divisions, logarithms, `tanh` and edits do.
bool hasBranches(row::SweepOp sweep);
/// How many values a column holds at once, if these ops run in turn.
int mostLiveIn(llvm::ArrayRef<mlir::Operation *> ops);
/// Whether its formula holds so many values that the usual registers would spill.
bool isBulky(row::SweepOp sweep);

/// One for each accumulator.
llvm::SmallVector<AccumulatorTraits> traitsOf(row::SweepOp sweep);
bool keepsSlots(row::SweepOp sweep);
bool hasFloatSum(row::SweepOp sweep);

/// Whether it is wide, or draws so many random numbers that it takes as long.
bool isWorthSplitting(row::SweepOp sweep);

/// Whether the blocks of a cluster share the sweep's columns. If not, each that is left runs it
/// all.
bool isSplit(row::SweepOp sweep);

/// The earlier sweeps whose results an op needs, directly or through scalar code.
llvm::SmallVector<row::SweepOp> sweepsNeededBy(mlir::Operation *op);

} // namespace samp::compiler
