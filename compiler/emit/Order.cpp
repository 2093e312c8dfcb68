#include "compiler/emit/Order.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;

namespace samp::compiler {
namespace {

constexpr uint32_t kSign = 0x80000000;
constexpr uint32_t kUpperHalf = 0xffff0000;
constexpr uint32_t kLowerHalf = 0x0000ffff;

Val foldLanes(Val pack, function_ref<Val(Val, Val)> better) {
  // 16-bit floats have an instruction for two lanes at once.
  if (pack.elementType().getIntOrFloatBitWidth() == 16 && pack.width() > 2) {
    Val pair = pairAt(pack, 0);
    for (int lane = 2; lane < pack.width(); lane += 2)
      pair = better(pair, pairAt(pack, lane));
    pack = pair;
  }
  Val best = pack.lane(0);
  for (int lane = 1; lane < pack.width(); ++lane)
    best = better(best, pack.lane(lane));
  return best;
}

Val signFill(Val word) { return word.emitter().make<arith::ShRSIOp>(word, word.emitter().i32(31)); }

} // namespace

Val pairAt(Val pack, int64_t first) {
  return pack.emitter().make<vector::ShuffleOp>(pack, pack, ArrayRef<int64_t>{first, first + 1});
}

/// Two 16-bit keys in one word, for the price of one.
Val Order::keyPair(Val pair) const {
  Emitter &e = pair.emitter();
  const Val word = e.make<simt::CanonicalOp>(pair).bitcast(e.getI32Type()).lane(0);
  const Val key = word ^ ((((word >> 15) & 0x00010001) * 0x7fff) | 0x80008000);
  return smallest_ ? ~key : key;
}

Val Order::key(Val value) const {
  Emitter &e = value.emitter();
  if (keyBits() == 16)
    return keyPair(value.splat(2)) & kUpperHalf;
  return keyOfWord(e.make<simt::CanonicalOp>(value).bitcast(e.getI32Type()));
}

Val Order::keyInSweep(Val value) const {
  const Val word = (value + 0.0).bitcast(value.emitter().getI32Type());
  return keyOfWord(select(value.equals(value), word, ~kSign));
}

Val Order::keyOfWord(Val canonical) const {
  const Val key = canonical ^ (signFill(canonical) | kSign);
  return smallest_ ? ~key : key;
}

Vals Order::keys(Val pack) const {
  if (keyBits() == 32 || pack.width() == 1)
    return llvm::map_to_vector(pack.lanes(), [&](Val value) { return key(value); });
  Vals keys;
  for (int lane = 0; lane < pack.width(); lane += 2) {
    const Val word = keyPair(pairAt(pack, lane));
    keys.append({word << 16, word & kUpperHalf});
  }
  return keys;
}

Val Order::bestKey(Val pack, Val mask) const {
  if (!smallest_)
    return key(largestLane(select(mask, pack, -std::numeric_limits<double>::infinity())));
  // The least number, and NaN only if there is none.
  return key(foldLanes(select(mask, pack, std::numeric_limits<double>::quiet_NaN()),
                       [](Val a, Val b) { return a.emitter().make<arith::MinNumFOp>(a, b); }));
}

Val Order::value(Val key) const {
  Emitter &e = key.emitter();
  const Val ascending = smallest_ ? ~key : key;
  const Val word = ascending ^ (signFill(~ascending) | kSign);
  return (word >> (32 - keyBits())).to(e.getIntegerType(keyBits())).bitcast(element_);
}

Val largestLane(Val pack) {
  return foldLanes(pack, [](Val a, Val b) { return max(a, b); });
}

Ranking::Ranking(const Order &order, int64_t positions)
    : keyBits_(order.keyBits()), positionBits_(keyBits_ == 16 && positions < kLowerHalf ? 16 : 32) {
}

Ranking Ranking::compact(const Order &order, int64_t positions) {
  Ranking ranking(order, positions);
  if (ranking.bits() > 32)
    ranking.positionBits_ = llvm::bit_width(static_cast<uint64_t>(positions));
  // An entry always has room for its key's whole word.
  ranking.positionBits_ = std::max(ranking.positionBits_, 32 - ranking.keyBits_);
  return ranking;
}

Val Ranking::entry(Val key, Val position) const {
  Type whole = type(key.emitter());
  const Val high = key.to(whole) << (bits() - 32);
  return high | (position ^ positionMask()).to(whole);
}

Val headOf(Val entry, int bits) { return (entry >> (bits - 32)).to(entry.emitter().getI32Type()); }

Val Ranking::countIfLarger(Val entry, Val other) const {
  // ptxas counts comparisons with a chain of predicated moves, which takes three times as long.
  const bool hasSpareBit = bits() > 32 && bits() < 64;
  return (hasSpareBit ? (other - entry) >> 63 : entry > other).to(entry.emitter().getI32Type());
}

Val Ranking::key(Val entry) const {
  return keyBits_ == 16 ? head(entry) & kUpperHalf : head(entry);
}

Val Ranking::position(Val entry) const {
  return ~entry.to(entry.emitter().getI32Type()) & positionMask();
}

} // namespace samp::compiler
