// `row.group_sum`.

#include "compiler/accumulators/Model.h"
#include "compiler/vector/LaneGroups.h"

using namespace mlir;

namespace samp::compiler {
namespace {

class GroupSum : public LaneGroups {
public:
  GroupSum(const SweepContext &sweep, row::GroupSumOp op) : LaneGroups(sweep, op), op_(op) {}

private:
  Vals termsOf(const Pack &pack) override { return pack.valueOf(op_.getValue()).lanes(); }

  /// Neighbours go first, so the tree is the same for packs of any width.
  Vals combine(Vals terms, int lanes) override {
    for (size_t distance = 1; distance < terms.size(); distance *= 2)
      for (size_t low = 0; low < terms.size(); low += 2 * distance)
        terms[low] = terms[low] + terms[low + distance];
    Val sum = terms.front();
    for (int distance = 1; distance < lanes; distance *= 2)
      sum = sum + e_.shuffleXor(sum, distance);
    // No sum is -0.
    return {sum + 0};
  }

  row::GroupSumOp op_;
};

struct Description : AccumulatorModel<Description, row::GroupSumOp> {
  static AccumulatorTraits traits(row::GroupSumOp op) { return LaneGroups::traitsOf(op); }

  static std::string describe(row::GroupSumOp, const Plan &) { return "sum of each group"; }

  static std::unique_ptr<Accumulator> lower(row::GroupSumOp op, const SweepContext &sweep) {
    return std::make_unique<GroupSum>(sweep, op);
  }
};

} // namespace

void attachGroupSum(MLIRContext &context) { Description::attach(context); }

} // namespace samp::compiler
