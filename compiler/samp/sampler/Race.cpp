#include "compiler/samp/sampler/Race.h"

#include "compiler/emit/Lanes.h"
#include "compiler/emit/ShiftedSum.h"
#include "compiler/emit/Weights.h"
#include "mlir/Dialect/Math/IR/Math.h"

using namespace mlir;

namespace samp::compiler {
namespace {

/// Up to here, one race over all columns costs less than two.
constexpr int kMaxDirectColumns = 2048;
/// Sets slots apart from columns as contenders.
constexpr uint32_t kSlotBit = 0x80000000;

Val fractionOf(Val word) {
  Emitter &e = word.emitter();
  const Val bits = e.make<arith::UIToFPOp>(e.getF32Type(), word);
  return min(fma(bits, 0x1p-32, 0x1p-33), 1 - 0x1p-24);
}

} // namespace

Random::Random(Val seed, Val position, Stream stream, Val round) {
  Emitter &e = seed.emitter();
  const Val id = e.i32(static_cast<int>(stream));
  words_.push_back(round.exists() ? (round << 8) | id : id);
  for (const Val number : {position, seed}) {
    const Val wide = number.signedTo(e.getI64Type());
    words_.append({wide.to(e.getI32Type()), (wide >> 32).to(e.getI32Type())});
  }
  // Out of the loop over rounds, LLVM would hoist Philox's 20 keys, and then spill them.
  if (round.exists())
    for (Val &key : llvm::drop_begin(words_, 3))
      key = key + e.make<simt::HiddenZeroOp>(round, /*bit=*/31);
}

Vals Random::block(Val counter) const {
  Emitter &e = counter.emitter();
  return e(simt::PhiloxOp::create(e, counter, words_[0], words_[1], words_[2], words_[3], words_[4])
               .getResults());
}

Val Random::uniform(Val contender) const { return fractionOf(block(contender).front()); }

Val Random::uniformOfFour(Val column) const {
  return fractionOf(oneOf(block(column >> 2), column));
}

Val Random::score(Val logWeight, Val contender) const {
  Emitter &e = contender.emitter();
  // Winners have small values of E, so those must be the precise ones.
  const Val exponential = e.make<math::Log1pOp>(uniform(contender) * -1) * -1;
  return logWeight - log2(exponential);
}

WeightedRow::WeightedRow(Emitter &e, int64_t columns, Val scale)
    : e_(e), columns_(static_cast<int>(columns)), scale_(scale), rate_(rateOf(e_, scale)) {}

bool WeightedRow::hasSlots() const { return columns_ > kMaxDirectColumns; }

void WeightedRow::accumulate(Val logit, Val guard) const {
  row::SoftmaxOp::create(e_, logit, Value(), scale_, hasSlots(), guard);
}

Vals WeightedRow::weigh(const LazyRow &logit, const Prefix &prefix, Val shift) const {
  return emitSweep(e_, columns_, [&](Val column) {
    const Val value = logit(column);
    if (hasSlots()) {
      row::WeighOp::create(e_, value, prefix.value, prefix.limit, shift, rate_);
      return;
    }
    const Val isKept = prefix.holds(value, column);
    accumulate(select(isKept, value, -kInfinity));
    row::ReduceOp::create(e_, simt::Combiner::Add, isKept.to(e_.getI32Type()));
  });
}

Val WeightedRow::slotOf(Val column) const {
  const TileMap map = TileMap::forSlots(columns_, kSlotRun / simt::kWarpSize);
  return column % (map.streamLength() * map.width) / kSlotRun % row::kSumSlots;
}

Val WeightedRow::logWeight(Val logit, Val shift) const {
  return (logit.to(e_.getF32Type()) - shift) * rate_;
}

Val WeightedRow::race(int64_t contenders, function_ref<Val(Val)> score) const {
  return emitSweep(e_, contenders,
                   [&](Val contender) { row::ArgmaxOp::create(e_, score(contender)); })[0];
}

Val WeightedRow::draw(const LazyRow &logit, const Vals &masses, const Random &random) const {
  const Val shift = masses[0];
  auto scoreOf = [&](Val column) { return random.score(logWeight(logit(column), shift), column); };
  if (!hasSlots())
    return race(columns_, scoreOf);

  const Val slot = race(row::kSumSlots, [&](Val each) {
    const Val scale = logWeight(loadOwn(masses[2], each), shift);
    return random.score(scale + log2(loadOwn(masses[3], each)), each | kSlotBit);
  });

  // A slot's contenders count through a run of one stream, the streams, and then its tiles.
  const TileMap map = TileMap::forSlots(columns_, kSlotRun / simt::kWarpSize);
  const int run = kSlotRun;
  auto tileOf = [&](Val contender) {
    return contender / (run * map.unroll) * row::kSumSlots + slot;
  };
  auto columnOf = [&](Val contender) {
    const Val stream = contender / run % map.unroll * (map.streamLength() * map.width);
    const Val start = stream + tileOf(contender) * run;
    return start + contender % run;
  };
  const int contenders = ceilDiv(map.tiles(), row::kSumSlots) * map.unroll * run;
  return columnOf(race(contenders, [&](Val contender) {
    const Val column = columnOf(contender);
    const Val exists = both(tileOf(contender) < map.tiles(), column < columns_);
    return select(exists, scoreOf(min(column, columns_ - 1)), -kInfinity);
  }));
}

Vals ListedRow::weigh(const Prefix &prefix) const {
  Emitter &e = length.emitter();
  const Vals sums = emitSweepOver(e, capacity, {.end = length}, [&](Val index) {
    const Vals listed = entry(index);
    const Val mass = exp2(row.logWeight(listed[0], shift));
    const Val weight = select(prefix.holds(listed[0], listed[1]), integerWeight(mass), 0);
    row::ReduceOp::create(e, simt::Combiner::Add, weight);
    row::SlotSumsOp::create(e, weight, row.slotOf(listed[1]));
  });
  return {toFloat(sums[0]) * (1 / kUnitWeight), sums[1]};
}

Vals ListedRow::draw(const Prefix &prefix, const Vals &masses, const Random &random) const {
  Emitter &e = length.emitter();
  const Val slot = row.race(row::kSumSlots, [&](Val each) {
    const Val low = toFloat(loadOwn(masses[1], each));
    const Val sum =
        fma(toFloat(loadOwn(masses[1], each + row::kSumSlots)), 1 << kLowWeightBits, low);
    return random.score(log2(sum * (1 / kUnitWeight)), each | kSlotBit);
  });
  // The list's order must not decide a tie, so this ranks by score and column. Where there is
  // room, the winner's index comes along, which spares a load from the row.
  const unsigned needed = llvm::Log2_64_Ceil(capacity);
  const unsigned indexBits = needed + llvm::Log2_32_Ceil(row.columns()) <= 32 ? needed : 0;
  const Order order(e.getF32Type());
  const Ranking ranking(order, kAnyColumn);
  const Val winner = ranking.position(emitSweepOver(e, capacity, {.end = length}, [&](Val index) {
    const Vals listed = entry(index);
    const Val races = both(prefix.holds(listed[0], listed[1]), row.slotOf(listed[1]).equals(slot));
    const Vals standing = e.ifElse(
        races,
        [&] {
          const Val score = random.score(row.logWeight(listed[0], shift), listed[1]);
          return Vals{
              ranking.entry(order.key(score), listed[1] << indexBits | index % (1 << indexBits))};
        },
        [&] { return Vals{e.constant(ranking.type(e), 0)}; });
    row::ReduceOp::create(e, simt::Combiner::Max, standing[0]);
  })[0]);
  return {winner >> indexBits, indexBits > 0 ? entry(winner % (1 << indexBits))[0] : Val()};
}

} // namespace samp::compiler
