// `uniform`.

#include "compiler/ops/Model.h"
#include "compiler/samp/sampler/Race.h"

using namespace mlir;

namespace samp::compiler {
namespace {

Val uniform(ir::UniformOp op, RowEvaluator &row, Place at) {
  const Val seed = row.scalar(op.getSeed()), position = row.scalar(op.getPosition());
  if (op.getCols())
    return Random(seed, position, Stream::OfColumns).uniformOfFour(at.column);
  const Random random(seed, position, Stream::OfRow);
  return random.uniform(row.e.i32(0));
}

} // namespace

void attachUniform(MLIRContext &context) { attachEvaluation<uniform>(context); }

} // namespace samp::compiler
