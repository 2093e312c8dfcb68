// Selections and comparisons commute with a function that rises. They work on its operand, and the
// function maps only what they have picked.

#include "compiler/samp/rewrite/MonotoneSteps.h"

using namespace mlir;

namespace samp::compiler {
namespace {

using ir::columnsOf;
using ir::elementType;

/// The selection as written needs shared memory too.
constexpr uint64_t kMostSelected = 1024;
/// Entries that are closer than this keep their order, even if the function rounds them to one.
constexpr double kLeastGap = 0x1p-15;

/// A matrix as monotone steps from a source, the first of which needs a late constant.
class Monotone {
public:
  static std::optional<Monotone> of(Value x, Rewriter &r) {
    Monotone f(r);
    size_t count = 0;
    while (OpOperand *step = monotoneOperand(x.getDefiningOp(), r)) {
      f.steps_.push_back(step);
      x = step->get();
      if (Value constant = constantOf(step); constant && r.isLate(constant))
        count = f.steps_.size();
    }
    f.steps_.truncate(count);
    return count > 0 && f.mayRise() ? std::optional(f) : std::nullopt;
  }

  /// In its narrowest type.
  [[nodiscard]] Value source() const { return unwidened(steps_.back()->get()); }

  /// For entries of the source: those in the function's order. Twice is no change.
  [[nodiscard]] Value ordered(Value entries) const {
    return llvm::count_if(steps_, falls) % 2 == 0 ? entries : r_.make<arith::NegFOp>(entries);
  }

  /// Takes a few entries of the source.
  [[nodiscard]] Value at(Value entries) const {
    Value x = r_.convert(entries, r_.getF32Type());
    for (OpOperand *step : llvm::reverse(steps_)) {
      Values operands(step->getOwner()->getNumOperands(), x);
      if (Value constant = constantOf(step))
        operands[1 - step->getOperandNumber()] = r_.spread(r_.rowValue(constant), x);
      x = r_.redo(step->getOwner(), operands)->getResult(0);
    }
    return x;
  }

  /// The row's value that the program has put through the same steps to get y, or null.
  [[nodiscard]] Value inverseOf(Value y) const {
    for (OpOperand *step : steps_) {
      Operation *op = unshaped(y).getDefiningOp();
      if (Value entry = entryOf(step->getOwner()->getResult(0), op))
        return entry;
      if (!op || op->getName() != step->getOwner()->getName() ||
          elementType(op->getResult(0)) != elementType(step->getOwner()->getResult(0)))
        return {};
      OpOperand *same = &op->getOpOperand(step->getOperandNumber());
      if (Value left = constantOf(step), right = constantOf(same);
          left && unshaped(left) != unshaped(right) &&
          !(literalOf(left) && literalOf(left) == literalOf(right)))
        return {};
      y = same->get();
    }
    if (Value narrow = unwidened(unshaped(y)); elementType(narrow) == elementType(source()))
      return r_.rowValue(narrow);
    Value entry = entryOf(steps_.back()->get(), unshaped(y).getDefiningOp());
    return entry ? entry : r_.rowValue(y);
  }

  /// That no other value of their type gets the result of one of these entries. This fails at an
  /// infinity or NaN, where the function underflows, and if it does not rise after all.
  void requireRisingAt(Value entries) const {
    const int digits = static_cast<int>(cast<FloatType>(elementType(entries)).getFPMantissaWidth());
    Value x = r_.convert(entries, r_.getF32Type());
    Value gap = r_.size(x);
    gap = r_.multiply(gap, r_.filledLike(x, std::ldexp(1.0, -std::min(digits, 22))));
    gap = ordered(r_.make<arith::MaximumFOp>(gap, r_.filledLike(x, kLeastGap)));
    Value below = at(r_.subtract(x, gap)), own = at(x), above = at(r_.add(x, gap));
    Value risesTo = r_.isBelow(below, own);
    r_.require(r_.make<arith::AndIOp>(risesTo, r_.isBelow(own, above)));
    // A logarithm or a root has made NaN of some other entry only if it does so at one end.
    if (llvm::any_of(steps_, needsPositive)) {
      Value first = at(r_.number(-kInfinity));
      r_.require(r_.make<arith::CmpFOp>(Rewriter::Predicate::ORD, first, at(r_.number(kInfinity))));
    }
  }

private:
  static constexpr double kInfinity = std::numeric_limits<double>::infinity();

  explicit Monotone(Rewriter &r) : r_(r) {}

  /// If the op picks a column of x: the source's entry there.
  [[nodiscard]] Value entryOf(Value x, Operation *op) const {
    if (!isa_and_present<ir::GatherOp, ir::SliceOp>(op) || op->getOperand(0) != x)
      return {};
    auto slice = dyn_cast<ir::SliceOp>(op);
    return slice ? r_.column(source(), static_cast<int64_t>(slice.getStart()))
                 : r_.gather(source(), r_.rowValue(op->getOperand(1)));
  }

  /// False if most rows would be in doubt. A cast makes many ties, except that of a softmax to the
  /// type of its logits.
  [[nodiscard]] bool mayRise() const {
    bool isPositive = false;
    for (OpOperand *step : llvm::reverse(steps_)) {
      if (needsPositive(step) && !isPositive)
        return false;
      if (auto narrowing = dyn_cast<arith::TruncFOp>(step->getOwner());
          narrowing && (!step->get().getDefiningOp<math::ExpOp>() ||
                        elementType(narrowing) != elementType(source())))
        return false;
      isPositive |= isa<math::ExpOp, math::Exp2Op>(step->getOwner());
    }
    return true;
  }

  Rewriter &r_;
  /// The last comes first.
  SmallVector<OpOperand *> steps_;
};

bool select(Operation *op, Rewriter &r) {
  auto top = dyn_cast<ir::TopkOp>(op);
  const std::optional<Monotone> f = Monotone::of(op->getOperand(0), r);
  if (!f || r.isLate(f->source()) || (top && (top.getK() == 0 || top.getK() > kMostSelected)))
    return false;
  Value keys = f->ordered(f->source());
  Value entries, indices;
  if (top) {
    const Values best = r.decomposer().topk(
        keys, top.getK(),
        {ir::tensorType(top.getValues()).clone(elementType(keys)), top.getIndices().getType()},
        {top.getLargest(), top.getSorted(), top.getLengths(), top.getStarts(), top.getNanLast()});
    entries = f->ordered(best[0]);
    indices = best[1];
  } else if (isa<ir::MaxOp>(op)) {
    entries = f->ordered(r.make<ir::MaxOp>(Rewriter::vector(keys), keys));
  } else {
    indices = r.redo(op, keys)->getResult(0);
    entries = r.gather(f->source(), indices);
  }
  f->requireRisingAt(entries);
  Value values = f->at(entries);
  if (top)
    r.guess({values, indices});
  else
    r.guess(indices ? indices : r.add(values, r.filledLike(values, 0)));
  return true;
}

/// A matrix and a vector that compare as f(x) and f(y) do, or nothing.
Values beforeFunction(Value x, Value y, Rewriter &r) {
  const std::optional<Monotone> f = r.isRowValue(y) ? Monotone::of(x, r) : std::nullopt;
  Value bound = f ? f->inverseOf(y) : Value();
  if (!f || !bound || r.isLate(f->source()))
    return {};
  f->requireRisingAt(bound);
  return {f->ordered(r.convert(f->source(), elementType(bound))), f->ordered(bound)};
}

Value compareBeforeFunction(Operation *op, Rewriter &r) {
  if (!isa<arith::CmpFOp>(op))
    return {};
  const bool isSwapped = r.isRowValue(op->getOperand(0));
  Values sides =
      beforeFunction(op->getOperand(isSwapped ? 1 : 0), op->getOperand(isSwapped ? 0 : 1), r);
  if (sides.empty() || r.isLate(sides[1]))
    return {};
  sides[1] = r.perRow(sides[1], columnsOf(sides[0]));
  if (isSwapped)
    std::swap(sides[0], sides[1]);
  return r.redo(op, sides)->getResult(0);
}

bool count(Operation *op, Rewriter &r) {
  Values operands;
  if (isa<ir::CountGeOp>(op))
    operands = beforeFunction(op->getOperand(0), op->getOperand(1), r);
  else if (Value terms = r.madeEarly(
               op->getOperand(0), [&](Operation *each) { return compareBeforeFunction(each, r); }))
    operands = {terms};
  if (!operands.empty())
    r.guess(r.redo(op, operands)->getResults());
  return !operands.empty();
}

} // namespace

bool selectBeforeMonotone(Operation *op, Rewriter &r) {
  if (isa<ir::SumOp, ir::CountGeOp>(op))
    return count(op, r);
  return isa<ir::TopkOp, ir::ArgmaxOp, ir::MaxOp>(op) && select(op, r);
}

} // namespace samp::compiler
