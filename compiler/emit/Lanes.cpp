#include "compiler/emit/Lanes.h"

namespace samp::compiler {

Val oneOf(Vals values, Val index) {
  for (int bit = 1; values.size() > 1; bit *= 2) {
    const Val isOdd = (index & bit).differs(0);
    Vals halved;
    for (size_t even = 0; even < values.size(); even += 2)
      halved.push_back(even + 1 < values.size() ? select(isOdd, values[even + 1], values[even])
                                                : values[even]);
    values = halved;
  }
  return values.front();
}

Val laneAt(const Vals &packs, Val lane) {
  Emitter &e = lane.emitter();
  const mlir::Type element = packs.front().elementType();
  const bool inPairs = element.getIntOrFloatBitWidth() == 16 && packs.front().width() > 1;
  Vals parts;
  for (const Val pack : packs)
    parts.append((inPairs ? pack.bitcast(e.getI32Type()) : pack).lanes());
  if (!inPairs)
    return oneOf(parts, lane);
  const Val pair = oneOf(parts, lane >> 1);
  return (pair >> (lane & 1) * 16).to(e.getI16Type()).bitcast(element);
}

Vals withLanes(const Vals &packs, Val bits, Val value) {
  Vals changed;
  uint32_t bit = 1;
  for (const Val pack : packs) {
    Vals lanes = pack.lanes();
    for (Val &lane : lanes)
      lane = select((bits & std::exchange(bit, bit << 1)).differs(0), value, lane);
    changed.push_back(bits.emitter().vector(lanes));
  }
  return changed;
}

Val bitsWhere(const Vals &values, llvm::function_ref<Val(Val, size_t)> passes) {
  Val bits = values.front().emitter().i32(0);
  for (auto [index, value] : llvm::enumerate(values)) {
    const Val isSet = passes(value, index);
    bits = select(isSet, bits | (1U << index), bits);
  }
  return bits;
}

Vals forEachLane(Val bits, const Vals &state,
                 llvm::function_ref<Vals(Val, Val, const Vals &)> body) {
  Vals first{bits};
  first.append(state);
  const Vals last = bits.emitter().whileLoop(
      first, [](const Vals &left) { return left[0].differs(0); },
      [&](const Vals &left) {
        // As `1 << lane`, a test of the bit would become a comparison, which takes longer.
        const Val rest = left[0] & (left[0] - 1);
        const Val bit = left[0] ^ rest;
        Vals next = body(bitWidth(bit) - 1, bit, Vals(llvm::drop_begin(left)));
        next.insert(next.begin(), rest);
        return next;
      });
  return Vals(llvm::drop_begin(last));
}

} // namespace samp::compiler
