#include "compiler/samp/sampler/Draw.h"

#include "mlir/IR/Matchers.h"

using namespace mlir;

namespace samp::compiler {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

class Draw {
public:
  Draw(const KeptPrefix &kept, Val seed, Val position, Stream stream)
      : kept_(kept), stats_(kept.statistics), e_(stats_.e), seed_(seed), position_(position),
        stream_(stream) {}

  [[nodiscard]] Val fromList(const KeptPrefix::Shortlist &list) const {
    const Val winner = stats_.row.race(stats_.listed, [&](Val rank) {
      const Val logWeight = stats_.row.logWeight(loadOwn(stats_.listValues, rank), stats_.shift());
      const Val score = random().score(logWeight, loadOwn(stats_.listColumns, rank));
      return select(kept_.isKept(list, rank), score, -kInfinity);
    });
    return loadOwn(stats_.listColumns, winner);
  }

  /// Each round draws from a prefix that holds the kept set, so a draw that is kept has the right
  /// distribution. The prefix shrinks every round, by half its mass on average.
  [[nodiscard]] Val byRejection(Val listedMass) const {
    if (stats_.listed == 0)
      return stats_.row.draw(stats_.logit, stats_.masses, random());
    // Counting decides top-k as well, unless top-p needs the mass that it leaves.
    const Val appliesTopK = kept_.filters.joint ? e_.i1(false) : kept_.usesTopK & kept_.usesTopP;
    const KeptPrefix::Base start = kept_.base(appliesTopK);
    const bool counts = !matchPattern(kept_.usesTopK.get(), m_Zero());

    const Val last = e_.i32(stats_.listed - 1);

    enum : uint8_t { Kept, Round, Value, Limit, Masses };
    Vals first{e_.i1(false), e_.i32(0), start.prefix.value, start.prefix.limit};
    first.append(start.masses);
    // A draw is the limit of the prefix above it.
    return e_.whileLoop(
        first, [](const Vals &state) { return ~state[Kept]; },
        [&](const Vals &state) {
          const Vals masses(llvm::drop_begin(state, Masses));
          const Val token = stats_.row.draw(Prefix{state[Value], state[Limit]}.keep(stats_.logit),
                                            masses, random(state[Round]));
          const Prefix above{stats_.logit(token).to(e_.getF32Type()), token};
          auto next = [&](Val kept, ArrayRef<Val> nextMasses) {
            Vals carried{kept, state[Round] + 1, above.value, above.limit};
            carried.append(nextMasses.begin(), nextMasses.end());
            return carried;
          };
          // Top-k keeps more than the list here, so if top-p does too, a listed token needs no
          // check.
          const Val isListed =
              ~above.holds(loadOwn(stats_.listValues, last), loadOwn(stats_.listColumns, last));
          const Val certain = isListed & (listedMass < start.target);
          return e_.ifElse(
              (kept_.usesTopP | kept_.usesTopK) & ~certain,
              [&] {
                Vals ahead = emitSweep(e_, stats_.columns, [&](Val column) {
                  const Val value = stats_.logit(column);
                  const Val isAhead = above.holds(value, column);
                  stats_.row.accumulate(select(isAhead, value, -kInfinity));
                  if (counts)
                    row::ReduceOp::create(e_, simt::Combiner::Add, isAhead.to(e_.getI32Type()));
                });
                const Val inTopK = counts ? ahead.pop_back_val() < kept_.filters.topK : Val();
                const Val isBest = ~(ahead[1] > 0);
                return next(isBest | both(ahead[1] < start.target, inTopK), ahead);
              },
              [&] { return next(e_.i1(true), masses); });
        })[Limit];
  }

private:
  [[nodiscard]] Random random(Val round = {}) const { return {seed_, position_, stream_, round}; }

  const KeptPrefix &kept_;
  const Statistics &stats_;
  Emitter &e_;
  Val seed_;
  Val position_;
  Stream stream_;
};

} // namespace

Val drawToken(const KeptPrefix &kept, Val seed, Val position, Stream stream) {
  const Draw draw(kept, seed, position, stream);
  return kept.branchOnShortlist(
      [&](const KeptPrefix::Shortlist &list) { return Vals{draw.fromList(list)}; },
      [&](Val mass) { return Vals{draw.byRejection(mass)}; }, {kept.statistics.e.i32(0)})[0];
}

} // namespace samp::compiler
