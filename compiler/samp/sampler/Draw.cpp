#include "compiler/samp/sampler/Draw.h"

#include "compiler/emit/MarkPath.h"
#include "compiler/emit/Order.h"
#include "compiler/kernel/Heuristics.h"

using namespace mlir;

namespace samp::compiler {
namespace {

class Draw {
public:
  Draw(const KeptPrefix &kept, Val seed, Val position, Stream stream)
      : kept_(kept), stats_(kept.statistics), settings_(stats_.settings), e_(stats_.e), seed_(seed),
        position_(position), stream_(stream) {}

  [[nodiscard]] Val fromShortlist(const KeptPrefix::Shortlist &list) const {
    markPath(e_, "sampler: a race among the best 64");
    const Val winner = stats_.row.race(stats_.listed, [&](Val rank) {
      const Val logWeight = stats_.row.logWeight(loadOwn(stats_.listValues, rank), stats_.shift());
      const Val score = random().score(logWeight, listedToken(rank));
      return select(kept_.isKept(list, rank), score, -kInfinity);
    });
    return listedToken(winner);
  }

  /// Rounds on the row and on a list of it draw the same token.
  [[nodiscard]] Val byRejection(Val listedMass) const {
    if (stats_.origin.column)
      return fromOrigin();
    if (stats_.listed == 0) {
      markPath(e_, "sampler: a race with no filter");
      return stats_.row.draw(stats_.logit, stats_.masses, random());
    }
    if (stats_.topKEnd.empty())
      return fromRow(listedMass);
    return e_.ifElse(
        both(stats_.appliesTopK, stats_.topKEnd.back() > 0), [&] { return Vals{fromTopK()}; },
        [&] { return Vals{fromRow(listedMass)}; })[0];
  }

private:
  [[nodiscard]] Random random(Val round = {}) const { return {seed_, position_, stream_, round}; }

  [[nodiscard]] Val listedToken(Val rank) const {
    return stats_.tokenOf(loadOwn(stats_.listColumns, rank));
  }

  /// With no filter on, since the shortlist of a list is complete.
  [[nodiscard]] Val fromOrigin() const {
    markPath(e_, "sampler: a race in a narrowed row");
    const WeightedRow wide(e_, stats_.origin.width, stats_.temperature.scale);
    const ListedRow list{
        wide, stats_.columns, e_.i32(stats_.columns), stats_.shift(),
        [&](Val index) { return Vals{stats_.logit(index), stats_.tokenOf(index)}; }};
    const Prefix all{e_.f32(-kInfinity), e_.i32(0)};
    return list.draw(all, list.weigh(all), random())[0];
  }

  /// How rounds work on the row, or on a list of it.
  struct Source {
    /// A prefix's mass, its count, and then whatever `draw` needs.
    std::function<Vals(const Prefix &, Val isFirst)> weigh;
    /// A token, and its logit if that is at hand.
    std::function<Vals(const Prefix &, const Vals &weighed, const Random &)> draw;
    /// Whether a draw is kept for certain, from the prefix above it and the mass to reach.
    std::function<Val(const Prefix &above, Val target)> isCertain;
  };

  /// Each round draws from a prefix that holds the kept set, so a draw that is kept has the right
  /// distribution. The next round weighs the entries above that draw. They tell whether it is kept,
  /// and if not, they are the next prefix, which has half the mass on average.
  [[nodiscard]] Val rounds(const Source &source) const {
    // A draw is the limit of the prefix above it.
    enum : uint8_t { Done, Round, Value, Limit, Target };
    const Prefix start = kept_.beforeTopP();
    return e_.whileLoop(
        {e_.i1(false), e_.i32(0), start.value, start.limit, e_.f32(0)},
        [](const Vals &state) { return ~state[Done]; },
        [&](const Vals &state) {
          const Prefix prefix{state[Value], state[Limit]};
          const Val isFirst = state[Round].equals(0);
          const Vals weighed = source.weigh(prefix, isFirst);
          const Val mass = weighed[0];
          const Val target = select(isFirst, kept_.targetWithin(mass), state[Target]);
          const Val inTopP = ~(mass > 0) | (mass < target);
          return e_.ifElse(
              isFirst | ~both(inTopP, weighed[1] < settings_.topK),
              [&] {
                markPath(e_, "sampler: a third round", state[Round] > 1);
                const Vals drawn =
                    source.draw(prefix, Vals(llvm::drop_begin(weighed, 2)), random(state[Round]));
                const Val token = drawn[0];
                const Vals next = e_.ifElse(
                    settings_.usesTopP | settings_.usesTopK,
                    [&] {
                      const Val value =
                          (drawn[1].exists() ? drawn[1] : stats_.logit(token)).to(e_.getF32Type());
                      return Vals{source.isCertain({value, token}, target), value};
                    },
                    [&] { return Vals{e_.i1(true), prefix.value}; });
                return Vals{next[0], state[Round] + 1, next[1], token, target};
              },
              [&] { return Vals{e_.i1(true), state[Round], prefix.value, prefix.limit, target}; });
        })[Limit];
  }

  [[nodiscard]] Val fromRow(Val listedMass) const {
    auto weigh = [&](const Prefix &prefix, Val isFirst) {
      Vals masses = e_.ifElse(
          ~isFirst | kept_.isShortened(),
          [&] {
            markPath(e_, "sampler: weighing what min_p or top_k keeps", isFirst);
            markPath(e_, "sampler: a draw checked on the row", ~isFirst);
            return stats_.row.weigh(stats_.logit, prefix, stats_.shift());
          },
          [&] {
            Vals whole = stats_.masses;
            whole.push_back(e_.i32(0));
            return whole;
          });
      const Val count = masses.pop_back_val();
      masses.insert(masses.begin(), {masses[1], count});
      return masses;
    };
    auto draw = [&](const Prefix &prefix, const Vals &masses, const Random &random) {
      return Vals{stats_.row.draw(prefix.keep(stats_.logit), masses, random), Val()};
    };
    // Top-k keeps more than the shortlist here, so if top-p does too, a token on it needs no check.
    auto isCertain = [&](const Prefix &above, Val target) {
      const Val last = e_.i32(stats_.listed - 1);
      const Val isOnIt =
          ~above.holds(loadOwn(stats_.listValues, last), loadOwn(stats_.listColumns, last));
      const Val certain = both(both(isOnIt, listedMass < target), stats_.isListed);
      markPath(e_, "sampler: a draw that needs no check", certain);
      return certain;
    };
    return rounds({weigh, draw, isCertain});
  }

  /// For a row whose first sweep has listed all that top-k keeps.
  [[nodiscard]] Val fromTopK() const {
    markPath(e_, "sampler: a draw checked on top_k's list");
    const Order order(stats_.listValues.elementType());
    const Ranking ranking = Ranking::compact(order, stats_.columns);
    const ListedRow list{stats_.row, kMostPrefixList, stats_.topKEnd.back(), stats_.shift(),
                         [&](Val index) {
                           const Val entry = loadOwn(stats_.topKEnd[3], index);
                           return Vals{order.value(ranking.key(entry)), ranking.position(entry)};
                         }};
    auto weigh = [&](const Prefix &prefix, Val) {
      const Vals masses = list.weigh(prefix);
      // The first prefix is already cut by top-k, so a count of 0 will do.
      return Vals{masses[0], e_.i32(0), masses[0], masses[1]};
    };
    return rounds({weigh, std::bind_front(&ListedRow::draw, &list),
                   [&](const Prefix &, Val) { return e_.i1(false); }});
  }

  const KeptPrefix &kept_;
  const Statistics &stats_;
  const Settings &settings_;
  Emitter &e_;
  Val seed_;
  Val position_;
  Stream stream_;
};

} // namespace

Val drawToken(const KeptPrefix &kept, Val seed, Val position, Stream stream) {
  const Draw draw(kept, seed, position, stream);
  return kept.branchOnShortlist(
      [&](const KeptPrefix::Shortlist &list) { return Vals{draw.fromShortlist(list)}; },
      [&](Val mass) { return Vals{draw.byRejection(mass)}; }, {kept.statistics.e.i32(0)})[0];
}

} // namespace samp::compiler
