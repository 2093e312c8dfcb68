// Facts about a sweep that fusion, scheduling and lowering must agree on.
#pragma once

#include "compiler/kernel/Interfaces.h"

namespace samp::compiler {

/// A sweep with more columns is *wide*: worth splitting over a cluster. No top-k result is wide.
inline constexpr int64_t kMaxNarrowColumns = 4096;

inline bool isWide(row::SweepOp sweep) { return sweep.getColumns() > kMaxNarrowColumns; }

/// Whether a load takes the sweep's own column of one row in global memory.
bool isStream(row::LoadOp load);

/// The columns in a pack: 16 bytes of the sweep's narrowest float buffer, or 1 if it reads other
/// places than its own column and keeps no slots. It does not depend on the schedule, so float sums
/// do not.
int packWidth(row::SweepOp sweep);

/// Whether a value of a sweep's body is the same for all columns of a pack, though it is computed
/// from the column: the index of a bitmask's word, for one.
bool isPackIndex(mlir::Operation *op);

/// The loads from global memory that a pack can issue before it computes anything, and the scalar
/// ops that give their places.
llvm::DenseSet<mlir::Operation *> earlyOps(row::SweepOp sweep);

/// One for each accumulator.
llvm::SmallVector<AccumulatorTraits> traitsOf(row::SweepOp sweep);
bool keepsSlots(row::SweepOp sweep);
bool hasFloatSum(row::SweepOp sweep);

/// Whether the blocks of a cluster share the sweep's columns. If not, each that is left runs it
/// all.
bool isSplit(row::SweepOp sweep);

/// The earlier sweeps whose results an op needs, directly or through scalar code.
llvm::SmallVector<row::SweepOp> sweepsNeededBy(mlir::Operation *op);

} // namespace samp::compiler
