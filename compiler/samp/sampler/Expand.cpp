#include "compiler/Passes.h"
#include "compiler/samp/sampler/Draw.h"
#include "compiler/samp/sampler/Mask.h"
#include "compiler/samp/sampler/Steps.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/IRMapping.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace samp::compiler {

#define GEN_PASS_DEF_ROWEXPANDSAMPLER
#include "compiler/Passes.h.inc"

namespace {

/// Rows, statistics and prefixes become objects here, which later steps find by their value.
class Expander {
public:
  explicit Expander(func::FuncOp kernel) : e_(kernel) {}

  /// False for an op that is no step.
  bool visit(Operation *op) {
    e_.setInsertionPoint(op);
    e_.setLoc(op->getLoc());
    return TypeSwitch<Operation *, bool>(op)
        .Case<row::DefineOp, row::AtOp, row::MaskOp, row::StatisticsOp, row::KeptPrefixOp,
              row::DrawOp, row::ProbabilitiesOp, row::PrefixEndOp>([&](auto step) {
          expand(step);
          return true;
        })
        .Default(false);
  }

private:
  void expand(row::DefineOp op) {
    rows_[op] = [this, body = &op.getBody().front()](Val column) {
      IRMapping values;
      values.map(body->getArgument(0), column.get());
      for (Operation &inner : body->without_terminator()) {
        if (auto at = dyn_cast<row::AtOp>(inner))
          values.map(at.getResult(), entry(at, values.lookupOrDefault(Value(at.getColumn()))));
        else
          e_.clone(inner, values);
      }
      return e_(values.lookupOrDefault(body->getTerminator()->getOperand(0)));
    };
  }

  Value entry(row::AtOp op, Value column) { return rows_.at(op.getValues())(e_(column)); }

  void expand(row::AtOp op) { op.replaceAllUsesWith(entry(op, op.getColumn())); }

  void expand(row::MaskOp op) {
    rows_.try_emplace(op, masked(rows_.at(op.getLogits()), rows_.at(op.getWords()),
                                 op.getWords().getType().getColumns()));
  }

  void expand(row::StatisticsOp op) {
    const Filters filters{e_(op.getTopK()), e_(op.getTopP()), e_(op.getMinP()), op.getJoint()};
    const bool needsEnd = llvm::any_of(op.getStatistics().getUsers(), [](Operation *kept) {
      return !llvm::all_of(kept->getUsers(), llvm::IsaPred<row::DrawOp>);
    });
    Origin origin;
    if (op.getColumns())
      origin = {rows_.at(op.getColumns()), op.getWidth().value_or(0)};
    auto found = std::make_unique<Statistics>(e_, op.getLogits().getType().getColumns(),
                                              rows_.at(op.getLogits()), e_(op.getTemperature()),
                                              filters, needsEnd, origin);
    op.getValid().replaceAllUsesWith(found->valid);
    op.getGreedy().replaceAllUsesWith(found->greedy);
    op.getBest().replaceAllUsesWith(found->tokenOf(found->best));
    statistics_[op.getStatistics()] = std::move(found);
  }

  void expand(row::KeptPrefixOp op) {
    prefixes_[op] = std::make_unique<KeptPrefix>(*statistics_.at(op.getStatistics()));
  }

  void expand(row::DrawOp op) {
    op.replaceAllUsesWith(drawToken(*prefixes_.at(op.getKept()), e_(op.getSeed()),
                                    e_(op.getPosition()), static_cast<Stream>(op.getStream()))
                              .get());
  }

  void expand(row::ProbabilitiesOp op) {
    const KeptPrefix &kept = *prefixes_.at(op.getKept());
    const KeptPrefix::Exact exact = kept.exact();
    op.getIsListed().replaceAllUsesWith(exact.isListed);
    rows_[op.getBest()] = std::bind_front(loadOwn, kept.statistics.listColumns);
    rows_[op.getProbabilities()] = [&statistics = kept.statistics,
                                    logit = exact.prefix.keep(kept.statistics.logit),
                                    normalizer = e_.f32(1) / exact.mass](Val column) {
      return statistics.weight(logit(column)) * normalizer;
    };
  }

  void expand(row::PrefixEndOp op) {
    const KeptPrefix &kept = *prefixes_.at(op.getKept());
    const Vals end = e_.ifElse(
        kept.statistics.greedy,
        [&] {
          return Vals{e_.f32(-std::numeric_limits<double>::infinity()), e_.i32(0),
                      kept.statistics.degenerateMass, e_.constant(e_.getI64Type(), -1)};
        },
        [&] {
          const KeptPrefix::Exact exact = kept.exact(!op.getRegionBits().use_empty());
          return Vals{exact.prefix.value, exact.prefix.limit, exact.mass, exact.regions};
        });
    op->replaceAllUsesWith(Emitter::raw({end[0], end[1], kept.statistics.shift(), end[2], end[3]}));
  }

  Emitter e_;
  DenseMap<Value, LazyRow> rows_;
  DenseMap<Value, std::unique_ptr<Statistics>> statistics_;
  DenseMap<Value, std::unique_ptr<KeptPrefix>> prefixes_;
};

struct RowExpandSampler : impl::RowExpandSamplerBase<RowExpandSampler> {
  void runOnOperation() override { expandSampler(getOperation()); }
};

} // namespace

void expandSampler(func::FuncOp kernel) {
  SmallVector<Operation *> ops;
  kernel.getBody().walk<WalkOrder::PreOrder>([&](Operation *op) {
    ops.push_back(op);
    return isa<row::DefineOp>(op) ? WalkResult::skip() : WalkResult::advance();
  });
  Expander expander(kernel);
  SmallVector<Operation *> steps;
  for (Operation *op : ops)
    if (expander.visit(op))
      steps.push_back(op);
  for (Operation *step : llvm::reverse(steps))
    step->erase();
}

} // namespace samp::compiler
