#include "compiler/samp/rewrite/Tail.h"

#include "compiler/kernel/Fallback.h"
#include "compiler/kernel/Schedule.h"
#include "compiler/samp/Elementwise.h"
#include "compiler/samp/rewrite/MonotoneSteps.h"

using namespace mlir;

namespace samp::compiler {
namespace {

using ir::elementType;
using Predicate = arith::CmpFPredicate;

/// A bound below this guards a formula against zeros, and keeps nearly all of a row.
constexpr double kLeastBound = 1e-6;

Predicate swapped(Predicate predicate) {
  constexpr std::array kPairs{
      std::pair{Predicate::OLT, Predicate::OGT}, std::pair{Predicate::OLE, Predicate::OGE},
      std::pair{Predicate::ULT, Predicate::UGT}, std::pair{Predicate::ULE, Predicate::UGE}};
  for (const auto &[less, greater] : kPairs)
    if (predicate == less || predicate == greater)
      return predicate == less ? greater : less;
  return predicate;
}

bool holds(Predicate predicate, double left, double right) {
  return arith::applyCmpPredicate(predicate, APFloat(left), APFloat(right));
}

bool isBool(Value value) { return elementType(value).isInteger(1); }

} // namespace

std::optional<Threshold> Threshold::of(Operation *op, Rewriter &r) {
  auto compare = dyn_cast<arith::CmpFOp>(op);
  if (!compare || r.isRowValue(compare.getLhs()) == r.isRowValue(compare.getRhs()))
    return std::nullopt;
  Threshold found{compare.getLhs(), compare.getRhs(), compare.getPredicate()};
  if (r.isRowValue(found.matrix))
    found = {found.bound, found.matrix, swapped(found.predicate)};
  const double size = std::abs(literalOf(found.bound).value_or(1));
  return size >= kLeastBound && std::isfinite(size) ? std::optional(found) : std::nullopt;
}

ir::TopkOp selectionListedBy(Operation *op) {
  Value ids = listedIdsOf(op);
  while (ids && isa_and_present<arith::ExtSIOp, row::CastOp, ir::SliceOp>(ids.getDefiningOp()))
    ids = ids.getDefiningOp()->getOperand(0);
  if (ids && ids.getDefiningOp() && isFallback(ids.getDefiningOp()))
    ids = ids.getDefiningOp()->getOperand(1);
  auto top = ids ? ids.getDefiningOp<ir::TopkOp>() : nullptr;
  return top && top.getLargest() ? top : nullptr;
}

BestList::BestList(Rewriter &r, Value source, int64_t length) : r_(r), source_(source) {
  // A long list comes in column order if it is not sorted.
  const bool isSorted = length <= kMaxThresholdK;
  Values best = r.topk(source, length, {.sorted = isSorted});
  for (Value &each : best)
    each = r.decomposer().cast(each, Rewriter::matrix(r.number(0), length, elementType(each)));
  auto fill = [&](Picked &picked, Value places) {
    picked.columns = places ? r.gather(best[1], places) : best[1];
    picked.known[source] = places ? r.gather(best[0], places) : best[0];
  };
  TensorType place = Rewriter::vector(best[1]);
  if (isSorted) {
    Value columns = r.make<arith::SIToFPOp>(ir::tensorType(best[1]).clone(r.getF32Type()), best[1]);
    fill(all_, r.topk(r.make<arith::NegFOp>(columns), length)[1]);
    fill(first_, r.filled(place, 0));
    fill(last_, r.filled(place, static_cast<double>(length - 1)));
  } else {
    fill(all_, {});
    fill(first_, r.make<ir::ArgmaxOp>(place, best[0]));
    fill(last_, r.make<ir::ArgmaxOp>(place, r.make<arith::NegFOp>(best[0])));
  }
  Value least = last(source);
  tails_[source] = {.isFlat = r.equals(least, -kInfinity),
                    .slope = 1,
                    .isMonotone = r.compare(Predicate::ORD, least, least)};
}

Value BestList::pick(Value formula, Picked &picked) {
  if (!isa<TensorType>(formula.getType()))
    return formula;
  if (Value known = picked.known.lookup(formula))
    return known;
  Operation *op = formula.getDefiningOp();
  Value result;
  if (r_.isRowValue(formula)) {
    result = r_.spread(r_.rowValue(formula), picked.columns);
  } else if (op && isSupportedElementwise(op)) {
    const Values operands =
        llvm::map_to_vector(op->getOperands(), [&](Value each) { return pick(each, picked); });
    result = r_.redo(op, operands)->getResult(0);
  } else {
    result = r_.gather(formula, picked.columns);
  }
  return picked.known[formula] = result;
}

Tail BestList::tailOf(Value formula) {
  if (const auto known = tails_.find(formula); known != tails_.end())
    return known->second;
  Operation *op = formula.getDefiningOp();
  Tail tail;
  if (r_.isRowValue(formula)) {
    tail = {.isFlat = r_.filled(Rewriter::vector(columns(), r_.getI1Type()), 1), .isMasked = true};
    if (const std::optional<double> literal = literalOf(formula); literal && isBool(formula))
      tail.expected = *literal != 0;
  } else if (auto cut = dyn_cast_if_present<row::UpToEndOp>(op)) {
    tail = tailOfCut(cut);
  } else if (ir::TopkOp top = selectionListedBy(op); top && std::cmp_less(top.getK(), length())) {
    tail = tailOfEdit(op);
  } else if (op && isSupportedElementwise(op) && isa<TensorType>(formula.getType())) {
    tail = tailOfOp(op);
  }
  return tails_[formula] = tail;
}

/// What is computed from flat tails is flat. Each kind of op adds its other ways to be so.
Tail BestList::tailOfOp(Operation *op) {
  const auto operands =
      llvm::map_to_vector(op->getOperands(), [&](Value each) { return tailOf(each); });
  Tail tail{.isMasked = llvm::all_of(operands, std::mem_fn(&Tail::isMasked))};
  if (llvm::all_of(operands, [](const Tail &each) { return each.isFlat != nullptr; }))
    for (const Tail &each : operands)
      tail.isFlat = r_.both(tail.isFlat, each.isFlat);
  if (OpOperand *step = monotoneOperand(op, r_)) {
    followStep(step, tail);
  } else if (Value x = measuredBy(op); x && operands[0].slope != 0) {
    // The tail lies on one side of zero if its end does.
    Value end = last(x), zero = r_.filledLike(end, 0);
    Value isOnOneSide =
        r_.compare(operands[0].slope > 0 ? Predicate::OLE : Predicate::OGE, end, zero);
    tail.slope = operands[0].isNonNegative ? operands[0].slope : -1;
    tail.isMonotone =
        r_.both(operands[0].isMonotone, operands[0].isNonNegative ? Value() : isOnOneSide);
    tail.isNonNegative = true;
  } else if (const std::optional<Threshold> threshold = Threshold::of(op, r_)) {
    followThreshold(op->getResult(0), *threshold, tail);
  } else if (auto choice = dyn_cast<arith::SelectOp>(op)) {
    followChoice(choice, tail);
  } else if (isa<math::IsNaNOp>(op) && operands[0].slope != 0) {
    tail = {r_.either(tail.isFlat, operands[0].isMonotone), true, 0, {}, false, false};
  } else if (isa<arith::XOrIOp>(op) && operands[0].expected && literalOf(op->getOperand(1)) == 1) {
    tail.expected = !operands[0].expected.value_or(false);
    tail.slope = -operands[0].slope;
    tail.isMonotone = operands[0].isMonotone;
  } else if (auto test = dyn_cast<arith::CmpIOp>(op);
             test && test.getLhs().getDefiningOp<ir::OccurrencesOp>() &&
             literalOf(test.getRhs()) == 0) {
    tail.expected = arith::applyCmpPredicate(test.getPredicate(), APInt(), APInt());
  } else {
    followAbsorbing(op, tail);
  }
  return tail;
}

void BestList::followStep(OpOperand *step, Tail &tail) {
  const Tail from = tailOf(step->get());
  Operation *op = step->getOwner();
  if (from.slope == 0 || (needsPositive(step) && !from.isNonNegative))
    return;
  tail.slope = falls(step) ? -from.slope : from.slope;
  tail.isMonotone = from.isMonotone;
  const bool scales = isa<arith::MulFOp, arith::DivFOp>(op);
  tail.isNonNegative =
      isa<math::ExpOp, math::Exp2Op>(op) ||
      (from.isNonNegative && !falls(step) && (scales || isa<arith::ExtFOp, arith::TruncFOp>(op)));
  if (!constantOf(step))
    return;
  Value constant = last(constantOf(step));
  tail.isMonotone = r_.both(tail.isMonotone, r_.make<math::IsFiniteOp>(constant));
  if (scales && !falls(step))
    tail.isMonotone = r_.both(tail.isMonotone, r_.isBelow(r_.number(0), constant));
}

/// If the last listed entry is on the far side of the bound, so is the tail.
void BestList::followThreshold(Value condition, const Threshold &threshold, Tail &tail) {
  const Tail from = tailOf(threshold.matrix);
  if (from.slope == 0)
    return;
  const bool inTail = holds(threshold.predicate, 0, from.slope);
  const bool inList = holds(threshold.predicate, from.slope, 0);
  Value isPast = inTail ? last(condition) : r_.negation(last(condition));
  if (inTail == inList) {
    Value entry = last(threshold.matrix), bound = last(threshold.bound);
    isPast = r_.compare(from.slope > 0 ? Predicate::OLT : Predicate::OGT, entry, bound);
  } else {
    tail.slope = inTail ? -1 : 1;
    tail.isMonotone = from.isMonotone;
  }
  tail.isFlat = r_.either(tail.isFlat, r_.both(from.isMonotone, isPast));
  tail.isMasked = true;
  tail.expected = inTail;
}

void BestList::followChoice(arith::SelectOp op, Tail &tail) {
  const Tail condition = tailOf(op.getCondition());
  const std::array sides{op.getFalseValue(), op.getTrueValue()};
  const std::array tails{tailOf(sides[0]), tailOf(sides[1])};
  if (r_.isRowValue(op.getCondition()) && tails[0].slope != 0 && tails[0].slope == tails[1].slope) {
    tail.slope = tails[0].slope;
    tail.isMonotone = r_.both(tails[0].isMonotone, tails[1].isMonotone);
  }
  if (tails[0].isFlat && tails[1].isFlat) {
    Value left = last(sides[0]), right = last(sides[1]);
    Value agree = isa<FloatType>(elementType(op))
                      ? r_.compare(Predicate::OEQ, left, right)
                      : r_.make<arith::CmpIOp>(arith::CmpIPredicate::eq, left, right);
    Value areFlat = r_.both(tails[0].isFlat, tails[1].isFlat);
    tail.isFlat = r_.either(tail.isFlat, r_.both(areFlat, agree));
    // A mask by anything else leaves a number in some columns, and the other side in the rest.
    tail.isMasked = tails[0].isMasked && tails[1].isMasked &&
                    (condition.isMasked || !(r_.isRowValue(sides[0]) && r_.isRowValue(sides[1])));
    if (tails[0].expected == tails[1].expected)
      tail.expected = tails[0].expected;
  }
  for (const bool side : {false, true}) {
    if (!condition.isFlat || !tails[side].isFlat)
      continue;
    Value isTaken = side ? last(op.getCondition()) : r_.negation(last(op.getCondition()));
    tail.isFlat =
        r_.either(tail.isFlat, r_.both(r_.both(condition.isFlat, isTaken), tails[side].isFlat));
    if (!condition.isMasked || condition.expected == !side || !tails[side].isMasked)
      continue;
    tail.isMasked = true;
    tail.expected = tails[side].expected;
    // Masking the lowest entries with the lowest value keeps the order.
    const Tail &kept = tails[!side];
    const std::optional<double> mask = literalOf(sides[side]);
    if (condition.slope == (side ? -1 : 1) && kept.slope > 0 &&
        (mask == -kInfinity || (mask == 0 && kept.isNonNegative))) {
      tail.slope = 1;
      tail.isMonotone = r_.both(condition.isMonotone, kept.isMonotone);
      tail.isNonNegative = mask == 0;
    }
  }
}

/// One flat operand may decide the result, whatever the other's tail is.
void BestList::followAbsorbing(Operation *op, Tail &tail) {
  const bool isLogical = isa<arith::AndIOp, arith::OrIOp>(op) && isBool(op->getResult(0));
  if (!isLogical && !isa<arith::MulFOp, arith::AddFOp, arith::SubFOp>(op))
    return;
  const bool absorbing = isa<arith::OrIOp>(op);
  for (const unsigned place : {0, 1}) {
    Value own = op->getOperand(place), other = op->getOperand(1 - place);
    const Tail flat = tailOf(own), rest = tailOf(other);
    if (!flat.isMasked || !flat.isFlat)
      continue;
    Value absorbs;
    if (isLogical) {
      if (r_.isRowValue(own)) {
        tail.slope = rest.slope;
        tail.isMonotone = rest.isMonotone;
      }
      absorbs = absorbing ? last(own) : r_.negation(last(own));
      if (flat.expected == absorbing || (flat.expected && rest.expected == flat.expected))
        tail.expected = flat.expected;
      tail.isMasked |= flat.expected == absorbing;
    } else if (isa<arith::MulFOp>(op) && rest.slope > 0 && rest.isNonNegative) {
      Value isZero = r_.equals(last(own), 0);
      absorbs = r_.both(r_.both(isZero, r_.make<math::IsFiniteOp>(last(other))), rest.isMonotone);
      tail.isMasked = true;
    } else if (!isa<arith::MulFOp>(op) && !rest.isMasked && !r_.isLate(other) &&
               (place == 0 || isa<arith::AddFOp>(op))) {
      // As for a bias. The first pass can tell that it has no NaN and no opposite infinity.
      Value most = r_.largest(isa<arith::AddFOp>(op) ? other : r_.make<arith::NegFOp>(other));
      Value isLowest = r_.equals(last(own), -kInfinity);
      absorbs = r_.both(isLowest, r_.isBelow(most, r_.number(kInfinity)));
      tail.isMasked = true;
    } else {
      continue;
    }
    tail.isFlat = r_.either(tail.isFlat, r_.both(flat.isFlat, absorbs));
  }
}

Tail BestList::tailOfCut(row::UpToEndOp op) {
  Tail tail = tailOf(op.getX());
  Value entry = last(op.getX());
  Value isLowest = tail.isFlat ? r_.both(tail.isFlat, r_.equals(entry, -kInfinity)) : Value();
  Value isOrdered = r_.either(tail.isFlat, tail.slope > 0 ? tail.isMonotone : Value());
  if (!isOrdered)
    return {};
  Value isPast = r_.isBelow(r_.convert(entry, r_.getF32Type()), r_.rowValue(op.getValue()));
  return {.isFlat = r_.either(isLowest, r_.both(isOrdered, isPast)),
          .isMasked = tail.isMasked || tail.slope > 0};
}

/// Edits of entries above the last listed one leave the tail as it was.
Tail BestList::tailOfEdit(Operation *op) {
  Value edited = r_.convert(r_.gather(source_, listedIdsOf(op)), r_.getF32Type());
  Value least = r_.make<arith::NegFOp>(r_.largest(r_.make<arith::NegFOp>(edited)));
  Value areListed = r_.isBelow(r_.convert(last(source_), r_.getF32Type()), least);
  if (isa<ir::OccurrencesOp>(op))
    return {.isFlat = areListed, .isMasked = true};
  Tail tail = tailOf(op->getOperand(0));
  for (Value *condition : {&tail.isFlat, &tail.isMonotone})
    if (*condition)
      *condition = r_.both(*condition, areListed);
  return tail;
}

} // namespace samp::compiler
