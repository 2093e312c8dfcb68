#include "compiler/kernel/Heuristics.h"

#include "compiler/kernel/KernelTraits.h"
#include "compiler/kernel/SweepShape.h"
#include "compiler/kernel/TileMap.h"

namespace samp::compiler {
namespace {

using simt::kWarpSize;

constexpr int64_t kAnyRows = std::numeric_limits<int64_t>::max();

/// Segments are mostly a few drafts, but a prompt's may be thousands of tokens.
constexpr int kFillLanes = 16;

constexpr int kAmpleRegisters = 128;

int mostPacks(const KernelTraits &kernel) {
  int packs = 0;
  for (const KernelTraits::Sweep &sweep : kernel.sweeps)
    packs = std::max(packs, sweep.packs);
  return packs;
}

std::vector<RowRange> shortRowSchedules(const KernelTraits &kernel, const Target &target) {
  const int packs = mostPacks(kernel);
  auto lanesFor = [&](int packsPerLane, int overlap) {
    // One thread does two packs sooner than two lanes can exchange their results.
    const int lanes = packs <= 2 ? 1 : powerOfTwoFrom(ceilDiv(packs, packsPerLane));
    return Schedule{.team = kernel.fills ? kFillLanes : std::min(lanes, kWarpSize),
                    .depth = 2,
                    .registers = kAmpleRegisters,
                    .overlap = overlap};
  };
  // Few rows want the shortest chain of instructions; many want the fewest in total. Blocks that
  // are placed early crowd onto the multiprocessors that have room, which hurts if they are many.
  // They also slow down a long chain of sweeps beside them.
  constexpr size_t kFewSweeps = 3;
  const Schedule spread = lanesFor(1, kernel.sweeps.size() > kFewSweeps ? 1 : 2);
  // Loads of single entries coalesce only across lanes.
  if (llvm::all_of(kernel.sweeps, [](auto &sweep) { return sweep.packs == sweep.columns; }) &&
      kernel.largestK == 0)
    return {{kAnyRows, spread}};
  constexpr int kBusyThreads = 256;
  // As many packs as a lane has in flight at once, so that the row stays in its registers.
  const bool hasLargePacks = llvm::any_of(
      kernel.sweeps, [&](auto &sweep) { return sweep.packs == packs && sweep.loads > 1; });
  return {{int64_t{target.multiprocessors} * kBusyThreads / spread.team, spread},
          {kAnyRows, lanesFor((hasLargePacks ? 1 : 2) * kTileUnroll, 1)}};
}

/// Clusters pay only while there are multiprocessors to spare, so they shrink as rows grow.
class LongRows {
public:
  LongRows(const KernelTraits &kernel, const Target &target)
      : kernel_(kernel), target_(target), packs_(mostPacks(kernel)),
        usefulThreads_(std::max(128, powerOfTwoFrom(packs_ / kTileUnroll))),
        selectsMany_(kernel.largestK > kMaxThresholdK),
        needsRegisters_(kernel.needsRegisters || (kernel.hasLists && kernel.floatSums > 0)),
        mostTeam_(needsRegisters_ ? kRegistersPerBlock / kAmpleRegisters : 1024) {}

  [[nodiscard]] std::vector<RowRange> schedules() const {
    const int64_t processors = target_.multiprocessors;
    // An op has five kernels at most. Here a cluster of four gains more than a lone large block.
    if (onlySelectsMany())
      return {{kernel_.exitsEarly ? 0 : processors / 32, widest()},
              {processors / 9, clusterOf(8)},
              {processors * 2 / 9, clusterOf(4)},
              {processors / 2, clusterOf(2)},
              {kAnyRows, batch()}};
    // Some do without the first.
    const bool swarms = hasLongTail() || alternates();
    return {{kernel_.exitsEarly || swarms ? 0 : processors / 32, widest()},
            eighths(),
            pairs(),
            {processors, spread(mostTeam_, mostTeam_)},
            {swarms ? (alternates() ? 4 : 8) * processors : kAnyRows, batch()},
            {swarms ? kAnyRows : 0, swarm()}};
  }

private:
  /// One block reads this much, if it does little else, in the time of an exchange between blocks.
  /// Those of a selection take twice as long.
  static constexpr int kBriefPacks = 2048;
  /// From half a megabyte on, the end of a row hardly counts beside the reading.
  static constexpr int kLongPacks = 32768;

  /// What a block may read, for those of all multiprocessors to fill less than half of the L2
  /// cache.
  static constexpr int kCachedBytes = 64 << 10;

  /// The first block sorts a large k's candidates alone.
  [[nodiscard]] int sortingTeam() const { return kernel_.largestSortedK > 1024 ? 1024 : 512; }

  /// Whether the kernel does little but read.
  [[nodiscard]] bool isLight() const { return kernel_.lean && !selectsMany_; }

  /// Whether it selects a large k from long rows, and does little else.
  [[nodiscard]] bool onlySelectsMany() const {
    return selectsMany_ && kernel_.lean && !kernel_.branches && packs_ >= kLongPacks / 2;
  }

  [[nodiscard]] int mostBlocks() const {
    const bool isBrief = isLight() && packs_ <= (kernel_.largestK > 0 ? 2 : 1) * kBriefPacks;
    return kernel_.isSplittable() && !isBrief ? target_.maxCluster : 1;
  }

  /// As many tiles as the registers of a block that is alone on its multiprocessor hold.
  [[nodiscard]] int depthFor(int team) const {
    if (team == 1024)
      return isLight() ? 2 : 1;
    if (kernel_.needsRegisters || kernel_.hasLists)
      return kernel_.isCrowded ? 1 : 2;
    // Sweeps in branches multiply the code, and 512 threads fill the memory pipeline with two.
    return kernel_.branches && team == 512 ? 2 : 4;
  }

  /// `threads` for a row, in blocks of `team` as far as the cluster can grow.
  [[nodiscard]] Schedule spread(int threads, int team) const {
    // Filtering for a large k is several round trips for each pack that a thread has.
    threads = std::min(threads, selectsMany_ ? 4 * usefulThreads_ : usefulThreads_);
    team = std::min(std::max(team, selectsMany_ ? sortingTeam() : 0), mostTeam_);
    const int cluster = std::clamp(threads / team, 1, mostBlocks());
    team = std::min(threads / cluster, mostTeam_);
    return {
        .team = team, .cluster = cluster, .depth = depthFor(team), .registers = kAmpleRegisters};
  }

  /// For a large k. A cluster must fit one part of the GPU, so some multiprocessors stay unused.
  [[nodiscard]] Schedule clusterOf(int blocks) const {
    Schedule schedule = spread(blocks * sortingTeam(), sortingTeam());
    // Filtering costs as much for a pack past a range's end as for any other.
    if (kernel_.hasRanges || blocks <= 4)
      schedule.depth = std::min(schedule.depth, blocks < 16 ? 2 : 1);
    return schedule;
  }

  [[nodiscard]] Schedule widest() const {
    if (selectsMany_)
      return clusterOf(16);
    // Each block ranks the maxima of a selection, which takes a small block long.
    if (kernel_.largestK > kMaxThresholdK / 2)
      return spread(4096, 256);
    const int most = kernel_.largestK > 0 ? 2048 : 4096;
    return spread(kernel_.lean ? std::clamp(usefulThreads_ / 2, 1024, most) : most, 128);
  }

  /// Eight blocks to a row, for as many rows as let all clusters be placed at once.
  [[nodiscard]] RowRange eighths() const {
    const int64_t processors = target_.multiprocessors;
    if (selectsMany_)
      return {processors / 8, clusterOf(8)};
    if (kernel_.lean && kernel_.largestK <= kMaxThresholdK / 2 && packs_ < kLongPacks)
      return {processors / 4, spread(1024, 128)};
    return {processors / 5, spread(2048, 256)};
  }

  /// Two blocks to a row. For a kernel that only reads, they beat one on long rows alone.
  [[nodiscard]] RowRange pairs() const {
    const int64_t processors = target_.multiprocessors;
    if (isLight())
      return {packs_ >= kLongPacks ? processors / 4 : 0, spread(2048, 1024)};
    const int team = selectsMany_ ? mostTeam_ : 512;
    return {processors / 2, spread(2 * team, team)};
  }

  /// Several blocks to a multiprocessor, so that one reads while another finishes its row.
  [[nodiscard]] Schedule batch() const {
    if (!kernel_.branches && !kernel_.hasLists && kernel_.largestK == 0) {
      // With fewer rows under way, each is still in the cache when it is read again.
      if (kernel_.rereadBytes >= 2 * kCachedBytes)
        return keepingRowsCached();
      // Where a merge costs next to nothing, small blocks share the work out more evenly.
      if (kernel_.floatSums == 0 && packs_ >= kLongPacks / 2)
        return {.team = 256, .cluster = 8, .depth = kernel_.lean ? 2 : 1};
    }
    // A sampler with filters would spill with the usual registers. A heavy formula needs threads,
    // and so does the long list of a narrowed row.
    const bool needsThreads =
        kernel_.largestK == 0 ? kernel_.heavy : selectsMany_ && kernel_.hasFallback;
    if (kernel_.branches && !needsRegisters_ && !needsThreads &&
        (kernel_.floatSums > 1 || kernel_.widensTiles || kernel_.largestK >= kMaxThresholdK))
      return roomySampler();
    int most = 512;
    if (kernel_.lean && kernel_.largestK <= kMaxNetworkK && packs_ >= kLongPacks)
      most = 1024;
    else if (kernel_.lean && kernel_.largestK > 0 && packs_ < kLongPacks / (selectsMany_ ? 4 : 2))
      most = 256;
    const int team = std::clamp(usefulThreads_ / 2, 128, most);
    if (needsRegisters_)
      return {.team = std::min(team, 256),
              .depth = kernel_.isCrowded ? 1 : 2,
              .registers = kAmpleRegisters};
    return {
        .team = team, .depth = kernel_.lean && !selectsMany_ ? 2 : 1, .registers = kUsualRegisters};
  }

  [[nodiscard]] Schedule keepingRowsCached() const {
    // A warp with fewer than two tiles would leave most others waiting for it.
    const int64_t most = std::clamp(packs_ / (2 * 512 * kTileUnroll), 1, 8);
    const auto cluster = static_cast<int>(
        llvm::bit_floor<uint64_t>(std::min(kernel_.rereadBytes / kCachedBytes, most)));
    if (needsRegisters_)
      return {
          .team = 256, .cluster = std::min(cluster, 2), .depth = 2, .registers = kAmpleRegisters};
    return {.team = kernel_.heavy ? 256 : 512, .cluster = cluster, .depth = kernel_.heavy ? 1 : 2};
  }

  [[nodiscard]] Schedule roomySampler() const {
    const bool isPlain = kernel_.floatSums <= 1 && !kernel_.widensTiles;
    Schedule paired{.team = std::clamp(usefulThreads_ / 2, 128, 256),
                    .depth = isPlain || kernel_.widensTiles || kernel_.hasFallback ? 2 : 4,
                    .registers = kAmpleRegisters};
    // Without overlap inputs are read-only. ptxas then lifts later loads above a result's stores.
    if (isPlain && kernel_.rereadBytes > 0 && target_.arch < kFirstClusterArch)
      paired.depth = 1;
    // With half as many rows under way, more of each is still in the cache when it is read again.
    if (isPlain && kernel_.rereadBytes >= 2 * kCachedBytes && target_.arch >= kFirstClusterArch)
      return {.team = 512, .depth = 2, .registers = kAmpleRegisters};
    // Shared memory is taken from the cache that holds loads in flight. For a long row, those count
    // more than a second block does.
    constexpr int kMuchSharedBytes = 48 << 10;
    if (isPlain && packs_ >= kLongPacks && kernel_.sharedBytes(paired) > kMuchSharedBytes)
      return {.team = 512, .depth = 4, .registers = kAmpleRegisters};
    return paired;
  }

  /// Whether a row's end takes about as long as its reading.
  [[nodiscard]] bool hasLongTail() const {
    return kernel_.largestK > 0 && !selectsMany_ && !kernel_.hasLists && !kernel_.branches &&
           (packs_ <= kBriefPacks / 8 || (!kernel_.lean && packs_ <= 2 * kBriefPacks));
  }

  /// Whether memory, a selection and a heavy formula each hold a long row up in turn.
  [[nodiscard]] bool alternates() const {
    return kernel_.heavy && kernel_.rereadBytes >= 2 * kCachedBytes && kernel_.largestK > 0 &&
           !selectsMany_ && !kernel_.hasLists && !kernel_.branches && !needsRegisters_;
  }

  /// For such rows, if there are enough of them: the smaller the blocks, the more they overlap.
  [[nodiscard]] Schedule swarm() const {
    if (alternates())
      return {.team = 256};
    return {.team = packs_ <= kBriefPacks / 8 ? 64 : 128, .depth = 1, .registers = kUsualRegisters};
  }

  const KernelTraits &kernel_;
  const Target &target_;
  int packs_;
  /// More would leave threads without a full tile.
  int usefulThreads_;
  bool selectsMany_;
  /// Whether it would spill with the usual registers.
  bool needsRegisters_;
  int mostTeam_;
};

} // namespace

std::vector<RowRange> preferredSchedules(const KernelTraits &kernel, const Target &target) {
  if (kernel.isSpread)
    return {{kAnyRows,
             {.team = kSpreadTeam,
              .registers = kernel.needsRegisters ? kAmpleRegisters : kUsualRegisters}}};
  return kernel.hasShortRows() ? shortRowSchedules(kernel, target)
                               : LongRows(kernel, target).schedules();
}

std::vector<Schedule> schedulesWorthTiming(const KernelTraits &kernel, const Target &target) {
  std::vector<Schedule> all;
  for (const RowRange &range : preferredSchedules(kernel, target))
    all.push_back(range.schedule);
  if (kernel.hasShortRows()) {
    for (int team = 1; team <= kWarpSize; team *= 2)
      for (const int overlap : {1, 2})
        all.push_back({.team = team, .depth = 2, .registers = kAmpleRegisters, .overlap = overlap});
    return all;
  }
  for (int team = 128; team <= 1024; team *= 2) {
    for (const int depth : {1, 2})
      all.push_back({.team = team, .depth = depth, .registers = kUsualRegisters});
    for (int cluster = 1; cluster <= target.maxCluster && team * cluster <= 8192; cluster *= 2)
      all.push_back({.team = team,
                     .cluster = cluster,
                     .depth = team < 1024 ? 4 : 2,
                     .registers = kAmpleRegisters});
  }
  return all;
}

SampleSize::SampleSize(int64_t k, int64_t columns) {
  // The bitmap of an unsorted selection needs this much of the list's memory.
  constexpr int64_t kLeastSlots = 1024;
  // With the largest k's results, a log-sum and a count, this fills a block's shared memory.
  constexpr int64_t kMostSlots = 6776;
  // So that its margin fits, such a k takes a denser sample. Odd spacings avoid patterns in powers
  // of two, and these give a row of such a length just under a whole number of packs a thread.
  spacing = k > 2048 ? 15 : 33;
  // Memory delivers 64 bytes for each pack of the sample. In a long row, that costs more than the
  // candidates that a sparser one lets through. A smaller k often shares its kernel with a sampler,
  // which has better uses for the longer list's memory.
  if (k <= 1024 && columns >= (k < 512 ? 768 : 256) * k)
    spacing = 65;
  const double expected = static_cast<double>(k) / spacing;
  rank = static_cast<int>(expected + kDeviations * std::sqrt(expected)) + 4;
  enough = rank + rank / 16 + 1;
  usual = static_cast<int>((rank + 2 * std::sqrt(rank)) * spacing);
  auto likelyMost = static_cast<int64_t>((enough + kDeviations * std::sqrt(rank) + 4) * spacing);
  // The last 2% of the margin are not worth one more entry in the registers of 512 threads.
  if (const int64_t rest = likelyMost % 512; rest < likelyMost / 50)
    likelyMost -= rest;
  capacity =
      ceilDiv(std::min(std::clamp(likelyMost, kLeastSlots, kMostSlots), columns), kCandidateRun) *
      kCandidateRun;
}

} // namespace samp::compiler
