// `row.prefix`: the shortest prefix of the order whose count or weight reaches a target.

#include "compiler/accumulators/Model.h"
#include "compiler/emit/Lanes.h"
#include "compiler/emit/Weights.h"
#include "compiler/kernel/Heuristics.h"
#include "compiler/select/ListSelection.h"
#include "compiler/select/RadixSelect.h"
#include "compiler/select/Steps.h"

using namespace mlir;

namespace samp::compiler {
namespace {

/// The op has no list of its own if the row is too narrow to be worth a guess.
int64_t capacityOf(row::PrefixOp op) {
  return op.getList() ? cast<MemRefType>(*op.getList()).getDimSize(1) : kLeastPrefixList;
}

/// The sweep lists the entries inside a bracket. The state is the weight of the thread's above it.
class PrefixSearch : public ListSelection {
public:
  PrefixSearch(const SweepContext &sweep, row::PrefixOp op)
      : ListSelection(sweep, op.getValue(), op.getSmallest()), op_(op) {
    masses_ = op.getMasses();
  }

  [[nodiscard]] Val isActive() const override { return e_(op_.getGuard()); }

  Vals start() override {
    list_ = newList(capacityOf(op_));
    Guess &guess = guess_.emplace(noGuess(e_(op_.getTarget()), list_.entries));
    guess.weighing = e_(op_.getWeighing());
    guess.isExact = true;
    guess.goesToEntry = op_.getToEntry();
    if (!op_.getList())
      return {};
    const Vals bracket =
        visiting<row::TeamBracketOp>(SmallVector<Type>(2, ranking().type(e_)), op_.getTarget(),
                                     op_.getWeighing(), op_.getGuard(), list_.capacity());
    guess.lowest = bracket[0];
    guess.highest = bracket[1];
    return {guess.above};
  }

  Vals update(const Vals &state, const Tile &tile) override {
    if (!op_.getList())
      return state;
    const Val isClosed = guess_->highest < llvm::maxUIntN(ranking().bits());
    Val sum = state[0];
    for (const auto &[nth, run] : llvm::enumerate(runsOf(tile))) {
      const Val above = e_.ifElse(
          isClosed, [&] { return Vals{passing(run, guess_->highest + 1)}; },
          [&] { return Vals{e_.i32(0)}; })[0];
      sum = masses_ ? plusMasses(sum, ArrayRef(tile.packs).drop_front(nth * kTileUnroll), above)
                    : plusWeights(sum, run, above);
      list(run, passing(run, guess_->lowest) & ~above, list_);
    }
    return {sum};
  }

  Vals mergeAlone(const Vals &state, const Vals &) override {
    if (!op_.getList())
      return {};
    const Vals merged = e_.ifElse(
        isActive(),
        [&] {
          return Vals{
              e_.make<row::TeamReduceOp>(simt::Combiner::Add, state[0]),
              e_.make<row::TeamGatherOp>(e_.getI32Type(), list_.entries, list_.length, Value())};
        },
        [&] { return Vals{guess_->above, e_.i32(0)}; });
    guess_->above = merged[0];
    guess_->count = merged[1];
    return {};
  }

  /// A search may stop at a key that no entry can have: that of -0, or one below that of -inf.
  Vals finish(const Vals &) override {
    const Vals found = searched();
    const Val key = ranking().key(found[1]), value = order_.value(key);
    const Val wide = value.to(e_.getF32Type());
    const Val canTie = order_.key(value).equals(key);
    const int columns = sweep_.map.columns;
    Vals results{select(wide.equals(wide), wide, -kInfinity),
                 reported(select(canTie, min(ranking().position(found[1]), columns) + 1, columns)),
                 found[2]};
    if (op_.getToEntry())
      results[1] = ranking().position(found[1]);
    if (op_.getList())
      results.append({list_.entries, found[0]});
    return results;
  }

private:
  Val needsSearch() override { return both(e_.i1(true), isActive()); }

  Val plusWeights(Val sum, const PackRun &run, Val bits) {
    const Weighing weighing = Weighing::of(e_, op_);
    if (!weighing.exists())
      return sum + countBits(bits).to(sum.type());
    return forEachLane(bits, {sum}, [&](Val lane, Val, const Vals &carried) {
      return Vals{carried[0] + weighing.weight(laneAt(run.values, lane))};
    })[0];
  }

  /// For the run that starts these packs. Most of the row may lie above the bracket, so no loop
  /// takes one column at a time.
  Val plusMasses(Val sum, ArrayRef<Pack> packs, Val bits) {
    auto add = [&] {
      Val total = sum;
      int lane = 0;
      for (const Pack &pack : packs.take_front(kTileUnroll))
        for (const Val mass : pack.valueOf(masses_).lanes())
          total = total + weightRoundedUp(select((bits & 1U << lane++).differs(0), mass, 0));
      return Vals{total};
    };
    return e_.ifElse(bits.differs(0), add, [&] { return Vals{sum}; })[0];
  }

  mutable row::PrefixOp op_;
  CandidateList list_;
};

struct Description : AccumulatorModel<Description, row::PrefixOp> {
  static AccumulatorTraits traits(row::PrefixOp op) {
    const int entry =
        op.getList() ? cast<MemRefType>(*op.getList()).getElementTypeBitWidth() / 8 : 8;
    // The constant stands for counters, mailboxes and arrays with an entry for each warp.
    const auto bytes =
        static_cast<int>(capacityOf(op) * entry + int64_t{2} * kHistogramBytes + 1280);
    return {.sharedBytes = [bytes, sum = sharedByReduction(op, op.getWeighing().empty() ? 4 : 8)](
                               const Schedule &schedule) { return bytes + sum(schedule); },
            .staysInBlock = !op.getList(),
            .skipsPacks = op.getList().has_value()};
  }

  static Vals answerFor(row::PrefixOp op, Operation *other, const Vals &own) {
    auto same = dyn_cast<row::PrefixOp>(other);
    if (!same || same.getValue() != op.getValue() || same.getTarget() != op.getTarget() ||
        !llvm::equal(same.getWeighing(), op.getWeighing()) || same.getList() != op.getList() ||
        same.getMasses() != op.getMasses() || same.getSmallest() != op.getSmallest() ||
        same.getToEntry() != op.getToEntry())
      return {};
    widenGuard(op, same.getGuard());
    return own;
  }

  static std::string describe(row::PrefixOp op, const Plan &) {
    return op.getGuard() ? "the end of a large top_k" : "prefix search";
  }

  static std::unique_ptr<Accumulator> lower(row::PrefixOp op, const SweepContext &sweep) {
    return std::make_unique<PrefixSearch>(sweep, op);
  }
};

} // namespace

void attachPrefix(MLIRContext &context) { Description::attach(context); }

} // namespace samp::compiler
