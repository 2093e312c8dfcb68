// `row.prefix`: what a thread notes of its own packs. compiler/gpu/TeamPrefix.cpp finds the end.

#include "compiler/Plan.h"
#include "compiler/accumulators/Model.h"
#include "compiler/emit/CandidateList.h"
#include "compiler/emit/Weights.h"
#include "compiler/gpu/RadixSearch.h"
#include "compiler/vector/Selection.h"

using namespace mlir;

namespace samp::compiler {
namespace {

/// The state is the weight of the thread's entries above the bracket.
class Prefix : public Selection {
public:
  Prefix(const SweepContext &sweep, row::PrefixOp op)
      : Selection(sweep, op.getValue(), false), op_(op) {}

  [[nodiscard]] Val isActive() const override { return e_(op_.getGuard()); }

  Vals start() override {
    if (!op_.getList())
      return {};
    Type entry = listRanking().type(e_);
    const SmallVector<Type> types{entry, entry, *op_.getList(),
                                  simt::sharedArray(e_.getI32Type(), 1)};
    auto bracket = row::TeamBracketOp::create(e_, types, op_.getTarget(), op_.getWeighing(),
                                              Value(), Value(), op_.getGuard(), sweep_.map.columns,
                                              sweep_.map.width, /*smallest=*/false);
    addVisit(bracket);
    bracket_ = e_(bracket.getResults());
    return {e_.constant(op_.getTarget().getType(), 0)};
  }

  Vals update(const Vals &state, const Tile &tile) override {
    if (!op_.getList())
      return state;
    const Val isClosed = bracket_[1] < llvm::maxUIntN(listRanking().bits());
    Val sum = state[0];
    for (const Run run : runsOf(tile)) {
      const Val above = e_.ifElse(
          isClosed, [&] { return Vals{passing(run, bracket_[1] + 1)}; },
          [&] { return Vals{e_.i32(0)}; })[0];
      sum = plusWeights(sum, run, above);
      list(run, passing(run, bracket_[0]) & ~above, {bracket_[2], bracket_[3]});
    }
    return {sum};
  }

  Vals mergeAlone(const Vals &state, const Vals &) override {
    SmallVector<Type> types = op_.getAccumulatedTypes();
    if (op_.getList())
      types.erase(types.end() - 2);
    auto search = [&] {
      Vals operands = bracket_;
      operands.append(state);
      auto end = row::TeamPrefixOp::create(e_, types, op_.getTarget(), op_.getWeighing(),
                                           Emitter::raw(operands), range().begin, range().end,
                                           Value(), sweep_.map.columns, sweep_.map.width,
                                           /*smallest=*/false);
      addVisit(end);
      return e_(end.getResults());
    };
    return e_.ifElse(isActive(), search, [&] {
      return llvm::map_to_vector<4>(types, [&](Type type) { return e_.constant(type, 0); });
    });
  }

  Vals finish(const Vals &merged) override {
    Vals results{merged[0], reported(merged[1]), merged[2]};
    if (op_.getList())
      results.append({bracket_[2], merged[3]});
    return results;
  }

private:
  Val plusWeights(Val sum, Run run, Val bits) {
    const Weighing weighing = Weighing::of(e_, op_);
    if (!weighing.exists())
      return sum + countBits(bits).to(sum.type());
    return forEachLane(bits, {sum}, [&](Val lane, Val, const Vals &carried) {
      return Vals{carried[0] + weighing.weight(laneAt(valuesOf(run), lane))};
    })[0];
  }

  mutable row::PrefixOp op_;
  /// The results of the `row.team_bracket`.
  Vals bracket_;
};

struct Description : AccumulatorModel<Description, row::PrefixOp> {
  static AccumulatorTraits traits(row::PrefixOp op) {
    if (!op.getList())
      return {.sharedBytes = [](const Schedule &) { return kRadixSearchBytes; },
              .staysInBlock = true};
    // The constant stands for four searches, counters, mailboxes and arrays with an entry a warp.
    const auto list = cast<MemRefType>(*op.getList());
    const auto bytes = static_cast<int>(list.getDimSize(1) * list.getElementTypeBitWidth() / 8);
    return {.sharedBytes =
                [bytes, sum = sharedByReduction(op, op.getWeighing().empty() ? 4 : 8)](
                    const Schedule &schedule) {
                  return bytes + sum(schedule) + 4 * kRadixSearchBytes + 1280;
                },
            .skipsPacks = true};
  }

  static Vals answerFor(row::PrefixOp op, Operation *other, const Vals &own) {
    auto same = dyn_cast<row::PrefixOp>(other);
    if (!same || same.getValue() != op.getValue() || same.getTarget() != op.getTarget() ||
        !llvm::equal(same.getWeighing(), op.getWeighing()) || same.getList() != op.getList())
      return {};
    widenGuard(op, same.getGuard());
    return own;
  }

  static std::string describe(row::PrefixOp op, const Plan &) {
    return op.getGuard() ? "the end of a large top_k" : "prefix search";
  }

  static std::unique_ptr<Accumulator> lower(row::PrefixOp op, const SweepContext &sweep) {
    return std::make_unique<Prefix>(sweep, op);
  }
};

} // namespace

void attachPrefix(MLIRContext &context) { Description::attach(context); }

} // namespace samp::compiler
