#include "compiler/samp/sampler/Draw.h"

#include "compiler/emit/MarkPath.h"
#include "compiler/emit/Order.h"
#include "compiler/kernel/Schedule.h"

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
      const Val score = random().score(logWeight, loadOwn(stats_.listColumns, rank));
      return select(kept_.isKept(list, rank), score, -kInfinity);
    });
    return loadOwn(stats_.listColumns, winner);
  }

  /// Rounds on the row and on a list of it draw the same token.
  [[nodiscard]] Val byRejection(Val listedMass) const {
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

  /// Each round draws from a prefix that holds the kept set, so a draw that is kept has the right
  /// distribution. The prefix shrinks every round, by half its mass on average. `check` gives the
  /// masses of the entries ahead of a draw, and then whether it is kept. Where `isChecked` is
  /// false, the first draw is.
  [[nodiscard]] Val rounds(const Prefix &start, const Vals &masses, Val isChecked,
                           function_ref<Val(const Prefix &, const Vals &, const Random &)> draw,
                           function_ref<Vals(const Prefix &above, const Vals &)> check) const {
    enum : uint8_t { Round, Value, Limit, Masses };
    Vals first{e_.i32(0), start.value, start.limit};
    first.append(masses);
    first.push_back(e_.i1(false));
    // A draw is the limit of the prefix above it.
    return e_.whileLoop(
        first, [](const Vals &state) { return ~state.back(); },
        [&](const Vals &state) {
          markPath(e_, "sampler: a third round", state[Round] > 1);
          const Vals current(ArrayRef(state).drop_front(Masses).drop_back());
          const Val token = draw({state[Value], state[Limit]}, current, random(state[Round]));
          auto nextWith = [&](Val value, const Vals &checked) {
            Vals next{state[Round] + 1, value, token};
            next.append(checked);
            return next;
          };
          return e_.ifElse(
              isChecked,
              [&] {
                const Val value = stats_.logit(token).to(e_.getF32Type());
                return nextWith(value, check({value, token}, current));
              },
              [&] { return nextWith(state[Value], accepted(current)); });
        })[Limit];
  }

  [[nodiscard]] Vals accepted(Vals masses) const {
    masses.push_back(e_.i1(true));
    return masses;
  }

  [[nodiscard]] static Val reachesTopP(Val ahead, Val target) {
    const Val isBest = ~(ahead > 0);
    return isBest | (ahead < target);
  }

  [[nodiscard]] Val fromRow(Val listedMass) const {
    const KeptPrefix::Base start = kept_.base();
    const Val last = e_.i32(stats_.listed - 1);
    return rounds(
        start.prefix, start.masses, settings_.usesTopP | settings_.usesTopK,
        [&](const Prefix &prefix, const Vals &masses, const Random &random) {
          return stats_.row.draw(prefix.keep(stats_.logit), masses, random);
        },
        [&](const Prefix &above, const Vals &masses) {
          // Top-k keeps more than the shortlist here, so if top-p does too, a token on it needs no
          // check.
          const Val isOnIt =
              ~above.holds(loadOwn(stats_.listValues, last), loadOwn(stats_.listColumns, last));
          const Val certain = both(both(isOnIt, listedMass < start.target), stats_.isListed);
          markPath(e_, "sampler: a draw that needs no check", certain);
          return e_.ifElse(
              ~certain,
              [&] {
                markPath(e_, "sampler: a draw checked on the row");
                Vals ahead = stats_.row.weigh(stats_.logit, above, stats_.shift());
                const Val inTopK = ahead.back() < settings_.topK;
                ahead.back() = both(reachesTopP(ahead[1], start.target), inTopK);
                return ahead;
              },
              [&] { return accepted(masses); });
        });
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
    const Prefix start = kept_.beforeTopP();
    const Vals masses = list.weigh(start);
    const Val target = settings_.topP * masses[0];
    return rounds(
        start, masses, /*isChecked=*/{},
        [&](const Prefix &prefix, const Vals &within, const Random &random) {
          return list.draw(prefix, within, random);
        },
        [&](const Prefix &above, const Vals &) {
          Vals ahead = list.weigh(above);
          ahead.push_back(reachesTopP(ahead[0], target));
          return ahead;
        });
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
