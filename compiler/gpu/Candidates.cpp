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

Val SelectContext::wanted() const {
  if (!tiling.range.exists())
    return e.i32(k);
  return min(tiling.endColumn() - tiling.firstColumn(), k);
}

void SelectContext::Place::operator()(Val entry, Val rank) const {
  (*this)(context.ranking.key(entry), context.ranking.position(entry), rank);
}

void SelectContext::Place::operator()(Val key, Val column, Val rank) const {
  Emitter &e = context.e;
  if (!context.op->getResult(0).use_empty())
    e.store(context.order.value(key), values, rank);
  e.store(context.op.getBase() ? column + e(context.op.getBase()) : column, indices, rank);
}

Vals SelectContext::writeResults(function_ref<void(Place)> fill) const {
  const Val values = team.allocate(valuesType(op).getElementType(), k);
  const Val indices = team.allocate(e.getI32Type(), k);
  fill({*this, values, indices});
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

void Candidates::gather(Exchange &exchange, Val condition, function_ref<void()> fill) {
  if (row_.team.blocks() == 1) {
    row_.e.ifThen(condition, fill);
    exchange.expectBarrier();
    return;
  }
  total_ = exchange.onlyIf(condition, [&] {
    fill();
    return send(exchange);
  });
}

Val Candidates::send(Exchange &exchange) {
  Team &team = row_.team;
  Emitter &e = row_.e;
  const int blocks = team.blocks();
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
  const Val total = team.sumBelow(length, blocks);
  const Val earlier = team.sumBelow(length, team.block());

  // A receiver keeps its own entries in front, and those of the others follow in order.
  const Val fits = total <= list_.capacity();
  exchange.expect(list_.entries, select(fits, total - own, 0));
  const int senders = team.threads() / exchange.receivers();
  const Val receiver = team.thread() / senders;
  const Val place = earlier + select(receiver > team.block(), e.load(lengths, receiver), 0);
  e.ifThen(both(fits, receiver.differs(team.block())), [&] {
    e.forEach(team.thread() % senders, own, senders, [&](Val index) {
      exchange.send(e.load(list_.entries, index), list_.entries, place + index, receiver);
    });
  });
  return total;
}

Val Candidates::count() const { return total_.exists() ? total_ : row_.e.load(list_.length, 0); }

Val Candidates::orRedo(Val count, Val k, function_ref<Val()> redo) const {
  if (row_.map.columns <= list_.capacity())
    return count;
  const Val spare = count - k;
  return row_.e.ifElse(
      spare <= row_.e.i32(list_.capacity()) - k, [&] { return Vals{count}; },
      [&] { return Vals{redo()}; })[0];
}

Val Candidates::selectByRadix(Val k) const {
  const Bar bar = searchByRadix(row_, max(k, 1), row_.e.i32(list_.capacity()));
  listFrom(bar.entry);
  return bar.reaching;
}

void Candidates::listFrom(Val bar) const {
  row_.team.clear(list_.length);
  row_.team.blockBarrier();
  row_.visitAll([&](ArrayRef<Column> columns) {
    offer(columns, [&](const Column &column) { return column.entry >= bar; });
  });
  row_.team.blockBarrier();
}

} // namespace samp::compiler
