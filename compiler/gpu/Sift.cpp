// Selection from a short range without sorting. One block holds it in registers, each thread a run
// of columns. A radix search finds the k-th key, and a prefix sum places what reaches it.

#include "compiler/gpu/Candidates.h"
#include "compiler/gpu/RadixSearch.h"

using namespace mlir;

namespace samp::compiler {
namespace {

/// A word counts the keys above the bar below this bit, and those at it from there on.
constexpr int kTieBit = 16;
static_assert(kMaxSiftedColumns < 1 << kTieBit);

/// The run's keys, moved to the low bits. Columns outside the range get 0, and no others do.
Vals readRun(const SelectContext &row, Val firstPack, int packs) {
  SmallVector<Visitor::Request> requests;
  for (int next = 0; next < packs; ++next)
    requests.push_back(row.request(min(firstPack + next, row.tiling.lastPack())));
  simt::WarpBarrierOp::create(row.e);
  const Val begin = row.tiling.firstColumn();
  const Val length = row.tiling.endColumn() - begin;
  const Val first = firstPack * row.map.width - begin;
  Vals keys;
  for (Visitor::Request &request : requests)
    for (const Column &column : row.evaluate(std::move(request))) {
      const Val key = column.key >> (32 - row.order.keyBits());
      // Only a NaN has the key 0, and only among the smallest. It is one at 1 too.
      keys.push_back(row.op.getSmallest() ? max(key, 1) : key);
    }
  auto masked = [&] {
    Vals inRange;
    for (const Val key : keys)
      inRange.push_back(select(first + inRange.size() < length, key, 0));
    return inRange;
  };
  const Val begins = first < length;
  return row.e.ifElse(both(begins, first + keys.size() <= length), [&] { return keys; }, masked);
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

/// For a range of up to so many packs to each thread.
void siftRuns(const SelectContext &row, int packs, SelectContext::Place place) {
  Team &team = row.team;
  Emitter &e = row.e;
  const Val firstPack = team.thread() * packs + row.tiling.firstPack();
  const Vals keys = readRun(row, firstPack, packs);

  const Val k = row.wanted();
  auto search = [&] {
    const Span span{e.i32(0), e.i32(row.order.keyBits()), /*fits=*/true};
    const Bar bar = searchByRadix(team, sourceOf(keys), span, k, k);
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

} // namespace

void sift(const SelectContext &row, SelectContext::Place place) {
  const int threads = row.team.threads();
  const int most = ceilDiv(std::min(row.map.packs(), kMaxSiftedColumns / row.map.width), threads);
  // A thread's whole run costs time, so a range that needs only half of it has code of its own.
  const int fewer = kMaxSiftedColumns / 2 / row.map.width / threads;
  if (!row.tiling.range.exists() || most <= fewer)
    return siftRuns(row, most, place);
  const Val end = row.tiling.endPack();
  const Val isShort = end - row.tiling.firstPack() <= fewer * threads;
  row.e.ifThen(isShort, [&] { siftRuns(row, fewer, place); });
  row.e.ifThen(~isShort, [&] { siftRuns(row, most, place); });
}

} // namespace samp::compiler
