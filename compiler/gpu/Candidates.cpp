#include "compiler/gpu/Candidates.h"

#include "mlir/IR/IRMapping.h"

using namespace mlir;

namespace samp::compiler {

SelectContext::SelectContext(Team &team, row::TeamSelectOp op)
    : team(team), e(team.emitter()), op(op),
      k(static_cast<int>(op.getValues().getType().getDimSize(1))),
      map{static_cast<int>(op.getColumns()), static_cast<int>(op.getWidth()),
          team.threads() * team.blocks(), static_cast<int>(op.getUnroll())},
      order(op.getValues().getType().getElementType(), op.getSmallest()),
      columns(order, map.columns) {}

SmallVector<SelectContext::Column> SelectContext::visit(Val pack) const {
  Block &body = op.getVisit().front();
  IRMapping values;
  values.map(body.getArgument(0), pack.get());
  for (Operation &inner : body.without_terminator())
    e.clone(inner, values);
  const Vals keys = order.keys(e(values.lookupOrDefault(body.getTerminator()->getOperand(0))));

  SmallVector<Column> result;
  const Val first = pack * map.width;
  for (int lane = 0; lane < map.width; ++lane) {
    const Val index = first + lane;
    const bool mayBeMissing = map.endsInPartialPack() && lane >= map.columns % map.width;
    result.push_back({keys[lane], index, mayBeMissing ? index < map.columns : Val()});
  }
  return result;
}

Vals SelectContext::writeResults(function_ref<void(Place)> fill) const {
  const Val values = team.allocate(op.getValues().getType().getElementType(), k);
  const Val indices = team.allocate(e.getI32Type(), k);
  fill([&](Val entry, Val rank) {
    e.store(order.value(columns.key(entry)), values, rank);
    e.store(columns.position(entry), indices, rank);
  });
  team.blockBarrier();
  return {values, indices};
}

Candidates::Candidates(const SelectContext &context, int capacity)
    : context_(context), e_(context.e), capacity_(capacity),
      entries_(context.team.allocate(context.columns.type(e_), capacity)),
      count_(context.team.allocate(e_.getI32Type(), 1)) {}

void Candidates::clear() {
  e_.ifThen(context_.team.thread().equals(0), [&] { e_.store(e_.i32(0), count_, 0); });
}

Val Candidates::count() { return e_.load(count_, 0); }

void Candidates::offer(Val pack, function_ref<Val(const SelectContext::Column &)> passes) {
  const SmallVector<SelectContext::Column> columns = context_.visit(pack);
  Vals passing;
  Val added = e_.i32(0);
  for (const SelectContext::Column &column : columns) {
    passing.push_back(both(passes(column), column.inRow));
    added = added + passing.back().to(e_.getI32Type());
  }
  e_.ifThen(added > 0, [&] {
    const Val count = context_.team.inBlock(count_, 0);
    const Val entries = context_.team.inBlock(entries_, 0);
    Val slot = e_.make<simt::AtomicAddOp>(e_.getI32Type(), added, count, e_.i32(0));
    e_.ifThen(slot + added <= capacity_, [&] {
      for (auto [column, passed] : llvm::zip_equal(columns, passing)) {
        e_.ifThen(passed, [&, &column = column] {
          e_.store(context_.columns.entry(column.key, column.index), entries, slot);
        });
        slot = slot + passed.to(e_.getI32Type());
      }
    });
  });
}

Vals Candidates::finish(Val count) {
  return context_.writeResults([&](SelectContext::Place place) {
    if (context_.k <= kMaxThresholdK) {
      rankByCounting(count, place);
      return;
    }
    sortInPlace(count);
    e_.forEach(context_.team.thread(), context_.k, context_.team.threads(),
               [&](Val rank) { place(e_.load(entries_, rank), rank); });
  });
}

/// A candidate's rank is the number of larger ones. For so few, that beats any sort.
void Candidates::rankByCounting(Val count, SelectContext::Place place) {
  constexpr int kLoadsInFlight = 4;
  const Team &team = context_.team;
  // As many lanes for each candidate as still let one round take the usual number of them.
  const int lanes = std::clamp(team.threads() / powerOfTwoFrom(2 * int64_t{context_.k}), 1, 16);
  const int perWarp = simt::kWarpSize / lanes;
  const Val helper = team.thread() % lanes;
  const Val last = count - 1;
  const Val firstOfWarp = team.thread() / simt::kWarpSize * perWarp;
  e_.forEach(firstOfWarp, count, team.threads() / lanes, [&](Val first) {
    const Val index = first + team.lane() / lanes;
    const Val mine = e_.load(entries_, min(index, last));
    const Vals ahead =
        e_.forRange(helper, count, lanes * kLoadsInFlight, {e_.i32(0)}, [&](Val from, Vals sum) {
          for (int load = 0; load < kLoadsInFlight; ++load) {
            const Val other = from + load * lanes;
            const Val larger = e_.load(entries_, min(other, last)) > mine;
            sum[0] = sum[0] + (larger & (other < count)).to(e_.getI32Type());
          }
          return sum;
        });
    const Val rank = e_.reduce(simt::Combiner::Add, ahead[0], lanes);
    const Val speaks = both(helper.equals(0), index < count);
    e_.ifThen(speaks & (rank < context_.k), [&] { place(mine, rank); });
  });
}

/// A bitonic sort whose merges start by mirroring, so that every exchange has one direction and
/// entries past the count can simply be skipped.
void Candidates::sortInPlace(Val count) {
  Team &team = context_.team;
  auto exchangeAll = [&](Val gap, Val partnerBits) {
    e_.forEach(team.thread(), capacity_ / 2, team.threads(), [&](Val pair) {
      const Val low = pair + (pair & ~(gap - 1));
      const Val high = low ^ partnerBits;
      e_.ifThen(high < count, [&] {
        const Val first = e_.load(entries_, low);
        const Val second = e_.load(entries_, high);
        e_.ifThen(first < second, [&] {
          e_.store(second, entries_, low);
          e_.store(first, entries_, high);
        });
      });
    });
    team.blockBarrier();
  };
  const Val one = e_.i32(1);
  e_.whileLoop(
      {one, one}, [&](const Vals &state) { return state[0] < count; },
      [&](const Vals &state) {
        const Val run = state[0], gap = state[1];
        exchangeAll(gap, select(gap.equals(run), run * 2 - 1, gap));
        const Val merged = gap.equals(1);
        const Val nextRun = select(merged, run * 2, run);
        return Vals{nextRun, select(merged, nextRun, gap / 2)};
      });
}

} // namespace samp::compiler
