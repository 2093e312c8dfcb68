// `row.group_top_k`: a sorting network for each group.

#include "compiler/accumulators/Model.h"
#include "compiler/emit/Order.h"
#include "compiler/emit/SortingNetwork.h"
#include "compiler/vector/LaneGroups.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

namespace samp::compiler {
namespace {

class GroupTopK : public LaneGroups {
public:
  GroupTopK(const SweepContext &sweep, row::GroupTopKOp op)
      : LaneGroups(sweep, op), op_(op),
        order_(getElementTypeOrSelf(op.getValue()), op.getSmallest()), ranking_(order_, size_) {}

private:
  /// For f32, a key alone takes a third of an entry's instructions.
  Vals termsOf(const Pack &pack) override {
    Vals terms = order_.keys(pack.valueOf(op_.getValue()));
    if (!op_.getValuesOnly())
      for (auto [lane, term] : llvm::enumerate(terms))
        term = ranking_.entry(term, (pack.firstColumn + lane) % size_);
    return terms;
  }

  Vals combine(Vals terms, int lanes) override {
    const size_t count = powerOfTwoFrom(op_.getK());
    Vals best = mergeLanes(largestOf(terms, std::min(count, terms.size())), count, lanes);
    best.truncate(op_.getK());
    for (Val &term : best)
      term = op_.getValuesOnly() ? order_.value(term) : ranking_.position(term);
    return best;
  }

  row::GroupTopKOp op_;
  Order order_;
  Ranking ranking_;
};

struct Description : AccumulatorModel<Description, row::GroupTopKOp> {
  static AccumulatorTraits traits(row::GroupTopKOp op) { return LaneGroups::traitsOf(op); }

  static std::string describe(row::GroupTopKOp op, const Plan &) {
    return "top " + std::to_string(op.getK()) + " of each group";
  }

  static std::unique_ptr<Accumulator> lower(row::GroupTopKOp op, const SweepContext &sweep) {
    return std::make_unique<GroupTopK>(sweep, op);
  }
};

} // namespace

void attachGroupTopK(MLIRContext &context) { Description::attach(context); }

} // namespace samp::compiler
