// `sample`.

#include "compiler/emit/MarkPath.h"
#include "compiler/kernel/Schedule.h"
#include "compiler/kernel/SweepShape.h"
#include "compiler/ops/Model.h"
#include "compiler/samp/sampler/Steps.h"

using namespace mlir;

namespace samp::compiler {
namespace {

Values decompose(ir::SampleOp op, Decomposer &b) {
  auto draw = ir::SampleOp::create(b, op->getResults().take_front(2).getTypes(), op->getOperands(),
                                   op.getProperties());
  draw.removeLogprobsAttr();
  draw.getLogitsMutable().assign(b.innermost(op.getLogits()));
  b.noteDrawn(draw.getTokens());
  Values results(draw->getResults());
  if (const std::optional<uint64_t> k = op.getLogprobs())
    results.append(b.expand(ir::GatherLogprobsOp::create(
        b, op->getResults().drop_front(2).getTypes(), op.getLogits(), draw.getTokens(), *k)));
  return results;
}

/// The token and `valid` for the result of a `truncate`. Where all that it keeps is among the best
/// entries, they give what a pass over the row would.
Vals drawTruncated(row::UpToEndOp cut, RowEvaluator &row, Val given, const Random &random,
                   function_ref<Vals()> fromRow) {
  Emitter &e = row.e;
  const Vals best =
      row.sweep(cut.getX(), [&](Val value, Val) { row::TopKOp::create(e, value, kMaxThresholdK); });
  auto entry = [&](Val rank) { return Vals{loadOwn(best[0], rank), loadOwn(best[1], rank)}; };
  const Prefix kept{row.scalar(cut.getValue()), row.scalar(cut.getLimit())};
  const Vals first = entry(e.i32(0)), last = entry(e.i32(kMaxThresholdK - 1));
  const Val shift = first[0].to(e.getF32Type());
  const Val isFinite = (shift - shift).equals(0);
  return e.ifElse(
      both(isFinite, ~kept.holds(last[0], last[1])),
      [&] {
        markPath(e, "truncate: a draw from the best 64");
        const Temperature temperature(given);
        const WeightedRow weighted(e, ir::columnsOf(cut), temperature.scale);
        const ListedRow list{weighted, kMaxThresholdK, e.i32(kMaxThresholdK), shift, entry};
        const Val token = list.draw(kept, list.weigh(kept), random)[0];
        return Vals{given.exists() ? select(temperature.isCold, first[1], token) : token,
                    e.i1(true)};
      },
      [&] {
        markPath(e, "truncate: a draw from the row");
        return fromRow();
      });
}

template <class Op>
Filters filtersOf(Op op, RowEvaluator &row) {
  return {row.scalar(op.getTopK()), row.scalar(op.getTopP()), row.scalar(op.getMinP()),
          op.getJoint()};
}

Vals sweep(ir::SampleOp op, RowEvaluator &row) {
  const Val seed = row.scalar(op.getSeed());
  const Val position = row.scalar(op.getPosition());
  const Val temperature = row.scalar(op.getTemperature());
  const Filters filters = filtersOf(op, row);
  const Val logits = row.define(op.getLogits());
  const Val words = row.define(op.getBitmask());
  auto fromRow = [&] {
    const SamplerSteps steps{logits, words, temperature, filters};
    return Vals{steps.token(seed, position, Stream::Sample), steps.valid};
  };
  auto cut = op.getLogits().getDefiningOp<row::UpToEndOp>();
  if (!cut || row.kernel.program().stored.contains(cut) || filters.exist() || words.exists() ||
      ir::columnsOf(cut) <= kMaxNarrowColumns)
    return fromRow();
  return drawTruncated(cut, row, temperature, {seed, position, Stream::Sample}, fromRow);
}

Vals sweepListed(row::ListedSampleOp op, RowEvaluator &row) {
  const Val seed = row.scalar(op.getSeed());
  const Val position = row.scalar(op.getPosition());
  const Val temperature = row.scalar(op.getTemperature());
  const Filters filters = filtersOf(op, row);
  const Val logits = row.define(op.getLogits());
  const SamplerSteps steps{logits,       {}, temperature, filters, row.define(op.getColumns()),
                           op.getWidth()};
  return {steps.token(seed, position, Stream::Sample), steps.valid};
}

} // namespace

void attachSample(MLIRContext &context) {
  attachDecomposition<decompose>(context);
  attachSweep<sweep>(context);
  attachSweep<sweepListed>(context);
}

} // namespace samp::compiler
