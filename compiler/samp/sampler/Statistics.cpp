#include "compiler/samp/sampler/Statistics.h"

#include "compiler/emit/ShiftedSum.h"
#include "compiler/kernel/Heuristics.h"
#include "compiler/kernel/SweepShape.h"

using namespace mlir;

namespace samp::compiler {
namespace {

/// An infinite temperature must not make the scale 0, which times -inf is NaN.
constexpr double kLeastScale = 1e-30;

} // namespace

/// A NaN temperature is off, and a greedy row's does not matter.
Temperature::Temperature(Val given) {
  if (!given.exists())
    return;
  Emitter &e = given.emitter();
  const Val divisor = given.to(e.getF32Type());
  // A division would branch, and so hold the logits' loads back until the temperature is there.
  const Val inverse = e.make<simt::ReciprocalOp>(divisor);
  scale = select(divisor >= kGreedyTemperature, max(inverse, kLeastScale), 1);
  isCold = divisor < kGreedyTemperature;
}

row::PrefixOp accumulatePrefix(Val logit, int64_t columns, Val target, const Vals &weighing,
                               Val guard) {
  Emitter &e = logit.emitter();
  TypeAttr list;
  if (columns > kMaxNarrowColumns)
    list = TypeAttr::get(simt::sharedArray(Ranking::compact(Order(logit.type()), columns).type(e),
                                           kLeastPrefixList));
  return row::PrefixOp::create(e, logit, /*masses=*/Value(), target, Emitter::raw(weighing), guard,
                               list);
}

Statistics::Statistics(Emitter &e, int64_t columns, LazyRow logit, Val temperature,
                       const Filters &filters, bool needsEnd, Origin origin)
    : e(e), columns(columns), logit(std::move(logit)), origin(std::move(origin)),
      temperature(temperature), settings(e, filters, std::max(columns, this->origin.width)),
      row(e, columns, this->temperature.scale),
      listed(filters.exist() ? std::min<int64_t>(columns, kMaxThresholdK) : 0),
      isListed(settings.usesTopK | settings.usesTopP | settings.usesMinP) {
  appliesTopK = settings.usesTopK;
  if (!needsEnd)
    appliesTopK = filters.joint ? e.i1(false) : appliesTopK & settings.usesTopP;
  if (listed > 0 && columns > kMaxNarrowColumns)
    sweepAsNeeded();
  else
    sweepAll();
  valid = degenerateMass > 0;
  greedy = ~(valid & (degenerateMass < kInfinity));
  if (temperature.exists())
    greedy = this->temperature.isCold | greedy;
}

void Statistics::sweepAll() {
  masses = emitSweep(e, columns, [&](Val column) {
    const Val value = logit(column);
    row.accumulate(value);
    if (listed > 0)
      row::TopKOp::create(e, value, listed);
    else
      row::ArgmaxOp::create(e, value);
  });
  best = masses.pop_back_val();
  if (listed > 0) {
    listColumns = best;
    listValues = masses.pop_back_val();
    best = loadOwn(listColumns, e.i32(0));
  }
  degenerateMass = total();
}

void Statistics::sweepAsNeeded() {
  const Val draws = temperature.isCold.exists() ? ~temperature.isCold : e.i1(true);
  const Val isShort = settings.topK <= listed;
  const Val cuts = both(both(appliesTopK, ~isShort), draws);
  const Val sharesWhole = settings.joint ? settings.usesTopP : e.i1(false);
  // Only these two can end the kept prefix within the list, where top-k is past it.
  const Val mayEndEarly = settings.usesMinP | sharesWhole;
  isListed = both(both(isListed, ~cuts | mayEndEarly), draws);
  const Val sums = both(~(isShort | settings.usesMinP | cuts) | sharesWhole, draws);

  const Vals found = emitSweep(e, columns, [&](Val column) {
    const Val value = logit(column);
    row::TopKOp::create(e, value, static_cast<uint32_t>(listed), /*smallest=*/false,
                        /*unsorted=*/false, isListed);
    row.accumulate(value, isNever(settings.usesTopK | settings.usesMinP) ? Val() : sums);
    if (!isNever(cuts))
      accumulatePrefix(value, columns, settings.topK, {}, cuts);
  });
  listValues = found[0];
  listColumns = found[1];
  best = found[3];
  masses.assign(found.begin() + 4, found.begin() + 8);
  topKEnd.assign(found.begin() + 8, found.end());
  masses[0] = clamp(found[2], kLowestShift, -kLowestShift);
  degenerateMass = exp2(found[2] - masses[0]);
}

} // namespace samp::compiler
