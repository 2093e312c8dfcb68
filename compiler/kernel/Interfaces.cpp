#include "compiler/kernel/Interfaces.h"

#include "compiler/kernel/SweepShape.h"
#include "compiler/kernel/TileMap.h"

#include "compiler/kernel/Interfaces.cpp.inc"

namespace samp::compiler {

constexpr int kMailboxBytes = kPackBytes;

SharedBytes sharedByReduction(mlir::Operation *accumulator, int wordBytes) {
  const bool mayBeSplit = isWorthSplitting(llvm::cast<row::SweepOp>(accumulator->getParentOp()));
  return [=](const Schedule &schedule) {
    const int warps = schedule.team / simt::kWarpSize * (mayBeSplit ? schedule.cluster : 1);
    return schedule.fitsInWarp() ? 0 : std::max(warps * wordBytes, kPackBytes) + kMailboxBytes;
  };
}

SharedBytes sharedBySums(mlir::Operation *accumulator, int parts, bool keepsSlots) {
  const int tiles =
      ceilDiv(llvm::cast<row::SweepOp>(accumulator->getParentOp()).getColumns(), kTilePacks);
  const int slots = keepsSlots ? row::kSumSlots
                               : std::clamp(powerOfTwoFrom(tiles), simt::kWarpSize, row::kSumSlots);
  return [=](const Schedule &schedule) {
    return schedule.team < simt::kWarpSize ? 0 : parts * slots * 4 + kMailboxBytes;
  };
}

SharedBytes sharedByResult(mlir::Operation *accumulator) {
  const auto buffer = llvm::cast<mlir::MemRefType>(
      llvm::cast<row::AccumulatorOpInterface>(accumulator).getAccumulatedTypes().front());
  const auto bytes = static_cast<int>(
      llvm::alignTo(buffer.getDimSize(1) * buffer.getElementTypeBitWidth() / 8, kPackBytes));
  return [=](const Schedule &) { return bytes; };
}

} // namespace samp::compiler
