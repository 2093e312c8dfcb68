// `row.prefix`: a radix search, for which threads keep nothing.

#include "compiler/accumulators/Model.h"
#include "compiler/gpu/Merge.h"
#include "compiler/gpu/RadixSearch.h"
#include "compiler/vector/Selection.h"

using namespace mlir;

namespace samp::compiler {
namespace {

class Prefix : public Selection {
public:
  Prefix(const SweepContext &sweep, row::PrefixOp op)
      : Selection(sweep, op.getValue(), false), op_(op) {}

  Vals merge(const Vals &) override {
    auto search = row::TeamPrefixOp::create(e_, op_.getAccumulatedTypes(), op_.getTarget(),
                                            range().begin, range().end, sweep_.map.columns,
                                            sweep_.map.width, /*smallest=*/false);
    addVisit(search, op_.getWeights());
    return e_(search.getResults());
  }

  Vals finish(const Vals &merged) override { return {merged[0], reported(merged[1])}; }

private:
  row::PrefixOp op_;
};

Vals search(Team &team, row::TeamPrefixOp op) {
  const Visitor row(team, op);
  Emitter &e = row.e;
  const Val bar = searchByRadix(row, e(op.getTarget()), e(op.getTarget())).entry;
  // A bar that stopped early may be no float's key: then it is below that of -inf, and reads NaN.
  const Val value = row.order.value(row.ranking.key(bar)).to(e.getF32Type());
  return {select(value.equals(value), value, -std::numeric_limits<double>::infinity()),
          row.ranking.position(bar) + 1};
}

struct Description : AccumulatorModel<Description, row::PrefixOp> {
  static AccumulatorTraits traits(row::PrefixOp op) {
    return {.sharedBytes = [](const Schedule &) { return kRadixSearchBytes; },
            .staysInBlock = true};
  }

  static std::string describe(row::PrefixOp op, const Plan &) { return "prefix search"; }

  static std::unique_ptr<Accumulator> lower(row::PrefixOp op, const SweepContext &sweep) {
    return std::make_unique<Prefix>(sweep, op);
  }
};

} // namespace

void attachPrefix(MLIRContext &context) {
  Description::attach(context);
  attachBlockStep<row::TeamPrefixOp, search>(context);
}

} // namespace samp::compiler
