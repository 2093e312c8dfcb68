#include "compiler/samp/Ragged.h"

#include "compiler/samp/RowEvaluator.h"
#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;

namespace samp::compiler {
namespace {

bool hasLogits(ir::RejectGreedyOp op) { return ir::tensorType(op.getTarget()).getRank() == 2; }

Val read(KernelBuilder &kernel, Value tensor, Val row, Val guard = {}) {
  return kernel.load(kernel.program().stored.at(tensor), row, kernel.emitter().i32(0), guard);
}

/// The tokens that a request owns.
struct Segment {
  Val begin;
  Val end;
  Val wellFormed;

  Segment(KernelBuilder &kernel, Value offsets, Val request, Val tokens) {
    Type index = kernel.emitter().getIndexType();
    const Val previous = request - 1;
    begin = read(kernel, offsets, previous, request > 0).signedTo(index);
    end = read(kernel, offsets, request).signedTo(index);
    // As unsigned, a negative offset is too large.
    const Val ordered = begin <= end;
    wellFormed = ordered & (end <= tokens);
  }
};

/// A request of `reject_greedy`. Teams of requests that are not greedy exit.
struct Draft {
  Val begin;
  /// An i32, and zero unless `valid`.
  Val length;
  Val valid;

  Draft(KernelBuilder &kernel, ir::RejectGreedyOp op, Val request) {
    Emitter &e = kernel.emitter();
    const Segment segment(kernel, op.getOffsets(), request, kernel.rowsOf(op.getDraft()));
    const Val size = segment.end - segment.begin;
    begin = segment.begin;
    valid = segment.wellFormed & (size <= op.getMaxDraft());
    length = select(valid, size, 0).to(e.getI32Type());
    if (op.getIsGreedy())
      row::ExitIfOp::create(e, ~read(kernel, op.getIsGreedy(), request));
  }
};

/// Leaves each draft position's argmax in its own place of `tokens`, which so serves as scratch.
LogicalResult buildTargets(ProgramState &program, ir::RejectGreedyOp op, int tokens) {
  const auto positions = static_cast<int64_t>(op.getMaxDraft());
  KernelBuilder kernel(program, op.getLoc(), program.extents.of(op.getTokens()), positions,
                       "finds the argmax of each drafted row for reject_greedy");
  Emitter &e = kernel.emitter();
  const Val request = kernel.index() / positions;
  const Val position = (kernel.index() % positions).to(e.getI32Type());
  const Draft draft(kernel, op, request);
  row::ExitIfOp::create(e, position >= draft.length);
  RowEvaluator row(kernel, draft.begin + position.toIndex());
  kernel.store(row.argmax(op.getTarget()), tokens, request, position);
  if (row.exhausted())
    return op.emitOpError("has logits that are too large to inline");
  return success();
}

void buildRejectGreedy(ProgramState &program, ir::RejectGreedyOp op, int tokens) {
  KernelBuilder kernel(program, op.getLoc(), program.extents.of(op.getTokens()), 1,
                       "reject_greedy walks each request's tokens, which span several rows");
  Emitter &e = kernel.emitter();
  const auto maxDraft = static_cast<int64_t>(op.getMaxDraft());
  Type i64 = e.getI64Type();
  Type token = ir::elementType(op.getTokens());
  const Val request = kernel.index();
  const Val bonus = read(kernel, op.getBonus(), request).signedTo(token);
  const Draft draft(kernel, op, request);
  auto targetAt = [&](Val position, Val drafted) {
    return hasLogits(op) ? kernel.load(tokens, request, position, drafted)
                         : read(kernel, op.getTarget(), draft.begin + position.toIndex(), drafted);
  };

  // The first position that does not match, which is the draft's length if all do.
  const Val stop = kernel.sweep(maxDraft, e.getI32Type(), [&](Val position) {
    const Val drafted = position < draft.length;
    const Val id = read(kernel, op.getDraft(), draft.begin + position.toIndex(), drafted);
    const Val target = targetAt(position, drafted).signedTo(i64);
    const Val usable = drafted & ~id.isNegative();
    const Val matches = usable & id.signedTo(i64).equals(target);
    row::ReduceOp::create(e, simt::Combiner::Min, select(~matches, position, maxDraft));
  })[0];

  kernel.sweep(maxDraft + 1, {}, [&](Val position) {
    const Val drafted = position < draft.length;
    const Val emitted = select(drafted, targetAt(position, drafted).signedTo(token), bonus);
    kernel.store(select(draft.valid & (position <= stop), emitted, -1), tokens, request, position);
  });
}

void buildExpand(ProgramState &program, ir::ExpandOp op, int y) {
  KernelBuilder kernel(program, op.getLoc(), program.extents.of(op.getX()), 1,
                       "expand turns one row of each request into several");
  Emitter &e = kernel.emitter();
  Val value = read(kernel, op.getX(), kernel.index());
  const Segment segment(kernel, op.getOffsets(), kernel.index(), kernel.rowsOf(op.getY()));
  if (op.getReplaceFromAttr()) {
    const Val replaced = value.equals(e.make<arith::ConstantOp>(op.getReplaceFromAttr()));
    value = select(replaced, e.make<arith::ConstantOp>(op.getReplaceToAttr()), value);
  }
  const Val begin = select(segment.wellFormed, segment.begin, 0);
  kernel.fill(value, y, begin, select(segment.wellFormed, segment.end, 0));
}

void buildPrefill(ProgramState &program, Value result, int buffer, int value) {
  KernelBuilder kernel(program, result.getLoc(), program.extents.of(result), 1,
                       "fills the entries that the next launch leaves untouched");
  kernel.sweep(ir::columnsOf(result), {}, [&](Val column) {
    kernel.store(kernel.emitter().constant(ir::elementType(result), value), buffer, kernel.index(),
                 column);
  });
}

} // namespace

bool isInlinedOperand(OpOperand &operand) {
  auto reject = dyn_cast<ir::RejectGreedyOp>(operand.getOwner());
  return reject && hasLogits(reject) && &operand == &reject.getTargetMutable();
}

std::optional<int> untouchedValue(Operation *op) {
  if (auto reject = dyn_cast<ir::RejectGreedyOp>(op))
    return reject.getIsGreedy() ? std::optional(-1) : std::nullopt;
  return 0;
}

LogicalResult buildRagged(ProgramState &program, Operation *op, int buffer) {
  if (const std::optional<int> fill = untouchedValue(op)) {
    if (program.plan.buffers[buffer].role == Role::Output)
      program.plan.buffers[buffer].fill = fill;
    else
      buildPrefill(program, op->getResult(0), buffer, *fill);
  }
  if (auto expand = dyn_cast<ir::ExpandOp>(op)) {
    buildExpand(program, expand, buffer);
    return success();
  }
  auto reject = cast<ir::RejectGreedyOp>(op);
  if (hasLogits(reject) && reject.getMaxDraft() > 0 &&
      failed(buildTargets(program, reject, buffer)))
    return failure();
  buildRejectGreedy(program, reject, buffer);
  return success();
}

} // namespace samp::compiler
