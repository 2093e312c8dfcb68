// `reject_tree_greedy`. Each step depends on the last, so one thread walks a request's tree.

#include "compiler/ops/Model.h"

using namespace mlir;

namespace samp::compiler {
namespace {

void build(ir::RejectTreeGreedyOp op, ProgramState &program, ArrayRef<int> buffers) {
  const int tokens = buffers[0], nodes = buffers[1];
  KernelBuilder kernel(program, op.getLoc(), program.extents.of(op.getTokens()), 1,
                       "reject_tree_greedy follows links, one after another");
  Emitter &e = kernel.emitter();
  const int64_t size = ir::columnsOf(op.getDraft());
  const Val request = kernel.index();
  // Links are compared as unsigned i64, so that -1 and all others out of range are too large.
  auto at = [&](Value tensor, Val node, Val guard = {}) {
    return kernel.load(program.stored.at(tensor), request, node.to(e.getI32Type()), guard)
        .signedTo(e.getI64Type());
  };
  const Val nowhere = e.constant(e.getI64Type(), -1);

  auto childWith = [&](Val token, Val firstChild) {
    enum : uint8_t { Link, Found, Steps };
    return e.whileLoop(
        {firstChild, nowhere, e.i32(0)},
        // A list with more steps than nodes has a cycle.
        [&](const Vals &state) { return both(state[Link] < size, state[Steps] < size); },
        [&](const Vals &state) {
          const Val sibling = at(op.getNextSibling(), state[Link]);
          const Val differs = at(op.getDraft(), state[Link]).differs(token);
          return Vals{select(differs, sibling, -1), select(~differs, state[Link], -1),
                      state[Steps] + 1};
        })[Found];
  };

  const Val root = e.constant(e.getI64Type(), 0);
  e.forRange(e.i32(0), op.getMaxDraft() + 1, 1, {root}, [&](Val column, const Vals &state) {
    const Val node = state[0];
    const Val walking = node < size;
    const Val token = select(walking, at(op.getTarget(), node, walking), -1);
    const Val firstChild = select(walking, at(op.getFirstChild(), node, walking), -1);
    kernel.store(token, tokens, request, column);
    kernel.store(node, nodes, request, column);
    return Vals{childWith(token, firstChild)};
  });
}

} // namespace

void attachTreeWalk(MLIRContext &context) { attachKernels<build>(context); }

} // namespace samp::compiler
