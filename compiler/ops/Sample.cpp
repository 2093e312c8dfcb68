// `sample`.

#include "compiler/ops/Model.h"
#include "compiler/samp/Sampler.h"

using namespace mlir;

namespace samp::compiler {
namespace {

Values decompose(ir::SampleOp op, Decomposer &b) {
  auto draw = ir::SampleOp::create(b, op->getResults().take_front(2).getTypes(), op->getOperands(),
                                   op.getProperties());
  draw.removeLogprobsAttr();
  draw.getLogitsMutable().assign(b.innermost(op.getLogits()));
  Values results(draw->getResults());
  if (const std::optional<uint64_t> k = op.getLogprobs())
    results.append(b.expand(ir::GatherLogprobsOp::create(
        b, op->getResults().drop_front(2).getTypes(), op.getLogits(), draw.getTokens(), *k)));
  return results;
}

Vals sweep(ir::SampleOp op, RowEvaluator &row) {
  const Sampler::Parameters parameters{row.scalar(op.getSeed()),
                                       row.scalar(op.getPosition()),
                                       row.scalar(op.getTemperature()),
                                       row.scalar(op.getTopK()),
                                       row.scalar(op.getTopP()),
                                       row.scalar(op.getMinP()),
                                       op.getJoint()};
  Sampler sampler(row.kernel, op.getLogits(), parameters, [&](Val column) {
    const Val logit = row.element(op.getLogits(), column);
    if (!op.getBitmask())
      return logit;
    const Val index =
        min(column >> llvm::Log2_64(ir::kMaskBits), ir::columnsOf(op.getBitmask()) - 1);
    const Val word = row.element(op.getBitmask(), index);
    const Val allowed = ((word >> (column & (ir::kMaskBits - 1))) & 1).differs(0);
    return select(allowed, logit, -std::numeric_limits<double>::infinity());
  });
  return {sampler.draw(Stream::Sample), sampler.valid()};
}

} // namespace

void attachSample(MLIRContext &context) {
  attachDecomposition<decompose>(context);
  attachSweep<sweep>(context);
}

} // namespace samp::compiler
