// Sums of exponentials, held relative to exp(shift) so that they cannot overflow.
#pragma once

#include "compiler/emit/Order.h"

#include <numbers>

namespace samp::compiler {

/// The shift of an empty sum. Shifts are always finite, so their differences are never NaN.
inline constexpr double kLowestShift = std::numeric_limits<float>::lowest();

/// The rate at which `expRelative` is exp(scale (value - shift)). A missing scale is 1.
inline Val rateOf(Emitter &e, Val scale) {
  return scale.exists() ? scale * std::numbers::log2e : e.f32(std::numbers::log2e);
}

/// 2^(rate (value - shift)). Subtracting first keeps it accurate for logits of any size.
inline Val expRelative(Val value, Val shift, Val rate) { return exp2((value - shift) * rate); }

/// The largest f32 among a group of lanes.
inline Val largestOfLanes(Val value, int lanes) {
  if (lanes == 1)
    return value;
  const Order order(value.type());
  return order.value(value.emitter().reduce(simt::Combiner::Max, order.key(value), lanes));
}

} // namespace samp::compiler
