#include "compiler/kernel/KernelTraits.h"

#include "compiler/kernel/Fallback.h"
#include "compiler/kernel/Heuristics.h"
#include "compiler/kernel/ListTable.h"
#include "compiler/kernel/PlanAttrs.h"
#include "compiler/kernel/SweepShape.h"
#include "compiler/kernel/TileMap.h"

using namespace mlir;

namespace samp::compiler {
namespace {

int sumSlotsOf(row::SweepOp sweep, int packs) {
  if (keepsSlots(sweep))
    return row::kSumSlots;
  return hasFloatSum(sweep) ? std::clamp(ceilDiv(packs, kTilePacks), 1, row::kSumSlots) : 0;
}

bool isLean(row::SweepOp sweep) {
  return !hasFloatSum(sweep) && sweep.getBody()->getOperations().size() <= kMostLeanOps &&
         llvm::range_size(sweep.getOps<row::LoadOp>()) <= 1 &&
         sweep.getOps<row::LookUpOp>().empty();
}

bool sumsWidened(row::SweepOp sweep) {
  return packWidth(sweep) * sizeof(float) > kPackBytes &&
         llvm::any_of(sweep.getOps<row::SoftmaxOp>(),
                      [](row::SoftmaxOp sum) { return sum.getX().getType().isF32(); });
}

/// What decides which schedule is fastest.
void noteWork(KernelTraits &traits, row::SweepOp sweep, bool isInBranch) {
  traits.hasRanges |= isWide(sweep) && (sweep.getBegin() || sweep.getEnd());
  traits.branches |= isInBranch;
  traits.needsRegisters |=
      isInBranch && isWide(sweep) && llvm::range_size(sweep.getOps<row::LoadOp>()) > 1;
  traits.lean &= !isWide(sweep) || isLean(sweep);
  const auto sums = static_cast<int>(
      llvm::count_if(traitsOf(sweep), std::mem_fn(&AccumulatorTraits::sumsFloats)));
  traits.floatSums = std::max(traits.floatSums, sums);
  const bool hasLargeMean =
      isWide(sweep) && sums > 1 && (loadsPerPack(sweep) > 1 || isHeavy(sweep)) &&
      llvm::any_of(sweep.getOps<row::SoftmaxOp>(),
                   [](row::SoftmaxOp sum) { return sum.getValues() != nullptr; });
  traits.needsRegisters |= hasLargeMean || isBulky(sweep);
  traits.isCrowded |=
      hasLargeMean || isBulky(sweep) ||
      (isWide(sweep) && hasStreams(sweep) && !sweep.getOps<row::LookUpOp>().empty());
  traits.heavy |= isHeavy(sweep);
  traits.widensTiles |= isWide(sweep) && sumsWidened(sweep);
}

} // namespace

KernelTraits KernelTraits::of(func::FuncOp kernel) {
  KernelTraits traits;
  kernel.walk([&](row::SweepOp sweep) {
    const int packs = ceilDiv(sweep.getColumns(), packWidth(sweep));
    traits.sweeps.push_back(
        {sweep.getColumns(), packs, isSplit(sweep), sumSlotsOf(sweep, packs),
         row::kSumSlots * (keepsSlots(sweep) ? kSlotRun / packWidth(sweep) : simt::kWarpSize)});
    traits.sweeps.back().loads = loadsPerPack(sweep);
    // Few rows fall back, so a schedule only has to allow that: with a block for each row.
    if (isInFallback(sweep))
      traits.sweeps.back().leastThreads = 2 * simt::kWarpSize;
    else
      noteWork(traits, sweep, sweep->getParentOp() != kernel);
    for (const AccumulatorTraits &accumulator : traitsOf(sweep)) {
      traits.shared.push_back(accumulator.sharedBytes);
      int &least = traits.sweeps.back().leastThreads;
      least = std::max({least, accumulator.leastThreads, accumulator.groupSize / packWidth(sweep)});
      traits.largestK = std::max(traits.largestK, accumulator.k);
      if (!accumulator.isUnsorted)
        traits.largestSortedK = std::max(traits.largestSortedK, accumulator.k);
      if (accumulator.k > kMaxThresholdK)
        traits.candidates =
            std::max(traits.candidates, SampleSize(accumulator.k, sweep.getColumns()).capacity);
    }
  });
  const auto wide = llvm::filter_to_vector(kernel.getOps<row::SweepOp>(), isWide);
  if (row::SweepOp first = wide.size() > 1 ? wide.front() : nullptr)
    traits.rereadBytes =
        int64_t{kPackBytes} * loadsPerPack(first) * ceilDiv(first.getColumns(), packWidth(first));
  for (row::ListOp list : kernel.getOps<row::ListOp>()) {
    traits.hasLists = true;
    traits.shared.emplace_back(
        [bytes = ListLayout::of(list).bytes()](const Schedule &) { return bytes; });
  }
  traits.hasFallback = llvm::any_of(kernel.front(), [](Operation &op) { return isFallback(&op); });
  traits.isSpread = kernel->hasAttr(kIsSpreadAttr);
  traits.exitsEarly = !kernel.getOps<row::ExitIfOp>().empty();
  traits.fills = !kernel.getOps<row::FillOp>().empty();
  return traits;
}

bool KernelTraits::hasShortRows() const {
  return largestK <= kMaxNetworkK && !branches && !hasLists &&
         llvm::all_of(sweeps, [](auto &sweep) { return sweep.columns <= kMaxShortColumns; });
}

bool KernelTraits::isSplittable() const {
  return !isSpread && llvm::any_of(sweeps, [](auto &sweep) {
    return sweep.split && sweep.columns > kMaxNarrowColumns;
  });
}

int KernelTraits::sharedBytes(const Schedule &schedule) const {
  int bytes = schedule.fitsInWarp() ? 0 : kScratchBytes;
  for (const SharedBytes &each : shared)
    bytes += each(schedule) * schedule.rowsPerBlock();
  return bytes;
}

} // namespace samp::compiler
