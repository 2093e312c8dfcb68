#include "compiler/samp/sampler/KeptPrefix.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;

namespace samp::compiler {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
/// The best entry's weight as an integer. The weights of 2^24 entries still fit 64 bits.
constexpr double kUnitWeight = 0x1p39;
constexpr int kAnyColumn = std::numeric_limits<int32_t>::max();

Val asF32(Emitter &e, Val value, double otherwise) {
  return value.exists() ? value.to(e.getF32Type()) : e.f32(otherwise);
}

Val integerWeight(Val weight) {
  Emitter &e = weight.emitter();
  return e.make<arith::FPToUIOp>(e.getI64Type(), fma(weight, kUnitWeight, 0.5));
}

} // namespace

Val Prefix::holds(Val logit, Val column) const {
  const Val wide = logit.to(value.type());
  const Val ties = both(wide.equals(value), column < limit);
  return (wide > value) | ties;
}

Prefix Prefix::intersect(const Prefix &other) const {
  const Val otherIsShorter = holds(other.value, other.limit);
  return {select(otherIsShorter, other.value, value), select(otherIsShorter, other.limit, limit)};
}

LazyRow Prefix::keep(const LazyRow &logit) const {
  return [logit, prefix = *this](Val column) {
    const Val entry = logit(column);
    return select(prefix.holds(entry, column), entry, -kInfinity);
  };
}

KeptPrefix::KeptPrefix(const Statistics &statistics, const Filters &given)
    : statistics(statistics), filters(given), e_(statistics.e) {
  const Val topK = given.topK.exists() ? given.topK : e_.i32(0);
  usesTopK = topK.signedTo(e_.getI64Type()) - 1 < statistics.columns - 1;
  filters.topK = select(usesTopK, topK.to(e_.getI32Type()), kAnyColumn);
  filters.topP = asF32(e_, given.topP, 1);
  filters.minP = asF32(e_, given.minP, 0);
  usesTopP = filters.topP < 1;
  usesMinP = filters.minP > 0;
  minP_ = given.minP.exists() ? minPPrefix() : Prefix{e_.f32(-kInfinity), e_.i32(0)};
}

Prefix KeptPrefix::minPPrefix() const {
  const Val logRatio = e_.make<math::LogOp>(min(filters.minP, 1));
  const Val distance = statistics.scale.exists() ? logRatio / statistics.scale : logRatio;
  const Val value = statistics.shift() + distance;
  // If the sum was rounded down, a logit equal to it falls short.
  const Val keepsEqual = both(value - statistics.shift() >= distance, value > -kInfinity);
  return {select(usesMinP, value, -kInfinity),
          select(usesMinP & keepsEqual, e_.i32(kAnyColumn), 0)};
}

Val KeptPrefix::passesBeforeTopP(Val rank) const {
  const Val value = loadOwn(statistics.listValues, rank);
  return both(minP_.holds(value, e_.i32(0)), rank < filters.topK);
}

KeptPrefix::Shortlist KeptPrefix::shortlist() const {
  Shortlist list;
  list.masses = emitSweep(e_, statistics.listed, [&](Val rank) {
    const Val mass = statistics.weight(loadOwn(statistics.listValues, rank));
    row::ScanOp::create(e_, select(passesBeforeTopP(rank), mass, 0));
  })[0];
  const Val last = e_.i32(statistics.listed - 1);
  const Val mass = loadOwn(list.masses, last);
  const Val endsEarly = ~passesBeforeTopP(last);
  const Val closed = statistics.listed == statistics.columns
                         ? e_.i1(true)
                         : endsEarly | (filters.topK <= statistics.listed);
  const Val ofWholeRow = filters.joint ? e_.i1(true) : ~(usesTopK | usesMinP);
  list.target =
      select(usesTopP, filters.topP * select(ofWholeRow, statistics.total(), mass), kInfinity);
  list.complete = closed | (ofWholeRow & (mass >= list.target));
  return list;
}

Val KeptPrefix::isKept(const Shortlist &list, Val rank) const {
  const Val before = loadOwn(list.masses, max(rank, 1) - 1);
  const Val needed = rank.equals(0) | (before < list.target);
  return needed & passesBeforeTopP(rank);
}

Vals KeptPrefix::branchOnShortlist(function_ref<Vals(const Shortlist &)> listed,
                                   function_ref<Vals(Val)> unlisted,
                                   const Vals &placeholders) const {
  if (statistics.listed == 0)
    return unlisted({});
  auto with = [](Vals results, Val mass, Val done) {
    results.append({mass, done});
    return results;
  };
  Vals results = e_.ifElse(
      usesTopK | usesTopP | usesMinP,
      [&] {
        const Shortlist list = shortlist();
        const Val mass = loadOwn(list.masses, e_.i32(statistics.listed - 1));
        return with(e_.ifElse(
                        list.complete, [&] { return listed(list); }, [&] { return placeholders; }),
                    mass, list.complete);
      },
      [&] { return with(placeholders, e_.f32(0), e_.i1(false)); });
  const Val done = results.pop_back_val();
  const Val mass = results.pop_back_val();
  return e_.ifElse(done, [&] { return results; }, [&] { return unlisted(mass); });
}

/// Shortens a prefix to the entries that reach a count or a mass, for the rows that need it.
Prefix KeptPrefix::shorten(const Prefix &prefix, Val when, Val target, bool byMass) const {
  if (matchPattern(when.get(), m_Zero()))
    return prefix;
  const Vals shortened = e_.ifElse(
      when,
      [&] {
        const Vals found = emitSweep(e_, statistics.columns, [&](Val column) {
          const Val value = statistics.logit(column);
          row::PrefixOp::create(e_, value, byMass ? integerWeight(statistics.weight(value)) : Val(),
                                target);
        });
        const Prefix shorter = prefix.intersect({found[0], found[1]});
        return Vals{shorter.value, shorter.limit};
      },
      [&] { return Vals{prefix.value, prefix.limit}; });
  return {shortened[0], shortened[1]};
}

KeptPrefix::Base KeptPrefix::base(Val appliesTopK) const {
  Base base{shorten(minP_, appliesTopK, filters.topK, /*byMass=*/false), statistics.masses};
  const Val shortened = appliesTopK | usesMinP;
  if (!matchPattern(shortened.get(), m_Zero()))
    base.masses = e_.ifElse(
        shortened, [&] { return statistics.row.weigh(base.prefix.keep(statistics.logit)); },
        [&] { return statistics.masses; });
  const Val whole = filters.joint ? statistics.total() : base.masses[1];
  base.target = select(usesTopP, filters.topP * whole, kInfinity);
  return base;
}

KeptPrefix::Exact KeptPrefix::exact() const {
  auto fromList = [&](const Shortlist &list) {
    const Val last = emitSweep(e_, statistics.listed, [&](Val rank) {
      row::ReduceOp::create(e_, simt::Combiner::Max, select(isKept(list, rank), rank, 0));
    })[0];
    return Vals{loadOwn(statistics.listValues, last).to(e_.getF32Type()),
                loadOwn(statistics.listColumns, last) + 1, loadOwn(list.masses, last)};
  };
  auto bySearch = [&](Val) {
    const Base start = base(usesTopK);
    const Val target = integerWeight(
        clamp(start.target, 1 / kUnitWeight, static_cast<double>(statistics.columns)));
    const Prefix kept = shorten(start.prefix, usesTopP, target, /*byMass=*/true);
    Vals mass{start.masses[1]};
    if (!matchPattern(usesTopP.get(), m_Zero()))
      mass = e_.ifElse(
          usesTopP, [&] { return Vals{statistics.row.weigh(kept.keep(statistics.logit))[1]}; },
          [&] { return mass; });
    return Vals{kept.value, kept.limit, mass[0]};
  };
  const Vals found = branchOnShortlist(fromList, bySearch, {e_.f32(0), e_.i32(0), e_.f32(0)});
  return {{found[0], found[1]}, found[2]};
}

} // namespace samp::compiler
