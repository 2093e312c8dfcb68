// `row.running`: the block builds a `RunningTree` for each group, level by level.

#include "compiler/accumulators/Model.h"
#include "compiler/kernel/RunningTree.h"
#include "compiler/vector/OwnBuffer.h"

using namespace mlir;

namespace samp::compiler {
namespace {

constexpr int64_t kRun = RunningTree::kRun;

class Running : public Accumulator {
public:
  Running(const SweepContext &sweep, row::RunningOp op)
      : Accumulator(sweep), op_(op), tree_{op.getSize(), op.getProduct()} {}

  Vals start() override {
    buffer_ = e_.make<row::NewBufferOp>(op_.getAccumulatedTypes().front());
    return {};
  }

  Vals update(const Vals &state, const Tile &tile) override {
    for (const Pack &pack : tile.packs)
      e_.ifThen(pack.valid,
                [&] { e_.store(pack.valueOf(op_.getValue()).lane(0), buffer_, pack.firstColumn); });
    return state;
  }

  Vals merge(const Vals &) override { return {published(buffer_)}; }

  Vals mergeAlone(const Vals &, const Vals &merged) override {
    Val buffer = merged[0];
    for (int64_t stride = 1; 2 * stride <= tree_.size; stride *= kRun) {
      const int runs = ceilDiv(tree_.size / stride, kRun);
      e_.forEach(sweep_.member, sweep_.map.columns / tree_.size * runs, sweep_.map.threads,
                 [&](Val run) {
                   const Val first = run / runs * tree_.size;
                   joinRun(buffer, first, run % runs, stride);
                 });
      buffer = published(buffer);
    }
    return {buffer};
  }

private:
  /// A short last run stores its last entry several times, which costs less than branches.
  void joinRun(Val buffer, Val first, Val run, int64_t stride) {
    const int64_t entries = tree_.size / stride;
    Vals places, terms;
    for (int64_t nth = 1; nth <= std::min(kRun, entries); ++nth) {
      const Val count = run * kRun + nth;
      places.push_back(min(count, entries) * stride - 1 + first);
      const Val term = e_.load(buffer, places.back());
      terms.push_back(select(count <= entries, term, tree_.identity(e_, term.type())));
    }
    Val total = terms.front();
    for (auto [place, term] : llvm::drop_begin(llvm::zip_equal(places, terms))) {
      total = tree_.join(total, term);
      e_.store(total, buffer, place);
    }
  }

  row::RunningOp op_;
  RunningTree tree_;
  Val buffer_;
};

struct Description : AccumulatorModel<Description, row::RunningOp> {
  static AccumulatorTraits traits(row::RunningOp op) {
    return {.sharedBytes = sharedByResult(op), .takesSingleColumns = true, .staysInBlock = true};
  }

  static std::string describe(row::RunningOp op, const Plan &) {
    return op.getProduct() ? "running products" : "running sums";
  }

  static std::unique_ptr<Accumulator> lower(row::RunningOp op, const SweepContext &sweep) {
    return std::make_unique<Running>(sweep, op);
  }
};

} // namespace

void attachRunningTrees(MLIRContext &context) { Description::attach(context); }

} // namespace samp::compiler
