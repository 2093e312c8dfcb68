#include "compiler/gpu/Candidates.h"

#include "compiler/gpu/RadixSearch.h"

using namespace mlir;

namespace samp::compiler {
namespace {

MemRefType valuesType(row::TeamTopKOp op) { return cast<MemRefType>(op.getType(0)); }

} // namespace

SelectContext::SelectContext(Team &team, row::TeamTopKOp op)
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
    const Val column = ranking.position(entry);
    e.store(op.getBase() ? column + e(op.getBase()) : column, indices, rank);
  });
  team.blockBarrier();
  return {values, indices};
}

CandidateList emptyList(Team &team, Val entries) {
  const CandidateList list{entries, team.allocate(team.emitter().getI32Type(), 1)};
  team.clear(list.length);
  return list;
}

CandidateList allocateList(Team &team, Type entry, int capacity) {
  return emptyList(team, team.allocate(entry, capacity));
}

Val sampleOf(Val entries, Val count, Val nth, int samples) {
  return entries.emitter().load(entries, nth * count * (samples + 1) / (samples * samples));
}

void Candidates::offer(ArrayRef<Column> columns, function_ref<Val(const Column &)> passes) const {
  Vals entries, passing;
  for (const Column &column : columns) {
    entries.push_back(column.entry);
    passing.push_back(both(passes(column), column.inRow));
  }
  list_.append(entries, passing);
}

void Candidates::gather(Exchange &exchange) {
  Team &team = context_.team;
  Emitter &e = context_.e;
  const int blocks = team.blocks();
  if (blocks == 1) {
    exchange.expectBarrier();
    return;
  }
  // From all the lengths, each block works out where its entries go.
  const Val lengths = team.allocate(e.getI32Type(), blocks);
  Exchange counting(team, /*toAll=*/true);
  counting.expect(lengths, blocks);
  team.blockBarrier();
  const Val own = e.load(list_.length, 0);
  e.ifThen(team.thread() < blocks,
           [&] { counting.send(own, lengths, team.block(), team.thread()); });
  counting.receive();
  const Val length = e.load(lengths, team.lane() % blocks);
  auto sumBelow = [&](const Operand &end) {
    return e.reduce(simt::Combiner::Add, select(team.lane() < end, length, 0), simt::kWarpSize);
  };
  total_ = sumBelow(blocks);
  const Val earlier = sumBelow(team.block());

  // A receiver keeps its own entries in front, and those of the others follow in order.
  const Val fits = total_ <= list_.capacity();
  exchange.expect(list_.entries, select(fits, total_ - own, 0));
  const int senders = team.threads() / exchange.receivers();
  const Val receiver = team.thread() / senders;
  const Val place = earlier + select(receiver > team.block(), e.load(lengths, receiver), 0);
  e.ifThen(both(fits, receiver.differs(team.block())), [&] {
    e.forEach(team.thread() % senders, own, senders, [&](Val index) {
      exchange.send(e.load(list_.entries, index), list_.entries, place + index, receiver);
    });
  });
}

Val Candidates::countOrRedo() const {
  const Val count = total_.exists() ? total_ : context_.e.load(list_.length, 0);
  if (context_.map.columns <= list_.capacity())
    return count;
  const Val usable = count - context_.k <= list_.capacity() - context_.k;
  return context_.e.ifElse(
      usable, [&] { return Vals{count}; }, [&] { return Vals{selectByRadix()}; })[0];
}

Val Candidates::selectByRadix() const {
  Emitter &e = context_.e;
  const Bar bar = searchByRadix(context_, e.i32(context_.k), e.i32(list_.capacity()));
  context_.team.clear(list_.length);
  context_.team.blockBarrier();
  context_.visitAll([&](ArrayRef<Column> columns) {
    offer(columns, [&](const Column &column) { return column.entry >= bar.entry; });
  });
  context_.team.blockBarrier();
  return bar.reaching;
}

} // namespace samp::compiler
