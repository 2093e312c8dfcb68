// A softmax does not change if a constant is added to its row. Nor does what is defined by one.

#include "compiler/samp/rewrite/Affine.h"

using namespace mlir;

namespace samp::compiler {
namespace {

/// Copies an op onto other logits, if its other operands are early.
Operation *onLogits(Operation *op, Value logits, Rewriter &r) {
  Values operands(op->getOperands());
  operands.front() = logits;
  if (!logits || llvm::any_of(llvm::drop_begin(operands), [&](Value x) { return r.isLate(x); }))
    return nullptr;
  return r.redo(op, operands);
}

/// Logits that differ from these by a constant, or null. They are for the given `users` alone.
Value withoutConstant(Value logits, ArrayRef<Operation *> users, AffineSplitter &splitter,
                      Rewriter &r) {
  auto cut = logits.getDefiningOp<row::UpToEndOp>();
  if (!cut) {
    const std::optional<Affine> x = splitter.split(logits);
    return x && x->hasOffset() && !x->masksMayCancel({}) ? x->base : Value();
  }
  // Rounding may move the end, and all that look at it must see the same.
  auto end = cut.getValue().getDefiningOp<row::KeptEndOp>();
  if (!end ||
      !llvm::all_of(cut->getUsers(), [&](auto *each) { return llvm::is_contained(users, each); }) ||
      !llvm::all_of(end->getUsers(), [&](Operation *each) { return each == cut; }))
    return {};
  Value base = withoutConstant(cut.getX(), {cut, end}, splitter, r);
  Operation *search = onLogits(end, base, r);
  return search ? r.redo(cut, {base, search->getResult(0), search->getResult(1)})->getResult(0)
                : Value();
}

} // namespace

bool dropRowConstant(Operation *op, Rewriter &r) {
  if (!isa<ir::SampleOp, ir::ArgmaxOp, ir::EntropyOp, row::SoftmaxStatsOp>(op))
    return false;
  auto stats = dyn_cast<row::SoftmaxStatsOp>(op);
  AffineSplitter splitter(r,
                          stats ? AffineSplitter::Use::Logits : AffineSplitter::Use::LogitsAlone);
  Value logits = op->getOperand(0);
  // Only logarithms have a scale, beside which the base's rounding is known to be small.
  if (isa<ir::ArgmaxOp>(op) && !splitter.split(logits).value_or(Affine()).fine)
    return false;
  Value base = withoutConstant(logits, {op}, splitter, r);
  Operation *copy = base ? onLogits(op, unwidened(base), r) : nullptr;
  if (!copy)
    return false;
  Values results(copy->getResults());
  if (stats) {
    // The best entry's own value, so that no log-probability is positive.
    results.front() = r.gather(
        logits, r.make<ir::ArgmaxOp>(Rewriter::vector(base, r.getI32Type()), unwidened(base)));
    r.requireFinite(results.front());
  }
  r.guess(results);
  return true;
}

} // namespace samp::compiler
