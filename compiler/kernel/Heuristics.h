// The numbers and rules that were tuned by timing, on an H100. They decide speed and never results.
// Other chips use them too, so this is the file to start from for one of those.
#pragma once

#include "compiler/kernel/Schedule.h"

namespace samp::compiler {

struct KernelTraits;

// Schedules

inline constexpr int kRegistersPerBlock = 65536;
inline constexpr int kFirstClusterArch = 90;
/// With 64, a thread keeps two tiles in flight, and 1,024 threads fill a multiprocessor's memory
/// pipeline. Fewer registers for more threads spill, and were slower for every op.
inline constexpr int kUsualRegisters = 64;
/// The block that teams of up to a warp share. Few rows still spread over many multiprocessors.
inline constexpr int kThreadsPerSharedBlock = 128;
/// A race among more columns takes as long as a wide sweep, so a cluster shares it.
inline constexpr int64_t kMostDrawnAlone = 512;

/// In a kernel that only writes, each team of this many threads takes so many packs of a row.
inline constexpr int kSpreadTeam = 128, kPacksOfSpreadTeam = 512;

/// For ascending row counts. The kernel and the target may not be able to take them as they are.
std::vector<RowRange> preferredSchedules(const KernelTraits &kernel, const Target &target);
std::vector<Schedule> schedulesWorthTiming(const KernelTraits &kernel, const Target &target);

// The size of a sweep's body, in ops for each column

/// Up to here, memory limits a sweep and arithmetic does not.
inline constexpr size_t kMostLeanOps = 4;
/// Beside more work masks hardly count, and a second loop without them takes long to compile.
inline constexpr int kMostUnmaskedOps = 20;
/// A selection that reads the row again writes out no longer a body for several packs at once.
inline constexpr size_t kMostRepeatedOps = 32;
/// From here on, a formula with an exponential or the like takes longer than its loads.
inline constexpr int kLeastHeavy = 12;
/// Above so many instructions, arithmetic moves into functions, each with `kLeastOutlined` or more.
inline constexpr int kMostInline = 128, kLeastOutlined = 8;
/// The values of a column that the usual registers hold beside a sweep's own.
inline constexpr int kMostLive = 12;
/// Such a function takes several columns at once, as far as the instruction cache and the registers
/// hold them.
inline constexpr int kMostOutlined = 1024, kMostOutlinedLive = 48, kMostOutlinedLanes = 4;

// Selection

/// The longest sorted list that a thread keeps in registers.
inline constexpr int kMaxNetworkK = 16;
/// Below this, a sorting network is short enough to need no threshold before it.
inline constexpr int kLeastWarpThresholdK = 4;
/// The columns that a lane keeps in registers from one sweep to the next.
inline constexpr int64_t kMaxHeldColumns = 32;
/// Up to here, few threads have two packs with candidates.
inline constexpr int kMaxSparseK = 16;
/// An unsorted selection holds a range in registers if its packs have up to this many columns.
inline constexpr int kMaxShortRange = 16384;
/// The entries in the list of a `row.prefix`. It has room for any count up to a third of that.
inline constexpr int kLeastPrefixList = 256, kMostPrefixList = 3072, kListPerCount = 3;
/// The most candidates for a large k that a thread holds in registers while they are sorted.
inline constexpr int kMaxHeldCandidates = 14;
/// Counting ranks is quadratic. A longer list or bucket is worth dividing first.
inline constexpr int kMostCounted = 48;
/// What a thread asks for at once: packs of a row, and entries of a list that it searches or ranks.
inline constexpr int kPacksInFlight = 4, kEntriesInFlight = 4, kRankedInFlight = 8;

/// For independent columns, a rank in a sample is about Poisson. A margin of so many deviations
/// then fails on a row in 100,000.
inline constexpr double kDeviations = 4.5;
/// The sample for a bracket, in all and for each thread.
inline constexpr int kBracketColumns = 4096, kBracketColumnsOfThread = 16;
/// The least margin of a bracket, in ranks of the sample, and the share of the list that it may
/// fill.
inline constexpr double kLeastMargin = 6, kBracketFill = 0.75;

/// The sample for a large k, which is every `spacing`-th pack of a row.
struct SampleSize {
  int spacing;
  /// The bound is to be reached by this many entries of the sample, and by `enough` at most.
  int rank;
  int enough;
  /// The entries of the row that reach it are seldom more than `usual`. The list has slots for
  /// `capacity`.
  int usual;
  int capacity;

  SampleSize(int64_t k, int64_t columns);
};

// Lists of edits

/// Up to here, comparing each column with each id costs less than a table.
inline constexpr int64_t kMaxComparedIds = 16;
/// The hash table takes every id of a list up to this long. Longer ones rely on exact bitmaps.
inline constexpr int kMaxHashed = 4096;
/// With this many bits for each id, few packs are marked in vain.
inline constexpr int kBitsPerId = 256;
/// In words. With more, clearing them would cost every row more than they gain on a few.
inline constexpr int kMostCounters = 8192;
/// The ids that a thread asks for at once. Twice as many where entering one is a few instructions.
inline constexpr int kIdsInFlight = 4;

} // namespace samp::compiler
