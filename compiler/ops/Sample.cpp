// `sample`.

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

Vals sweep(ir::SampleOp op, RowEvaluator &row) {
  const Val seed = row.scalar(op.getSeed());
  const Val position = row.scalar(op.getPosition());
  const Val temperature = row.scalar(op.getTemperature());
  const Filters filters{row.scalar(op.getTopK()), row.scalar(op.getTopP()),
                        row.scalar(op.getMinP()), op.getJoint()};
  const SamplerSteps steps{row.define(op.getLogits()), row.define(op.getBitmask()), temperature,
                           filters};
  return {steps.token(seed, position, Stream::Sample), steps.valid};
}

} // namespace

void attachSample(MLIRContext &context) {
  attachDecomposition<decompose>(context);
  attachSweep<sweep>(context);
}

} // namespace samp::compiler
