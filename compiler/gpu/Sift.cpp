// Selection from a short range without sorting. One block holds it in registers, each thread a run
// of columns. A radix search finds the k-th key, and a prefix sum places what reaches it.

#include "compiler/gpu/Candidates.h"
#include "compiler/gpu/RadixSearch.h"

using namespace mlir;

namespace samp::compiler {
namespace {

using simt::kWarpSize;

/// A word counts the keys above the bar below this bit, and those at it from there on.
constexpr int kTieBit = 16;
static_assert(kMaxSiftedColumns < 1 << kTieBit);

/// The keys are the entries.
SmallVector<Column> readRun(const SelectContext &row, Val firstPack, int packs) {
  const Val end = row.tiling.endPack();
  SmallVector<Visitor::Request> requests;
  for (int next = 0; next < packs; ++next)
    requests.push_back(row.request(min(firstPack + next, row.tiling.lastPack())));
  simt::WarpBarrierOp::create(row.e);
  SmallVector<Column> run;
  for (int next = 0; next < packs; ++next)
    for (const Column &column : row.evaluate(std::move(requests[next])))
      run.push_back({column.key, column.key, both(firstPack + next < end, column.inRow)});
  return run;
}

/// The sum over the block's earlier threads, and over all.
std::pair<Val, Val> sumsBefore(Team &team, Val own) {
  Emitter &e = team.emitter();
  const int warps = team.threads() / kWarpSize;
  const Val totals = team.allocate(e.getI32Type(), warps);
  const Val inWarp = e.runningSum(own, team.lane());
  e.ifThen(team.lane().equals(kWarpSize - 1), [&] { e.store(inWarp, totals, team.warp()); });
  team.blockBarrier();
  const Val total = e.load(totals, team.lane() % warps);
  auto sumBelow = [&](const Operand &end) {
    return e.reduce(simt::Combiner::Add, select(team.lane() < end, total, 0), kWarpSize);
  };
  const Val earlier = sumBelow(team.warp());
  return {earlier + inWarp - own, sumBelow(warps)};
}

} // namespace

void sift(const SelectContext &row, SelectContext::Place place) {
  Team &team = row.team;
  Emitter &e = row.e;
  const int packs =
      ceilDiv(std::min(row.map.packs(), kMaxSiftedColumns / row.map.width), team.threads());
  const Val firstPack = team.thread() * packs + row.tiling.firstPack();
  const SmallVector<Column> run = readRun(row, firstPack, packs);

  const Val k = e.i32(row.k);
  const int unused = 32 - row.order.keyBits();
  const RadixSource source = [&](EntryConsumer consume) {
    consume(llvm::map_to_vector(run, [&](Column column) {
      column.entry = column.key >> unused;
      return column;
    }));
  };
  const Val bar = searchByRadix(team, source, {e.i32(0), e.i32(row.order.keyBits())}, k, k).entry
                  << unused;

  auto tally = [&](const Column &column) {
    return select(both(column.inRow, column.key >= bar),
                  select(column.key > bar, e.i32(1), 1 << kTieBit), 0);
  };
  Val own = e.i32(0);
  for (const Column &column : run)
    own = own + tally(column);
  auto [before, all] = sumsBefore(team, own);
  auto higher = [](Val counts) { return counts & ((1 << kTieBit) - 1); };
  const Val ties = k - higher(all);
  for (auto [offset, column] : llvm::enumerate(run)) {
    const Val tied = before >> kTieBit;
    const Val counted = tally(column);
    const Val winsTie = both(counted > 1, tied < ties);
    e.ifThen(counted.equals(1) | winsTie, [&] {
      const Val earlier = min(tied, ties);
      place(row.ranking.entry(column.key, firstPack * row.map.width + offset),
            higher(before) + earlier);
    });
    before = before + counted;
  }
}

} // namespace samp::compiler
