#include "compiler/samp/Sampler.h"

#include "compiler/kernel/Schedule.h"
#include "dialect/Samp/SampOps.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"

#include "mlir/IR/Matchers.h"

#include <numbers>

using namespace mlir;

namespace samp::compiler {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kGreedyTemperature = 1e-5;
/// An infinite temperature must not make the scale 0, which times -inf is NaN.
constexpr double kLeastScale = 1e-30;
/// The best entry's weight as an integer. The weights of 2^24 entries still fit 64 bits.
constexpr double kUnitWeight = 0x1p39;
constexpr int kAnyColumn = std::numeric_limits<int32_t>::max();

Val no(Emitter &e) { return e.constant(e.getI1Type(), 0); }

Val asF32(Emitter &e, Val value, double otherwise) {
  return value.exists() ? value.to(e.getF32Type()) : e.f32(otherwise);
}

/// A NaN temperature is off, and a greedy row's does not matter.
Val scaleOf(Emitter &e, Val temperature) {
  if (!temperature.exists())
    return {};
  const Val divisor = temperature.to(e.getF32Type());
  // A division would branch, and so hold the logits' loads back until the temperature is there.
  const Val scale = e.make<simt::ReciprocalOp>(divisor);
  return select(divisor >= kGreedyTemperature, max(scale, kLeastScale), 1);
}

Val integerWeight(Val weight) {
  Emitter &e = weight.emitter();
  return e.make<arith::FPToUIOp>(e.getI64Type(), fma(weight, kUnitWeight, 0.5));
}

} // namespace

Val Sampler::Prefix::holds(Val logit, Val column) const {
  const Val wide = logit.to(value.type());
  const Val ties = both(wide.equals(value), column < limit);
  return (wide > value) | ties;
}

Sampler::Prefix Sampler::Prefix::intersect(const Prefix &other) const {
  const Val otherIsShorter = holds(other.value, other.limit);
  return {select(otherIsShorter, other.value, value), select(otherIsShorter, other.limit, limit)};
}

Sampler::Sampler(KernelBuilder &kernel, Value logits, const Parameters &parameters,
                 WeightedRow::Logit logit)
    : kernel_(kernel), e_(kernel.emitter()), columns_(ir::columnsOf(logits)),
      listed_(std::min<int64_t>(columns_, kMaxThresholdK)),
      hasFilters_(parameters.topK.exists() || parameters.topP.exists() || parameters.minP.exists()),
      parameters_(parameters), logit_(std::move(logit)),
      scale_(scaleOf(e_, parameters.temperature)), row_(kernel, columns_, scale_) {
  Type i32 = e_.getI32Type();
  const Vals results = kernel.sweep(columns_, [&](Val column) {
    const Val value = logit_(column);
    row_.accumulate(value);
    if (hasFilters_)
      row::TopKOp::create(e_, value, static_cast<uint32_t>(listed_), /*smallest=*/false);
    else
      row::ArgmaxOp::create(e_, value);
  });
  const size_t massCount = results.size() - (hasFilters_ ? 2 : 1);
  masses_.assign(results.begin(), results.begin() + massCount);

  best_ = results.back();
  if (hasFilters_) {
    listValues_ = results[massCount];
    listColumns_ = results.back();
    best_ = kernel.loadOwn(listColumns_, e_.i32(0));
  }

  // The sum is NaN with a NaN, +inf with +inf, and 0 with nothing above -inf.
  valid_ = masses_[1] > 0;
  const Val cold = asF32(e_, parameters.temperature, 1) < kGreedyTemperature;
  greedy_ = cold | ~(valid_ & (masses_[1] < kInfinity));

  const Val topK = parameters.topK.exists() ? parameters.topK : e_.i32(0);
  usesTopK_ = topK.signedTo(e_.getI64Type()) - 1 < columns_ - 1;
  parameters_.topK = select(usesTopK_, topK.to(i32), kAnyColumn);
  parameters_.topP = asF32(e_, parameters.topP, 1);
  parameters_.minP = asF32(e_, parameters.minP, 0);
  usesTopP_ = parameters_.topP < 1;
  usesMinP_ = parameters_.minP > 0;
  minP_ = parameters.minP.exists() ? minPPrefix() : Prefix{e_.f32(-kInfinity), e_.i32(0)};
}

int Sampler::sharedBytes() {
  // Its sums limit it to 128 warps, so each of its reductions takes a quarter of the largest at
  // most.
  return sharedBytesOfSelection(kMaxThresholdK, kMaxThresholdK) + 2 * sharedBytesOfReduction(8);
}

Val Sampler::weight(Val logit) const { return exp2(row_.logWeight(logit, masses_[0])); }

Random Sampler::random(Stream stream, Val round) const {
  return {parameters_.seed, parameters_.position, stream, round};
}

WeightedRow::Logit Sampler::within(const Prefix &prefix) const {
  return [this, prefix](Val column) {
    const Val value = logit_(column);
    return select(prefix.holds(value, column), value, -kInfinity);
  };
}

Sampler::Prefix Sampler::minPPrefix() const {
  const Val logRatio = e_.make<math::LogOp>(min(parameters_.minP, 1));
  const Val distance = scale_.exists() ? logRatio / scale_ : logRatio;
  const Val value = masses_[0] + distance;
  // If the sum was rounded down, a logit equal to it falls short.
  const Val keepsEqual = both(value - masses_[0] >= distance, value > -kInfinity);
  return {select(usesMinP_, value, -kInfinity),
          select(usesMinP_ & keepsEqual, e_.i32(kAnyColumn), 0)};
}

Val Sampler::passesBeforeTopP(Val rank) {
  const Val value = kernel_.loadOwn(listValues_, rank);
  return both(minP_.holds(value, e_.i32(0)), rank < parameters_.topK);
}

Sampler::Shortlist Sampler::shortlist() {
  Shortlist list;
  list.masses = kernel_.sweep(listed_, [&](Val rank) {
    const Val mass = weight(kernel_.loadOwn(listValues_, rank));
    row::ScanOp::create(e_, select(passesBeforeTopP(rank), mass, 0));
  })[0];
  const Val last = e_.i32(listed_ - 1);
  const Val mass = kernel_.loadOwn(list.masses, last);
  const Val endsEarly = ~passesBeforeTopP(last);
  const Val closed = listed_ == columns_ ? ~no(e_) : endsEarly | (parameters_.topK <= listed_);
  const Val ofWholeRow = parameters_.joint ? ~no(e_) : ~(usesTopK_ | usesMinP_);
  list.target =
      select(usesTopP_, parameters_.topP * select(ofWholeRow, masses_[1], mass), kInfinity);
  list.complete = closed | (ofWholeRow & (mass >= list.target));
  return list;
}

Val Sampler::isKept(const Shortlist &list, Val rank) {
  const Val before = kernel_.loadOwn(list.masses, max(rank, 1) - 1);
  const Val needed = rank.equals(0) | (before < list.target);
  return needed & passesBeforeTopP(rank);
}

Vals Sampler::branchOnShortlist(function_ref<Vals(const Shortlist &)> listed,
                                function_ref<Vals(Val)> unlisted, const Vals &placeholders) {
  if (!hasFilters_)
    return unlisted({});
  auto with = [](Vals results, Val mass, Val done) {
    results.append({mass, done});
    return results;
  };
  Vals results = e_.ifElse(
      usesTopK_ | usesTopP_ | usesMinP_,
      [&] {
        const Shortlist list = shortlist();
        const Val mass = kernel_.loadOwn(list.masses, e_.i32(listed_ - 1));
        return with(e_.ifElse(
                        list.complete, [&] { return listed(list); }, [&] { return placeholders; }),
                    mass, list.complete);
      },
      [&] { return with(placeholders, e_.f32(0), no(e_)); });
  const Val done = results.pop_back_val();
  const Val mass = results.pop_back_val();
  return e_.ifElse(done, [&] { return results; }, [&] { return unlisted(mass); });
}

/// Shortens a prefix to the entries that reach a count or a mass, for the rows that need it.
Sampler::Prefix Sampler::cut(const Prefix &prefix, Val when, Val target, bool byMass) {
  if (matchPattern(when.get(), m_Zero()))
    return prefix;
  const Vals shortened = e_.ifElse(
      when,
      [&] {
        const Vals found = kernel_.sweep(columns_, [&](Val column) {
          const Val value = logit_(column);
          row::PrefixOp::create(e_, value, byMass ? integerWeight(weight(value)) : Val(), target);
        });
        const Prefix shorter = prefix.intersect({found[0], found[1]});
        return Vals{shorter.value, shorter.limit};
      },
      [&] { return Vals{prefix.value, prefix.limit}; });
  return {shortened[0], shortened[1]};
}

Sampler::Base Sampler::base(Val cutsTopK) {
  Base base{cut(minP_, cutsTopK, parameters_.topK, /*byMass=*/false), masses_};
  const Val shortened = cutsTopK | usesMinP_;
  if (!matchPattern(shortened.get(), m_Zero()))
    base.masses = e_.ifElse(
        shortened, [&] { return row_.weigh(within(base.prefix)); }, [&] { return masses_; });
  const Val whole = parameters_.joint ? masses_[1] : base.masses[1];
  base.target = select(usesTopP_, parameters_.topP * whole, kInfinity);
  return base;
}

/// Each round draws from a prefix that holds the kept set, so a draw that is kept has the right
/// distribution. The prefix shrinks every round, by half its mass on average.
Val Sampler::drawByRejection(Stream stream, Val listedMass) {
  if (!hasFilters_)
    return row_.draw(logit_, masses_, random(stream));
  // Counting decides top-k as well, unless top-p needs the mass that it leaves.
  const Val cutsTopK = parameters_.joint ? no(e_) : usesTopK_ & usesTopP_;
  const Base start = base(cutsTopK);
  const bool counts = !matchPattern(usesTopK_.get(), m_Zero());

  const Val last = e_.i32(listed_ - 1);

  enum : uint8_t { Kept, Round, Value, Limit, Masses };
  Vals first{no(e_), e_.i32(0), start.prefix.value, start.prefix.limit};
  first.append(start.masses);
  // A draw is the limit of the prefix above it.
  return e_.whileLoop(
      first, [](const Vals &state) { return ~state[Kept]; },
      [&](const Vals &state) {
        const Vals masses(llvm::drop_begin(state, Masses));
        const Val token =
            row_.draw(within({state[Value], state[Limit]}), masses, random(stream, state[Round]));
        const Prefix above{logit_(token).to(e_.getF32Type()), token};
        auto next = [&](Val kept, ArrayRef<Val> nextMasses) {
          Vals carried{kept, state[Round] + 1, above.value, above.limit};
          carried.append(nextMasses.begin(), nextMasses.end());
          return carried;
        };
        // Top-k keeps more than the list here, so if top-p does too, a listed token needs no check.
        const Val isListed =
            ~above.holds(kernel_.loadOwn(listValues_, last), kernel_.loadOwn(listColumns_, last));
        const Val certain = isListed & (listedMass < start.target);
        return e_.ifElse(
            (usesTopP_ | usesTopK_) & ~certain,
            [&] {
              Vals ahead = kernel_.sweep(columns_, [&](Val column) {
                const Val value = logit_(column);
                const Val isAhead = above.holds(value, column);
                row_.accumulate(select(isAhead, value, -kInfinity));
                if (counts)
                  row::ReduceOp::create(e_, simt::Combiner::Add, isAhead.to(e_.getI32Type()));
              });
              const Val inTopK = counts ? ahead.pop_back_val() < parameters_.topK : Val();
              const Val isBest = ~(ahead[1] > 0);
              return next(isBest | both(ahead[1] < start.target, inTopK), ahead);
            },
            [&] { return next(~no(e_), masses); });
      })[Limit];
}

Val Sampler::draw(Stream stream) {
  auto fromList = [&](const Shortlist &list) {
    const Val winner = row_.race(listed_, [&](Val rank) {
      const Val logWeight = row_.logWeight(kernel_.loadOwn(listValues_, rank), masses_[0]);
      const Val score = random(stream).score(logWeight, kernel_.loadOwn(listColumns_, rank));
      return select(isKept(list, rank), score, -kInfinity);
    });
    return Vals{kernel_.loadOwn(listColumns_, winner)};
  };
  return e_.ifElse(
      greedy_, [&] { return Vals{select(valid_, best_, 0)}; },
      [&] {
        return branchOnShortlist(
            fromList, [&](Val mass) { return Vals{drawByRejection(stream, mass)}; }, {e_.i32(0)});
      })[0];
}

Vals Sampler::keptSet() {
  auto fromList = [&](const Shortlist &list) {
    const Val last = kernel_.sweep(listed_, [&](Val rank) {
      row::ReduceOp::create(e_, simt::Combiner::Max, select(isKept(list, rank), rank, 0));
    })[0];
    return Vals{kernel_.loadOwn(listValues_, last).to(e_.getF32Type()),
                kernel_.loadOwn(listColumns_, last) + 1, kernel_.loadOwn(list.masses, last)};
  };
  auto byCuts = [&](Val) {
    const Base start = base(usesTopK_);
    const Val target =
        integerWeight(clamp(start.target, 1 / kUnitWeight, static_cast<double>(columns_)));
    const Prefix kept = cut(start.prefix, usesTopP_, target, /*byMass=*/true);
    Vals mass{start.masses[1]};
    if (!matchPattern(usesTopP_.get(), m_Zero()))
      mass = e_.ifElse(
          usesTopP_, [&] { return Vals{row_.weigh(within(kept))[1]}; }, [&] { return mass; });
    return Vals{kept.value, kept.limit, mass[0]};
  };
  return branchOnShortlist(fromList, byCuts, {e_.f32(0), e_.i32(0), e_.f32(0)});
}

/// Draws from max(p - q, 0) if it `subtracts` and that has mass, and otherwise from p.
Val Sampler::recover(const WeightedRow::Logit &probability,
                     const WeightedRow::Logit &draftProbability, Val subtracts) {
  const WeightedRow residual(kernel_, columns_, {});
  enum : uint8_t { Token, Subtracts };
  return e_.whileLoop(
      {e_.i32(-1), subtracts}, [](const Vals &state) { return state[Token].isNegative(); },
      [&](const Vals &state) {
        auto logit = [&](Val column) {
          const Val q = draftProbability(column).to(e_.getF32Type());
          const Val left = probability(column) - select(state[Subtracts] & (q > 0), q, 0);
          return log2(max(left, 0)) * std::numbers::ln2;
        };
        const Vals masses = residual.weigh(logit);

        const Vals token = e_.ifElse(
            masses[1] > 0,
            [&] { return Vals{residual.draw(logit, masses, random(Stream::Recover))}; },
            [&] { return Vals{select(state[Subtracts], e_.i32(-1), best_)}; });
        return Vals{token[0], no(e_)};
      })[Token];
}

Sampler::Verdict Sampler::verify(Val draft, const WeightedRow::Logit &draftProbability) {
  const Vals verdict = e_.ifElse(
      greedy_, [&] { return Vals{best_, best_.equals(draft)}; },
      [&] {
        const Vals kept = keptSet();
        const WeightedRow::Logit keptLogit = within({kept[0], kept[1]});
        const Val normalizer = e_.f32(1) / kept[2];
        auto probability = [&](Val column) { return weight(keptLogit(column)) * normalizer; };

        const Val column = min(draft, columns_ - 1);
        const Val p = probability(column);
        const Val q = draftProbability(column).to(e_.getF32Type());
        const Val drafted = both(~draft.isNegative(), q > 0);
        const Val lucky = random(Stream::Accept).uniform(e_.i32(0)) * q < p;
        const Val accepted = drafted & (lucky | (p >= q));
        const Vals token = e_.ifElse(
            accepted, [&] { return Vals{draft}; },
            [&] { return Vals{recover(probability, draftProbability, drafted)}; });
        return Vals{token[0], accepted};
      });
  return {verdict[0], verdict[1]};
}

} // namespace samp::compiler
