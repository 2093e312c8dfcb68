// `row.store` in a sweep.

#include "compiler/accumulators/Model.h"
#include "compiler/kernel/PlanAttrs.h"
#include "compiler/kernel/SweepShape.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;

namespace samp::compiler {
namespace {

class Store : public Accumulator {
public:
  Store(const SweepContext &sweep, row::StoreOp op)
      : Accumulator(sweep), op_(op),
        makesRoom_(sweep.schedule.cluster > 1 && isWide(op->getParentOfType<row::SweepOp>())) {}

  Vals update(const Vals &state, const Tile &tile) override {
    for (const Pack &pack : tile.packs) {
      const Val values = pack.valueOf(op_.getValue());
      const SmallVector<Value> place{pack.valueOf(op_.getRow()), pack.firstColumn.toIndex()};
      const llvm::Align alignment = sweep_.reader.alignmentOf(cast<VectorType>(values.type()));
      if (pack.lanesInRow.exists())
        e_.ifThen(sweep_.stores, [&] {
          vector::MaskedStoreOp::create(e_, op_.getBuffer(), place, pack.lanesInRow, values,
                                        alignment);
        });
      else
        e_.ifThen(both(pack.valid, sweep_.stores), [&] {
          vector::StoreOp::create(e_, values, op_.getBuffer(), place, makesRoom_, alignment);
        });
    }
    return state;
  }

private:
  row::StoreOp op_;
  /// Clusters read rows again from the cache, so their results should leave it first.
  bool makesRoom_;
};

struct Description : AccumulatorModel<Description, row::StoreOp> {
  static AccumulatorTraits traits(row::StoreOp op) { return {}; }

  static std::string describe(row::StoreOp op, const Plan &plan) {
    return "write " + printableName(op.getBuffer(), plan);
  }

  static std::unique_ptr<Accumulator> lower(row::StoreOp op, const SweepContext &sweep) {
    return std::make_unique<Store>(sweep, op);
  }
};

} // namespace

void attachStore(MLIRContext &context) { Description::attach(context); }

} // namespace samp::compiler
