// `expand`: a team of lanes takes a request, and fills its tokens.

#include "compiler/ops/Model.h"
#include "compiler/samp/Ragged.h"
#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;

namespace samp::compiler {
namespace {

void build(ir::ExpandOp op, ProgramState &program, ArrayRef<int> buffers) {
  prefill(program, op, buffers[0]);
  KernelBuilder kernel(program, op.getLoc(), program.extents.of(op.getX()), 1,
                       "expand turns one row of each request into several");
  Emitter &e = kernel.emitter();
  Val value = kernel.read(op.getX(), kernel.index());
  const Segment segment(kernel, op.getOffsets(), kernel.index(), kernel.rowsOf(op.getY()));
  if (op.getReplaceFromAttr()) {
    const Val replaced = value.equals(e.make<arith::ConstantOp>(op.getReplaceFromAttr()));
    value = select(replaced, e.make<arith::ConstantOp>(op.getReplaceToAttr()), value);
  }
  const Val begin = select(segment.wellFormed, segment.begin, 0);
  kernel.fill(value, buffers[0], begin, select(segment.wellFormed, segment.end, 0));
}

} // namespace

void attachExpand(MLIRContext &context) { attachKernels<build>(context); }

} // namespace samp::compiler
