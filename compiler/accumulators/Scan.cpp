// `row.scan`: the running sums of a short row.

#include "compiler/accumulators/Model.h"
#include "compiler/gpu/Merge.h"

using namespace mlir;

namespace samp::compiler {
namespace {

/// The whole row is the first warp's one tile, and the state is its running sums.
class Scan : public Accumulator {
public:
  Scan(const SweepContext &sweep, row::ScanOp op) : Accumulator(sweep), op_(op) {}

  Vals start() override { return Vals(sweep_.map.unroll, e_.f32(0)); }

  Vals update(const Vals &, const Tile &tile) override {
    Vals sums;
    for (const Pack &pack : tile.packs) {
      const Val term = select(pack.valid, pack.valueOf(op_.getValue()).lane(0), 0);
      const Val sum = e_.runningSum(term, sweep_.member % simt::kWarpSize);
      sums.push_back(sums.empty() ? sum : sum + e_.shuffle(sums.back(), simt::kWarpSize - 1));
    }
    return sums;
  }

  Vals merge(const Vals &state) override {
    return {e_.make<row::TeamShareOp>(op_.getAccumulatedTypes().front(),
                                      ValueRange(Emitter::raw(state)))};
  }

private:
  row::ScanOp op_;
};

class ShareMerge : public Merge {
public:
  ShareMerge(Team &team, row::TeamShareOp op) : team_(team), op_(op) {}

  void publish(Exchange &exchange) override {
    Emitter &e = team_.emitter();
    const int64_t size = op_.getType().getDimSize(1);
    array_ = team_.allocate(e.getF32Type(), size);
    exchange.expectBarrier();
    int64_t first = 0;
    for (const Val value : e(op_.getValues())) {
      e.ifThen(team_.thread() < std::min<int64_t>(simt::kWarpSize, size - first),
               [&] { e.store(value, array_, team_.thread() + first); });
      first += simt::kWarpSize;
    }
  }

  Vals collect() override { return {array_}; }

private:
  Team &team_;
  row::TeamShareOp op_;
  Val array_;
};

struct Description : AccumulatorModel<Description, row::ScanOp> {
  static AccumulatorTraits traits(row::ScanOp op) {
    return {.sharedBytes = [](const Schedule &) { return row::kMaxScanColumns * 4; },
            .sumsFloats = true,
            .takesSingleColumns = true};
  }

  static std::string describe(row::ScanOp op, const Plan &) { return "scan"; }

  static std::unique_ptr<Accumulator> lower(row::ScanOp op, const SweepContext &sweep) {
    return std::make_unique<Scan>(sweep, op);
  }
};

} // namespace

void attachScan(MLIRContext &context) {
  Description::attach(context);
  attachMerge<row::TeamShareOp, ShareMerge>(context);
}

} // namespace samp::compiler
