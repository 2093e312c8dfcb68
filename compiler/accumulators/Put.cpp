// `row.put`.

#include "compiler/accumulators/Model.h"
#include "compiler/kernel/PlanAttrs.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

using namespace mlir;

namespace samp::compiler {
namespace {

class Put : public Accumulator {
public:
  Put(const SweepContext &sweep, row::PutOp op) : Accumulator(sweep), op_(op) {}

  Vals update(const Vals &state, const Tile &tile) override {
    for (const Pack &pack : tile.packs) {
      const Val value = pack.valueOf(op_.getValue()).lane(0);
      const Val column = pack.valueOf(op_.getColumn()).lane(0);
      const Val isInRow = column < sizeOf(e_(op_.getBuffer()));
      e_.ifThen(both(both(pack.valid, sweep_.stores), isInRow), [&] {
        if (op_.getRaises())
          simt::RaiseOp::create(e_, value, op_.getBuffer(), op_.getRow(), column);
        else
          memref::StoreOp::create(e_, value, op_.getBuffer(),
                                  ValueRange{op_.getRow(), column.toIndex()});
      });
    }
    return state;
  }

private:
  row::PutOp op_;
};

struct Description : AccumulatorModel<Description, row::PutOp> {
  static AccumulatorTraits traits(row::PutOp) { return {.takesSingleColumns = true}; }

  static std::string describe(row::PutOp op, const Plan &plan) {
    return "write " + printableName(op.getBuffer(), plan);
  }

  static std::unique_ptr<Accumulator> lower(row::PutOp op, const SweepContext &sweep) {
    return std::make_unique<Put>(sweep, op);
  }
};

} // namespace

void attachPut(MLIRContext &context) { Description::attach(context); }

} // namespace samp::compiler
