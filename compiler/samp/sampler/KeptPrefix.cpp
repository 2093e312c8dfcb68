#include "compiler/samp/sampler/KeptPrefix.h"

#include "compiler/emit/MarkPath.h"
#include "compiler/emit/Weights.h"
#include "compiler/kernel/Regions.h"
#include "mlir/Dialect/Math/IR/Math.h"

using namespace mlir;

namespace samp::compiler {

KeptPrefix::KeptPrefix(const Statistics &statistics)
    : statistics(statistics), e_(statistics.e), settings_(statistics.settings),
      minP_(isNever(settings_.usesMinP) ? Prefix{e_.f32(-kInfinity), e_.i32(0)} : minPPrefix()) {}

Prefix KeptPrefix::minPPrefix() const {
  const Val logRatio = e_.make<math::LogOp>(min(settings_.minP, 1));
  const Val distance =
      statistics.temperature.scale.exists() ? logRatio / statistics.temperature.scale : logRatio;
  const Val value = statistics.shift() + distance;
  // If the sum was rounded down, a logit equal to it falls short.
  const Val keepsEqual = both(value - statistics.shift() >= distance, value > -kInfinity);
  return {select(settings_.usesMinP, value, -kInfinity),
          select(settings_.usesMinP & keepsEqual, e_.i32(kAnyColumn), 0)};
}

Val KeptPrefix::passesBeforeTopP(Val rank) const {
  const Val value = loadOwn(statistics.listValues, rank);
  return both(minP_.holds(value, e_.i32(0)), rank < settings_.topK);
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
                         : endsEarly | (settings_.topK <= statistics.listed);
  const Val ofWholeRow = settings_.joint ? e_.i1(true) : ~(settings_.usesTopK | settings_.usesMinP);
  list.target = select(settings_.usesTopP,
                       settings_.topP * select(ofWholeRow, statistics.total(), mass), kInfinity);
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
      statistics.isListed,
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

Prefix KeptPrefix::beforeTopP() const {
  const Val applies = statistics.appliesTopK;
  if (isNever(applies))
    return minP_;
  Vals end = statistics.topKEnd;
  if (end.empty())
    end = e_.ifElse(
        applies,
        [&] {
          const Vals found = emitSweep(e_, statistics.columns, [&](Val column) {
            accumulatePrefix(statistics.logit(column), statistics.columns, settings_.topK, {});
          });
          return Vals{found[0], found[1]};
        },
        [&] { return Vals{minP_.value, minP_.limit}; });
  return minP_.intersect({end[0], end[1]}, applies);
}

Val KeptPrefix::targetWithin(Val mass) const {
  const Val whole = settings_.joint ? statistics.total() : mass;
  return select(settings_.usesTopP, settings_.topP * whole, kInfinity);
}

KeptPrefix::Exact KeptPrefix::bySearch() const {
  const Prefix start = beforeTopP();
  const bool isWhole = isNever(isShortened());
  Val mass = statistics.total();
  if (!isWhole)
    mass = e_.ifElse(
        isShortened(),
        [&] {
          markPath(e_, "sampler: weighing what min_p or top_k keeps");
          return Vals{statistics.row.weigh(statistics.logit, start, statistics.shift())[1]};
        },
        [&] { return Vals{mass}; })[0];
  if (isNever(settings_.usesTopP))
    return {start, mass};
  const Val target = targetWithin(mass);
  const Vals found = e_.ifElse(
      target < mass,
      [&] {
        markPath(e_, "sampler: the end by a search for mass");
        const Val weight = integerWeight(max(target, 1 / kUnitWeight));
        const Vals weighing{statistics.shift(), statistics.row.rate(), mass - target};
        const LazyRow logit = isWhole ? statistics.logit : start.keep(statistics.logit);
        const Vals end = emitSweep(e_, statistics.columns, [&](Val column) {
          accumulatePrefix(logit(column), statistics.columns, weight, weighing);
        });
        const Prefix kept = start.intersect({end[0], end[1]});
        return Vals{kept.value, kept.limit, toFloat(end[2]) * (1 / kUnitWeight)};
      },
      [&] { return Vals{start.value, start.limit, mass}; });
  return {{found[0], found[1]}, found[2]};
}

KeptPrefix::Exact KeptPrefix::exact(bool findsRegions) const {
  const Val everywhere = e_.constant(e_.getI64Type(), -1);
  auto regionsUpTo = [&](Val last) {
    return emitSweep(e_, statistics.listed, [&](Val rank) {
      const Val region = regionBit(loadOwn(statistics.listColumns, rank), statistics.columns);
      row::ReduceOp::create(e_, simt::Combiner::Or, select(rank <= last, region, 0));
    })[0];
  };
  auto fromList = [&](const Shortlist &list) {
    markPath(e_, "sampler: the end among the best 64");
    // Rounding may fail a rank before the last that passes. The prefix holds that one too.
    const Val last = emitSweep(e_, statistics.listed, [&](Val rank) {
      row::ReduceOp::create(e_, simt::Combiner::Max, select(isKept(list, rank), rank, 0));
    })[0];
    const Val regions = findsRegions ? regionsUpTo(last) : everywhere;
    return Vals{loadOwn(statistics.listValues, last).to(e_.getF32Type()),
                loadOwn(statistics.listColumns, last) + 1, loadOwn(list.masses, last), regions,
                e_.i1(true)};
  };
  auto fromRow = [&](Val) {
    const Exact kept = bySearch();
    return Vals{kept.prefix.value, kept.prefix.limit, kept.mass, everywhere, e_.i1(false)};
  };
  const Vals found = branchOnShortlist(fromList, fromRow,
                                       {e_.f32(0), e_.i32(0), e_.f32(0), everywhere, e_.i1(false)});
  return {{found[0], found[1]}, found[2], found[3], found[4]};
}

} // namespace samp::compiler
