#include "compiler/gpu/Candidates.h"

using namespace mlir;

namespace samp::compiler {
namespace {

MemRefType valuesType(row::TeamSelectOp op) { return cast<MemRefType>(op.getType(0)); }

void clear(Team &team, const CandidateList &list) {
  Emitter &e = team.emitter();
  e.ifThen(team.thread().equals(0), [&] { e.store(e.i32(0), list.length, 0); });
}

} // namespace

SelectContext::SelectContext(Team &team, row::TeamSelectOp op)
    : Visitor(team, op, valuesType(op).getElementType()), op(op),
      k(static_cast<int>(valuesType(op).getDimSize(1))) {
  map.unroll = static_cast<int>(op.getUnroll());
  map.tileMultiple = static_cast<int>(op.getTileMultiple());
  if (op.getAlgorithm() == row::Algorithm::Network)
    ranking = Ranking(order, map.columns);
}

Vals SelectContext::writeResults(function_ref<void(Place)> fill) const {
  const Val values = team.allocate(valuesType(op).getElementType(), k);
  const Val indices = team.allocate(e.getI32Type(), k);
  fill([&](Val entry, Val rank) {
    e.store(order.value(ranking.key(entry)), values, rank);
    e.store(ranking.position(entry), indices, rank);
  });
  team.blockBarrier();
  return {values, indices};
}

CandidateList allocateList(Team &team, Type entry, int capacity) {
  const CandidateList list{team.allocate(entry, capacity),
                           team.allocate(team.emitter().getI32Type(), 1)};
  clear(team, list);
  return list;
}

CandidateList Candidates::firstBlocks() const {
  return {context_.team.inBlock(list_.entries, 0), context_.team.inBlock(list_.length, 0)};
}

void Candidates::offer(ArrayRef<Column> columns, function_ref<Val(const Column &)> passes) const {
  Vals entries, passing;
  for (const Column &column : columns) {
    entries.push_back(column.entry);
    passing.push_back(both(passes(column), column.inRow));
  }
  firstBlocks().append(entries, passing);
}

void Candidates::gather() const {
  Team &team = context_.team;
  Emitter &e = context_.e;
  team.barrier();
  if (team.blocks() == 1)
    return;
  // Each warp moves a run of the list, so that it needs one round trip to reserve its place.
  e.ifThen(team.block().differs(0), [&] {
    const CandidateList first = firstBlocks();
    const int warps = team.threads() / simt::kWarpSize;
    const Val length = e.load(list_.length, 0);
    const Val perWarp = (length + (warps - 1)) / warps;
    const Val begin = min(team.warp() * perWarp, length);
    const Val size = min(perWarp, length - begin);
    const Vals reserved = e.ifElse(
        team.lane().equals(0), [&] { return Vals{e.atomicAdd(size, first.length, 0)}; },
        [&] { return Vals{e.i32(0)}; });
    const Val place = e.shuffle(reserved[0], 0);
    e.ifThen(max(length, place + size) <= list_.capacity(), [&] {
      e.forEach(team.lane(), size, simt::kWarpSize, [&](Val index) {
        e.store(e.load(list_.entries, begin + index), first.entries, place + index);
      });
    });
  });
  team.barrier();
}

Val Candidates::countOrRedo() const {
  const Val count = context_.e.load(list_.length, 0);
  if (context_.map.columns <= list_.capacity())
    return count;
  const Val usable = count - context_.k <= list_.capacity() - context_.k;
  return context_.e.ifElse(
      usable, [&] { return Vals{count}; }, [&] { return Vals{selectByRadix()}; })[0];
}

Val Candidates::selectByRadix() const {
  Emitter &e = context_.e;
  const Bar bar = searchByRadix(context_, 1, e.i32(context_.k), e.i32(list_.capacity()));
  clear(context_.team, list_);
  context_.team.blockBarrier();
  context_.visitAll(1, [&](ArrayRef<Column> columns) {
    offer(columns, [&](const Column &column) { return column.entry >= bar.entry; });
  });
  context_.team.blockBarrier();
  return bar.reaching;
}

} // namespace samp::compiler
