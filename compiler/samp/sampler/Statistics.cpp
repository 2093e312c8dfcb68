#include "compiler/samp/sampler/Statistics.h"

#include "compiler/kernel/Schedule.h"

using namespace mlir;

namespace samp::compiler {
namespace {

constexpr double kGreedyTemperature = 1e-5;
/// An infinite temperature must not make the scale 0, which times -inf is NaN.
constexpr double kLeastScale = 1e-30;

/// A NaN temperature is off, and a greedy row's does not matter.
Val scaleOf(Emitter &e, Val temperature) {
  if (!temperature.exists())
    return {};
  const Val divisor = temperature.to(e.getF32Type());
  // A division would branch, and so hold the logits' loads back until the temperature is there.
  const Val scale = e.make<simt::ReciprocalOp>(divisor);
  return select(divisor >= kGreedyTemperature, max(scale, kLeastScale), 1);
}

} // namespace

Statistics::Statistics(Emitter &e, int64_t columns, LazyRow logit, Val temperature, bool lists)
    : e(e), columns(columns), logit(std::move(logit)), scale(scaleOf(e, temperature)),
      row(e, columns, scale), listed(lists ? std::min<int64_t>(columns, kMaxThresholdK) : 0) {
  masses = emitSweep(e, columns, [&](Val column) {
    const Val value = this->logit(column);
    row.accumulate(value);
    if (lists)
      row::TopKOp::create(e, value, static_cast<uint32_t>(listed), /*smallest=*/false);
    else
      row::ArgmaxOp::create(e, value);
  });
  best = masses.pop_back_val();
  if (lists) {
    listColumns = best;
    listValues = masses.pop_back_val();
    best = loadOwn(listColumns, e.i32(0));
  }

  // The sum is NaN with a NaN, +inf with +inf, and 0 with nothing above -inf.
  valid = total() > 0;
  greedy = ~(valid & (total() < std::numeric_limits<double>::infinity()));
  if (temperature.exists())
    greedy = (temperature.to(e.getF32Type()) < kGreedyTemperature) | greedy;
}

} // namespace samp::compiler
