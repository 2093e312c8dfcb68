#include "compiler/row/ChooseSchedule.h"

#include "compiler/Passes.h"
#include "compiler/kernel/Heuristics.h"
#include "compiler/kernel/TileMap.h"

using namespace mlir;

namespace samp::compiler {

#define GEN_PASS_DEF_ROWSCHEDULE
#include "compiler/Passes.h.inc"

namespace {

using simt::kWarpSize;

/// A lane holds all its packs of a float sum at once.
constexpr int kMaxPacksPerLane = 16;

/// Whether a team's lanes can hold the fixed partial sums of a sweep.
bool holdsSums(const KernelTraits::Sweep &sweep, const Schedule &schedule) {
  if (sweep.sumSlots > 0 && schedule.team < kWarpSize)
    return sweep.packs <= std::min(kTilePacks, kMaxPacksPerLane * schedule.team);
  return sweep.sumSlots <= schedule.team * (sweep.split ? schedule.cluster : 1);
}

/// Gives up what costs the least speed first.
void fitSharedMemory(Schedule &schedule, const KernelTraits &kernel) {
  const Schedule frugal = frugalSchedule(kernel.hasShortRows());
  while (kernel.sharedBytes(schedule) > kMaxSharedBytes) {
    if (!schedule.fitsInWarp() && schedule.capacity > frugal.capacity)
      schedule.capacity /= 2;
    else if (schedule.cluster > 1)
      schedule.cluster /= 2;
    else if (schedule.team != frugal.team)
      schedule.team = frugal.team;
    else
      break;
  }
  if (schedule.fitsInWarp())
    schedule.radix = 0;
}

/// The nearest schedule that the kernel and the target can take.
Schedule legalize(Schedule schedule, const KernelTraits &kernel, const Target &target) {
  if (kernel.largestK == 0)
    schedule.radix = 0;
  if (kernel.largestK > kMaxNetworkK || schedule.radix || kernel.branches || kernel.hasLists ||
      kernel.isSpread)
    schedule.team = std::max(schedule.team, 2 * kWarpSize);
  schedule.team =
      std::max(schedule.team, powerOfTwoFrom(ceilDiv(kernel.candidates, kMaxHeldCandidates)));
  for (const KernelTraits::Sweep &sweep : kernel.sweeps)
    schedule.team = std::max(schedule.team, sweep.leastThreads);
  if (!kernel.isSplittable() || schedule.fitsInWarp() || target.arch < kFirstClusterArch)
    schedule.cluster = 1;
  schedule.cluster = std::min(schedule.cluster, target.maxCluster);
  while (!llvm::all_of(kernel.sweeps, [&](auto &sweep) { return holdsSums(sweep, schedule); }))
    schedule.team *= 2;
  for (const KernelTraits::Sweep &sweep : kernel.sweeps)
    if (sweep.split && sweep.sumSlots > 0)
      schedule.cluster = std::min(schedule.cluster, sweep.mostThreads / schedule.team);
  const int wanted = schedule.cluster;
  fitSharedMemory(schedule, kernel);
  // Fewer blocks may no longer hold the sums.
  if (schedule.cluster < wanted)
    return legalize(schedule, kernel, target);
  schedule.registers =
      std::min(schedule.registers, kRegistersPerBlock / schedule.threadsPerBlock());
  if (target.arch < kFirstClusterArch)
    schedule.overlap = 0;
  return schedule;
}

struct RowSchedule : impl::RowScheduleBase<RowSchedule> {
  using Base::Base;

  void runOnOperation() override {
    const Status status = choose(getOperation());
    if (!status.ok()) {
      getOperation().emitError(status.message());
      signalPassFailure();
    }
  }

  Status choose(func::FuncOp kernel) {
    const Result<Target> target = targetNamed(arch.getValue());
    if (!target.ok())
      return target.status();
    const auto ranges = chooseSchedules(KernelTraits::of(kernel), *target, overrides.getValue());
    if (ranges.ok())
      withAlignment(scheduleForRows(*ranges, rows), aligned).attachTo(kernel);
    return ranges.status();
  }
};

} // namespace

Result<std::vector<RowRange>> chooseSchedules(const KernelTraits &kernel, const Target &target,
                                              std::string_view overrides) {
  std::vector<RowRange> ranges;
  for (RowRange range : preferredSchedules(kernel, target)) {
    if (Status status = range.schedule.apply(overrides); !status.ok())
      return status;
    range.schedule = legalize(range.schedule, kernel, target);
    if (!ranges.empty() && ranges.back().schedule == range.schedule &&
        range.maxRows > ranges.back().maxRows)
      ranges.pop_back();
    if (range.maxRows > (ranges.empty() ? 0 : ranges.back().maxRows))
      ranges.push_back(range);
  }
  return ranges;
}

std::vector<Schedule> candidateSchedules(const KernelTraits &kernel, const Target &target) {
  std::vector<Schedule> candidates;
  for (const Schedule &wish : schedulesWorthTiming(kernel, target))
    if (const Schedule legal = legalize(wish, kernel, target);
        !llvm::is_contained(candidates, legal))
      candidates.push_back(legal);
  return candidates;
}

const Schedule &scheduleForRows(const std::vector<RowRange> &ranges, int64_t rows) {
  return llvm::find_if(ranges, [&](const RowRange &range) { return rows <= range.maxRows; })
      ->schedule;
}

Schedule withAlignment(Schedule schedule, bool aligned) {
  schedule.aligned = aligned;
  if (!aligned) {
    // Each pack is cut from two loads, which doubles the registers that a tile takes.
    schedule.depth = ceilDiv(schedule.depth, 2);
    schedule.registers = std::max(schedule.registers, kUsualRegisters);
  }
  return schedule;
}

} // namespace samp::compiler
