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

/// The run's keys, moved to the low bits. Columns outside the range get 0, and no others do.
Vals readRun(const SelectContext &row, Val firstPack, int packs) {
  SmallVector<Visitor::Request> requests;
  for (int next = 0; next < packs; ++next)
    requests.push_back(row.request(min(firstPack + next, row.tiling.lastPack())));
  simt::WarpBarrierOp::create(row.e);
  const Val begin = row.tiling.range.begin.exists() ? row.tiling.range.begin : row.e.i32(0);
  const Val length = row.tiling.endColumn() - begin;
  const Val first = firstPack * row.map.width - begin;
  Vals keys;
  for (Visitor::Request &request : requests)
    for (const Column &column : row.evaluate(std::move(request))) {
      const Val key = column.key >> (32 - row.order.keyBits());
      // Only a NaN has the key 0, and only among the smallest. It is one at 1 too.
      keys.push_back(
          select(first + keys.size() < length, row.op.getSmallest() ? max(key, 1) : key, 0));
    }
  return keys;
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

using PlaceOwn = function_ref<void(size_t offset, Val rank)>;

void placeReaching(Team &team, const Vals &keys, Val bar, PlaceOwn place) {
  Emitter &e = team.emitter();
  Val own = e.i32(0);
  for (const Val key : keys)
    own = own + (key >= bar).to(own.type());
  Val rank = sumsBefore(team, own).first;
  for (auto [offset, key] : llvm::enumerate(keys)) {
    e.ifThen(key >= bar, [&] { place(offset, rank); });
    rank = rank + (key >= bar).to(rank.type());
  }
}

/// For a bar that more than k keys reach. Of those at it, the first ones win.
void placeWithTies(Team &team, const Vals &keys, Val bar, Val k, PlaceOwn place) {
  Emitter &e = team.emitter();
  Val own = e.i32(0);
  for (const Val key : keys)
    own = select(key >= bar, own + select(key > bar, e.i32(1), 1 << kTieBit), own);
  auto [before, all] = sumsBefore(team, own);
  auto higher = [](Val counts) { return counts & ((1 << kTieBit) - 1); };
  const Val ties = k - higher(all);
  const Val earlierTies = min(before >> kTieBit, ties);
  Val rank = higher(before) + earlierTies;
  Val tiesLeft = ties - earlierTies;
  for (auto [offset, key] : llvm::enumerate(keys)) {
    const Val winsTie = both(key.equals(bar), tiesLeft > 0);
    const Val isChosen = (key > bar) | winsTie;
    e.ifThen(isChosen, [&] { place(offset, rank); });
    tiesLeft = select(winsTie, tiesLeft - 1, tiesLeft);
    rank = select(isChosen, rank + 1, rank);
  }
}

} // namespace

void sift(const SelectContext &row, SelectContext::Place place) {
  Team &team = row.team;
  Emitter &e = row.e;
  const int packs =
      ceilDiv(std::min(row.map.packs(), kMaxSiftedColumns / row.map.width), team.threads());
  const Val firstPack = team.thread() * packs + row.tiling.firstPack();
  const Vals keys = readRun(row, firstPack, packs);

  const Val k = row.wanted();
  auto search = [&] {
    const RadixSource source = [&](EntryConsumer consume) {
      consume(llvm::map_to_vector(keys, [](Val key) { return Column{.entry = key}; }));
    };
    const Span span{e.i32(0), e.i32(row.order.keyBits()), /*isWhole=*/true};
    const Bar bar = searchByRadix(team, source, span, k, k);
    return Vals{max(bar.entry, 1), bar.reaching};
  };
  const Vals found = e.ifElse(row.tiling.range.exists() ? k.equals(row.k) : Val(), search,
                              [&] { return Vals{e.i32(1), k}; });
  auto placeOwn = [&](size_t offset, Val rank) {
    place(keys[offset] << (32 - row.order.keyBits()), firstPack * row.map.width + offset, rank);
  };
  const Val takesAll = found[1].equals(k);
  e.ifThen(takesAll, [&] { placeReaching(team, keys, found[0], placeOwn); });
  e.ifThen(~takesAll, [&] { placeWithTies(team, keys, found[0], k, placeOwn); });
}

} // namespace samp::compiler
