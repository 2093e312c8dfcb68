#include "compiler/samp/rewrite/Prefixes.h"

#include "compiler/samp/rewrite/MonotoneSteps.h"

using namespace mlir;

namespace samp::compiler {
namespace {

using ir::columnsOf;
using Predicate = arith::CmpFPredicate;

Value uncast(Value x) {
  while (isa_and_present<arith::ExtFOp, arith::TruncFOp>(x.getDefiningOp()))
    x = x.getDefiningOp()->getOperand(0);
  return x;
}

bool isSoftmax(Value masses) {
  auto exponential = masses.getDefiningOp<math::ExpOp>();
  if (!exponential || !Decomposer::isNormalized(exponential.getOperand()))
    return false;
  auto shifted =
      exponential.getOperand().getDefiningOp()->getOperand(0).getDefiningOp<arith::SubFOp>();
  auto stats = shifted ? unshaped(shifted.getRhs()).getDefiningOp<row::SoftmaxStatsOp>() : nullptr;
  return stats && unwidened(stats.getX()) == unwidened(shifted.getLhs());
}

bool isPartOfDistribution(Value masses) {
  auto mask = masses.getDefiningOp<arith::SelectOp>();
  if (!mask)
    return isDistribution(masses);
  return llvm::all_of(mask->getOperands().drop_front(), [](Value side) {
    return literalOf(side) == 0 || isPartOfDistribution(side);
  });
}

/// Whether keys are more likely to rise with their masses than to measure a distance.
bool looksLikeScore(Value keys, Rewriter &r) {
  bool rises = true;
  while (OpOperand *step = monotoneOperand(keys.getDefiningOp(), r)) {
    rises = rises != falls(step);
    keys = step->get();
  }
  return rises == !measuredBy(keys.getDefiningOp());
}

} // namespace

bool isDistribution(Value masses) {
  masses = uncast(masses);
  auto share = masses.getDefiningOp<arith::DivFOp>();
  if (!share)
    return isSoftmax(masses);
  auto total = unshaped(share.getRhs()).getDefiningOp<ir::SumOp>();
  return total && total.getX() == share.getLhs() && isPartOfDistribution(share.getLhs());
}

Prefixes::End Prefixes::cross(Value target, Value masses, bool exceeds) {
  Value like = r_.number(0);
  auto crossing = row::CrossingOp::create(
      r_, Rewriter::vector(like, r_.getI32Type()), Rewriter::vector(like, r_.getI1Type()), keys_,
      target, masses, smallest_, exceeds, masses && looksLikeScore(keys_, r_) == smallest_);
  return {crossing.getColumn(), crossing.getIsReached()};
}

Value Prefixes::clamped(Value integers) {
  integers = r_.make<arith::MaxSIOp>(integers, r_.filledLike(integers, -1));
  Value most = r_.filledLike(integers, static_cast<double>(columnsOf(keys_)));
  return r_.convert(r_.make<arith::MinSIOp>(integers, most), r_.getI32Type());
}

/// As a second pass, which a list of the best entries can answer.
Value Prefixes::lastOfLargest() {
  Value keys = r_.convert(keys_, r_.getF32Type());
  Value isLargest = r_.either(r_.compare(Predicate::OGE, keys, r_.spread(r_.largest(keys_), keys)),
                              r_.make<math::IsNaNOp>(keys));
  Value columns = r_.make<ir::ColumnIndexOp>(ir::tensorType(keys).clone(r_.getI32Type()));
  Value last =
      r_.largest(r_.select(isLargest, r_.make<arith::SIToFPOp>(keys.getType(), columns), 0));
  return r_.make<arith::FPToSIOp>(Rewriter::vector(last, r_.getI32Type()), last);
}

Prefixes::End Prefixes::atRank(Value rank) {
  TensorType integers = Rewriter::vector(rank, r_.getI32Type());
  const std::optional<double> literal = literalOf(rank);
  if (literal == 0 && !smallest_)
    return {r_.make<ir::ArgmaxOp>(integers, keys_), r_.filled(integers.clone(r_.getI1Type()), 1)};
  if (literal == columnsOf(keys_) - 1 && smallest_)
    return {lastOfLargest(), r_.filled(integers.clone(r_.getI1Type()), 1)};
  Value count = literal ? r_.filled(integers, std::clamp(*literal + 1, 0.0, 0x1p30))
                        : r_.plus(clamped(rank), 1);
  return cross(count, {}, false);
}

Prefixes::End Prefixes::atMass(Value masses, Value target, bool exceeds) {
  // No sum exceeds 1, though one of rounded masses may.
  if (exceeds)
    target = r_.select(r_.isBelow(target, r_.filledLike(target, 1)), target,
                       std::numeric_limits<double>::infinity());
  return cross(target, r_.convert(masses, r_.getF32Type()), exceeds);
}

/// NaN is the largest key.
Value Prefixes::before(const End &end, Value includes) {
  Value keys = r_.convert(keys_, r_.getF32Type());
  Value key = r_.gather(keys, end.column), bound = r_.spread(key, keys);
  Value extra = r_.convert(r_.either(r_.negation(end.isReached), includes), r_.getI32Type());
  Value limit = r_.spread(r_.make<arith::AddIOp>(end.column, extra), keys);
  Value columns = r_.make<ir::ColumnIndexOp>(limit.getType());
  Value winsTie = r_.make<arith::CmpIOp>(arith::CmpIPredicate::slt, columns, limit);
  Value orEqual = r_.compare(smallest_ ? Predicate::OLE : Predicate::UGE, keys, bound);
  Value strictly = r_.compare(smallest_ ? Predicate::OLT : Predicate::UGT, keys, bound);
  Value ofNumber = r_.make<arith::SelectOp>(winsTie, orEqual, strictly);
  Value isNaN = r_.make<math::IsNaNOp>(keys);
  Value ofNaN = smallest_ ? r_.either(r_.negation(isNaN), winsTie) : r_.both(isNaN, winsTie);
  return r_.make<arith::SelectOp>(r_.spread(r_.make<math::IsNaNOp>(key), keys), ofNaN, ofNumber);
}

Value Prefixes::first(int64_t count) {
  TensorType bools = Rewriter::vector(r_.number(0), r_.getI1Type());
  if (count <= 0 || count >= columnsOf(keys_))
    return r_.spread(r_.filled(bools, count > 0 ? 1 : 0), keys_);
  // The two outermost entries need no search.
  const bool includes = count < columnsOf(keys_) / 2;
  Value rank =
      r_.filled(bools.clone(r_.getI32Type()), static_cast<double>(includes ? count - 1 : count));
  return before(atRank(rank), includes ? r_.filled(bools, 1) : Value());
}

Value Prefixes::first(Value counts) {
  counts = clamped(counts);
  return before(atRank(r_.plus(counts, -1)), r_.atLeast(counts, 1));
}

} // namespace samp::compiler
