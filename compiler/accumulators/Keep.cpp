// `row.keep`, and the buffers that it and others fill.

#include "compiler/accumulators/Model.h"
#include "compiler/gpu/Merge.h"
#include "compiler/vector/OwnBuffer.h"

using namespace mlir;

namespace samp::compiler {
namespace {

class Keep : public Accumulator {
public:
  Keep(const SweepContext &sweep, row::KeepOp op) : Accumulator(sweep), op_(op) {}

  Vals update(const Vals &state, const Tile &tile) override {
    for (const Pack &pack : tile.packs)
      e_.ifThen(pack.valid, [&] {
        const Val place = pack.firstColumn + e_(op_.getFirst());
        e_.store(pack.valueOf(op_.getValue()).lane(0), e_(op_.getBuffer()), place);
      });
    return state;
  }

  Vals merge(const Vals &) override { return {published(e_(op_.getBuffer()))}; }

private:
  row::KeepOp op_;
};

class PublishMerge : public Merge {
public:
  PublishMerge(Team &team, row::TeamPublishOp op) : buffer_(team.emitter()(op.getBuffer())) {}

  void publish(Exchange &exchange) override { exchange.expectBarrier(); }
  Vals collect() override { return {buffer_}; }

private:
  Val buffer_;
};

Vals allocate(Team &team, row::NewBufferOp op) {
  return {team.allocate(op.getType().getElementType(), op.getType().getDimSize(1))};
}

struct Description : AccumulatorModel<Description, row::KeepOp> {
  static AccumulatorTraits traits(row::KeepOp op) {
    return {.sharedBytes = sharedByResult(op), .takesSingleColumns = true, .staysInBlock = true};
  }

  static std::string describe(row::KeepOp, const Plan &) { return "keep in shared memory"; }

  static std::unique_ptr<Accumulator> lower(row::KeepOp op, const SweepContext &sweep) {
    return std::make_unique<Keep>(sweep, op);
  }
};

} // namespace

void attachKeep(MLIRContext &context) {
  Description::attach(context);
  attachMerge<row::TeamPublishOp, PublishMerge>(context);
  attachBlockStep<row::NewBufferOp, allocate>(context);
}

} // namespace samp::compiler
