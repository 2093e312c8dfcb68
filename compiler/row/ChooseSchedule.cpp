#include "compiler/row/ChooseSchedule.h"

#include "compiler/Passes.h"
#include "compiler/emit/Emitter.h"
#include "compiler/row/SweepShape.h"

using namespace mlir;

namespace samp::compiler {

#define GEN_PASS_DEF_ROWSCHEDULE
#include "compiler/Passes.h.inc"

namespace {

using simt::kWarpSize;

constexpr int64_t kAnyRows = std::numeric_limits<int64_t>::max();
constexpr int kRegistersPerBlock = 65536;
constexpr int kFirstClusterArch = 90;
constexpr int kTilePacks = kWarpSize * kTileUnroll;

/// Up to here, lanes that share a row beat a block, whose barriers would outweigh the reading.
constexpr int64_t kMaxShortColumns = 1024;
/// A lane holds all its packs of a float sum at once.
constexpr int kMaxPacksPerLane = 16;
/// Segments are mostly a few drafts, but a prompt's may be thousands of tokens.
constexpr int kFillLanes = 16;

/// Enough for a full multiprocessor, and for half of one.
constexpr int kFewRegisters = 32;
constexpr int kManyRegisters = 64;
constexpr int kAmpleRegisters = 128;

int mostPacks(const KernelTraits &kernel) {
  int packs = 0;
  for (const KernelTraits::Sweep &sweep : kernel.sweeps)
    packs = std::max(packs, sweep.packs);
  return packs;
}

std::vector<RowRange> shortRowSchedules(const KernelTraits &kernel, const Target &target) {
  const int packs = mostPacks(kernel);
  auto lanesFor = [&](int packsPerLane) {
    // One thread does two packs sooner than two lanes can exchange their results.
    const int lanes = packs <= 2 ? 1 : powerOfTwoFrom(ceilDiv(packs, packsPerLane));
    return Schedule{.team = kernel.fills ? kFillLanes : std::min(lanes, kWarpSize),
                    .registers = kAmpleRegisters};
  };
  // Few rows want the shortest chain of instructions; many want the fewest in total.
  const Schedule spread = lanesFor(1);
  constexpr int kBusyThreads = 256;
  return {{int64_t{target.multiprocessors} * kBusyThreads / spread.team, spread},
          {kAnyRows, lanesFor(kTileUnroll)}};
}

std::vector<RowRange> longRowSchedules(const KernelTraits &kernel, const Target &target) {
  // A larger team would leave threads without a full tile.
  const int useful = std::max(128, powerOfTwoFrom(mostPacks(kernel) / kTileUnroll));
  const bool splits = kernel.splittable && kernel.largestK <= kMaxThresholdK;
  const int clusters = splits ? target.maxCluster : 1;
  const int full = kernel.lean ? kFewRegisters : kManyRegisters;

  // `threads` per row, in blocks of `team` as far as the cluster can grow.
  auto spread = [&](int threads, int team, int depth, int registers) {
    threads = std::min(threads, useful);
    const int cluster = std::clamp(threads / team, 1, clusters);
    return Schedule{.team = std::min(threads / cluster, 1024),
                    .cluster = cluster,
                    .depth = depth,
                    .registers = registers};
  };
  const int64_t processors = target.multiprocessors;
  return {{processors / 32, spread(4096, 256, 3, kAmpleRegisters)},
          {processors / 8, spread(4096, 512, 2, kManyRegisters)},
          {processors / 2, spread(2048, 1024, 2, kManyRegisters)},
          {processors * 2, spread(kernel.lean ? 1024 : 512, 1024, 1, full)},
          {kAnyRows, spread(std::min(512, std::max(128, useful / 4)), 512, 1, full)}};
}

/// Whether a team's lanes can hold the fixed partial sums of a sweep.
bool holdsSums(const KernelTraits::Sweep &sweep, const Schedule &schedule) {
  if (!sweep.floatSum)
    return true;
  if (schedule.team < kWarpSize)
    return sweep.packs <= std::min(kTilePacks, kMaxPacksPerLane * schedule.team);
  const int threads = schedule.team * (sweep.wide ? schedule.cluster : 1);
  return std::min(ceilDiv(sweep.packs, kTilePacks), kSumSlots) <= threads;
}

/// The nearest schedule that the kernel and the target can take.
Schedule legalize(Schedule schedule, const KernelTraits &kernel, const Target &target) {
  if (kernel.largestK == 0)
    schedule.radix = 0;
  if (kernel.largestK > kMaxNetworkK || schedule.radix)
    schedule.team = std::max(schedule.team, 2 * kWarpSize);
  if (!kernel.splittable || schedule.fitsInWarp() || target.arch < kFirstClusterArch)
    schedule.cluster = 1;
  schedule.cluster = std::min(schedule.cluster, target.maxCluster);
  if (llvm::any_of(kernel.sweeps, [](auto &sweep) { return sweep.wide && sweep.floatSum; }))
    schedule.cluster = std::min(schedule.cluster, kSumSlots * kWarpSize / schedule.team);
  while (!llvm::all_of(kernel.sweeps, [&](auto &sweep) { return holdsSums(sweep, schedule); }))
    schedule.team *= 2;
  schedule.registers =
      std::min(schedule.registers, kRegistersPerBlock / schedule.threadsPerBlock());
  if (target.arch < kFirstClusterArch)
    schedule.overlap = 0;
  return schedule;
}

bool isSplittable(func::FuncOp kernel) {
  auto sweeps = llvm::to_vector(kernel.getOps<row::SweepOp>());
  while (!sweeps.empty() && !isWide(sweeps.back()))
    sweeps.pop_back();
  if (sweeps.empty() || !llvm::all_of(sweeps, isWide))
    return false;
  // Only the first block has the results of a selection.
  for (row::SweepOp sweep : sweeps)
    for (Value result : sweep.getResults())
      if (isa<MemRefType>(result.getType()))
        for (Operation *user : result.getUsers())
          if (!sweeps.back()->isBeforeInBlock(kernel.front().findAncestorOpInBlock(*user)))
            return false;
  return true;
}

bool isLean(row::SweepOp sweep) {
  constexpr size_t kMostOps = 4;
  return !hasFloatSum(sweep) && sweep.getBody()->getOperations().size() <= kMostOps &&
         llvm::range_size(sweep.getOps<row::LoadOp>()) <= 1;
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

KernelTraits KernelTraits::of(func::FuncOp kernel) {
  KernelTraits traits;
  for (row::SweepOp sweep : kernel.getOps<row::SweepOp>()) {
    traits.sweeps.push_back({sweep.getColumns(), ceilDiv(sweep.getColumns(), packWidth(sweep)),
                             isWide(sweep), hasFloatSum(sweep)});
    traits.lean &= !isWide(sweep) || isLean(sweep);
    for (row::SelectOp select : sweep.getOps<row::SelectOp>())
      traits.largestK = std::max<int64_t>(traits.largestK, select.getK());
  }
  traits.fills = !kernel.getOps<row::FillOp>().empty();
  traits.splittable = isSplittable(kernel);
  return traits;
}

Result<std::vector<RowRange>> chooseSchedules(const KernelTraits &kernel, const Target &target,
                                              std::string_view overrides) {
  const bool isShort =
      kernel.largestK <= kMaxNetworkK &&
      llvm::all_of(kernel.sweeps, [](auto &sweep) { return sweep.columns <= kMaxShortColumns; });
  std::vector<RowRange> ranges;
  for (RowRange range :
       isShort ? shortRowSchedules(kernel, target) : longRowSchedules(kernel, target)) {
    if (Status status = range.schedule.apply(overrides); !status.ok())
      return status;
    range.schedule = legalize(range.schedule, kernel, target);
    if (!ranges.empty() && ranges.back().schedule == range.schedule)
      ranges.pop_back();
    if (range.maxRows > (ranges.empty() ? 0 : ranges.back().maxRows))
      ranges.push_back(range);
  }
  return ranges;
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
    schedule.registers = std::max(schedule.registers, kManyRegisters);
  }
  return schedule;
}

} // namespace samp::compiler
