// After a mask by a threshold or a top-k, a row is usually the same in all but its best few
// columns. An op then needs only a list of those, which the first pass makes.

#include "compiler/kernel/Fallback.h"
#include "compiler/kernel/Schedule.h"
#include "compiler/samp/Elementwise.h"
#include "compiler/samp/rewrite/MonotoneSteps.h"
#include "compiler/samp/rewrite/Tail.h"
#include "llvm/ADT/SetVector.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace samp::compiler {
namespace {

using ir::columnsOf;
using ir::elementType;
using Predicate = arith::CmpFPredicate;

constexpr int64_t kLongestList = 1024;
/// In a fallback, one thread sums a group.
constexpr int64_t kLargestGroup = 256;
/// An entry so far below the best has no weight in f32.
constexpr double kWeightless = 200;
/// Below this, a target's difference with the tail's mass is mostly rounding.
constexpr double kLeastTarget = 1e-5;

/// How many of the best entries an op picks, if the program spells that out.
int64_t countOf(Operation *op) {
  Value count;
  if (auto top = dyn_cast<ir::TopkOp>(op))
    return looksAtWideRow(op) && top.getLargest() ? static_cast<int64_t>(top.getK()) : 0;
  if (auto end = dyn_cast<row::KeptEndOp>(op))
    count = end.getTopK();
  if (auto crossing = dyn_cast<row::CrossingOp>(op); crossing && !crossing.getSmallest())
    count = crossing.getTarget();
  return count ? static_cast<int64_t>(std::min(literalOf(count).value_or(0), 0x1p24)) : 0;
}

/// What an op and the bounds of its masks tell of how many entries remain.
struct Cuts {
  int64_t count = 0;
  bool areByMass = false;

  explicit Cuts(Operation *op) {
    llvm::SetVector<Operation *> ops;
    ops.insert(op);
    for (size_t next = 0; next < ops.size(); ++next) {
      Operation *each = ops[next];
      count = std::max(count, countOf(each));
      areByMass |= each != op && isa<row::SoftmaxStatsOp, ir::EntropyOp>(each);
      for (Value operand : isFallback(each) ? each->getOperands().slice(1, 1) : each->getOperands())
        if (Operation *producer = operand.getDefiningOp())
          ops.insert(producer);
    }
  }

  /// With room for the entries that tie at the count.
  [[nodiscard]] int64_t listLength() const {
    return std::max<int64_t>(kMaxThresholdK, powerOfTwoFrom(count + count / 4));
  }
};

Value innermost(Value x, Rewriter &r) {
  if (OpOperand *step = monotoneOperand(x.getDefiningOp(), r))
    return innermost(step->get(), r);
  Value measured = measuredBy(x.getDefiningOp());
  return measured && r.isLate(x) ? innermost(measured, r) : x;
}

/// The matrix by whose order an op cuts a row, or null.
Value orderOf(Operation *op, Rewriter &r) {
  if (const std::optional<Threshold> threshold = Threshold::of(op, r))
    return threshold->matrix;
  if (ir::TopkOp top = selectionListedBy(op))
    return top.getX();
  return isa<row::UpToEndOp, row::CrossingOp, ir::TopkOp, ir::ArgmaxOp>(op) ? op->getOperand(0)
                                                                            : Value();
}

/// The early matrices by whose order an op or its operands are cut, the innermost first.
Values sourcesOf(Operation *op, Rewriter &r) {
  llvm::SetVector<Value> sources;
  DenseSet<Operation *> seen;
  const std::function<void(Operation *)> visit = [&](Operation *each) {
    for (Value operand : each->getOperands())
      if (Operation *producer = operand.getDefiningOp();
          producer &&
          (isSupportedElementwise(producer) || isa<row::UpToEndOp>(producer) ||
           selectionListedBy(producer)) &&
          !r.isRowValue(operand) && seen.insert(producer).second)
        visit(producer);
    if (Value order = orderOf(each, r))
      if (Value source = innermost(order, r);
          !r.isLate(source) && columnsOf(source) == columnsOf(op->getOperand(0)))
        sources.insert(source);
  };
  visit(op);
  return Values(sources.getArrayRef());
}

/// Each `narrow` gives an op's results from the list, or nothing if the tail is likely to matter.
class Narrower {
public:
  Narrower(Rewriter &r, Value source, int64_t length)
      : r_(r), list_(r, source, length),
        unlisted_(static_cast<double>(columnsOf(source) - length)) {}

  /// It requires nothing of a row unless it succeeds.
  bool guess(Operation *op) {
    const Values results =
        TypeSwitch<Operation *, Values>(op)
            .Case<ir::SumOp, ir::GroupSumOp, ir::MaxOp, ir::ArgmaxOp, ir::TopkOp, ir::SampleOp,
                  ir::EntropyOp, ir::SoftmaxMeanOp, row::SoftmaxStatsOp, row::KeptEndOp,
                  row::CrossingOp>([&](auto each) { return narrow(each); })
            .Default(Values());
    if (results.empty() || !isLikely_)
      return false;
    r_.require(isSound_);
    r_.guess(results);
    return true;
  }

private:
  void require(Value condition) {
    isLikely_ &= condition != nullptr;
    isSound_ = r_.both(isSound_, condition);
  }

  Value lastOf(Value x) { return r_.convert(list_.last(x), r_.getF32Type()); }
  Value likeLast(Value x) { return r_.convert(r_.rowValue(x), r_.getF32Type()); }

  /// That x's tail is flat or, with a `slope`, lies on that side of its last listed entry.
  void requireBounded(Value x, int slope = 0) {
    const Tail tail = list_.tailOf(x);
    const bool isOnThatSide = slope != 0 && tail.slope == slope;
    isLikely_ &= tail.isMasked || isOnThatSide;
    require(r_.either(tail.isFlat, isOnThatSide ? tail.isMonotone : Value()));
  }

  /// With `takesFinite`, a mask may also be a very low number.
  void requireWeightless(Value x, bool takesFinite, Value temperature = {}) {
    requireBounded(x);
    Value isLowest = r_.equals(lastOf(x), -kInfinity), isFar;
    if (takesFinite) {
      Value depth = r_.number(kWeightless);
      if (temperature)
        depth = r_.multiply(depth, r_.make<arith::MaximumFOp>(likeLast(temperature), r_.number(1)));
      Value best = r_.convert(list_.first(x), r_.getF32Type());
      isFar = r_.isBelow(depth, r_.subtract(best, lastOf(x)));
    }
    require(r_.either(isLowest, isFar));
  }

  /// That an entry comes before all of the tail in the order.
  void requireBefore(Value entry, Value x, bool largest, bool mayTie = false) {
    Value left = r_.convert(entry, r_.getF32Type()), right = lastOf(x);
    if (!largest)
      std::swap(left, right);
    require(r_.compare(mayTie ? Predicate::OGE : Predicate::OGT, left, right));
  }

  /// The op on the listed entries of its matrices.
  Operation *onList(Operation *op) {
    const Values operands = llvm::map_to_vector(op->getOperands(), [&](Value each) {
      return isa<TensorType>(each.getType()) && columnsOf(each) > 1 ? list_.listed(each) : each;
    });
    return r_.redo(op, operands);
  }

  Value columnAt(Value place) {
    return r_.convert(r_.gather(list_.columns(), place), elementType(place));
  }

  Values narrow(ir::SumOp op) {
    requireBounded(op.getX());
    Value listed = r_.rowValue(onList(op)->getResult(0));
    Value each = r_.convert(list_.last(op.getX()), elementType(op)),
          count = r_.filledLike(each, unlisted_);
    if (isa<FloatType>(elementType(op)))
      return {r_.add(listed, r_.multiply(each, count))};
    return {r_.make<arith::AddIOp>(listed, r_.make<arith::MulIOp>(each, count))};
  }

  /// A group's entries are neighbours on the list, so their sum is a difference of running sums.
  /// That is exact for integers.
  Values narrow(ir::GroupSumOp op) {
    if (isa<FloatType>(elementType(op)) || columnsOf(op.getX()) > kLargestGroup * columnsOf(op))
      return {};
    auto differ = [&](Value x, Value y) {
      return r_.make<arith::CmpIOp>(arith::CmpIPredicate::ne, x, y);
    };
    requireBounded(op.getX());
    Value inTail = list_.last(op.getX());
    require(r_.negation(differ(inTail, r_.filledLike(inTail, 0))));
    Value terms = r_.convert(list_.listed(op.getX()), elementType(op));
    Value running = r_.make<ir::CumsumOp>(terms.getType(), terms);
    const int64_t size = columnsOf(op.getX()) / columnsOf(op), last = list_.length() - 1;
    Value group = r_.make<arith::DivUIOp>(
        list_.columns(), r_.filledLike(list_.columns(), static_cast<double>(size)));
    Value next = r_.concat({r_.slice(group, 1, last), r_.slice(group, last, 1)});
    auto at = [&](Value groups) {
      return r_.make<ir::ScatterOp>(op.getType(), r_.filled(op.getType(), 0), groups, running);
    };
    Value atEnd = at(group);
    return {r_.make<arith::SubIOp>(atEnd, at(r_.select(differ(next, group), next, -1)))};
  }

  Values narrow(ir::MaxOp op) {
    requireBounded(op.getX(), 1);
    return onList(op)->getResults();
  }

  Values narrow(ir::ArgmaxOp op) {
    requireBounded(op.getX(), 1);
    Value place = r_.rowValue(onList(op)->getResult(0));
    requireBefore(r_.gather(list_.listed(op.getX()), place), op.getX(), /*largest=*/true);
    return {columnAt(place)};
  }

  Values narrow(ir::TopkOp op) {
    const auto k = static_cast<int64_t>(op.getK());
    if (k == 0 || k >= list_.length() || op.getLengths() || op.getStarts() || !op.getSorted() ||
        op.getNanLast())
      return {};
    requireBounded(op.getX(), op.getLargest() ? 1 : -1);
    Operation *top = onList(op);
    requireBefore(r_.rowValue(r_.column(top->getResult(0), k - 1)), op.getX(), op.getLargest(),
                  /*mayTie=*/op.getIndices().use_empty());
    return {top->getResult(0), columnAt(top->getResult(1))};
  }

  Values narrow(row::SoftmaxStatsOp op) {
    requireWeightless(op.getX(), /*takesFinite=*/true);
    return onList(op)->getResults();
  }

  Values narrow(ir::EntropyOp op) {
    requireWeightless(op.getX(), /*takesFinite=*/true);
    return onList(op)->getResults();
  }

  Values narrow(ir::SoftmaxMeanOp op) {
    requireWeightless(op.getX(), /*takesFinite=*/false);
    return op->hasAttr(kEveryColumnAttr) ? Values() : onList(op)->getResults();
  }

  /// With a top-p, a top-k past the shortlist draws in rounds, which take other random numbers.
  Value staysOnShortlist(ir::SampleOp op) {
    Value count = r_.rowValue(op.getTopK());
    Value isShortOrOff = r_.either(r_.negation(r_.atLeast(count, kMaxThresholdK + 1)),
                                   r_.atLeast(count, columnsOf(op.getLogits())));
    Value share = likeLast(op.getTopP());
    return r_.either(isShortOrOff, r_.compare(Predicate::OGE, share, r_.filledLike(share, 1)));
  }

  /// Whether top-k cuts off all of the tail, whatever that weighs.
  Value endsInList(ir::SampleOp op) {
    Value x = op.getLogits(), listed = list_.listed(x), count = r_.rowValue(op.getTopK());
    Value isAbove = r_.isBelow(r_.spread(r_.rowValue(list_.last(x)), listed), listed);
    Value above = r_.rowValue(r_.sum(r_.convert(isAbove, elementType(count))));
    Value areEnough = r_.make<arith::CmpIOp>(arith::CmpIPredicate::sge, above, count);
    return r_.both(list_.tailOf(x).isMonotone, r_.both(r_.atLeast(count, 1), areEnough));
  }

  /// Filters take the same path through a list of 64 as through a row whose 64th entry is -inf.
  Values narrow(ir::SampleOp op) {
    const bool hasFilters = op.getTopK() || op.getTopP() || op.getMinP();
    if (hasFilters && list_.length() > kMaxThresholdK)
      return {};
    Value x = op.getLogits(), logits = list_.listed(x);
    requireWeightless(x, !hasFilters && !op.getBitmask(), op.getTemperature());
    if (isLikely_ && op.getTopK() && !op.getJoint() && !op.getBitmask() &&
        list_.tailOf(x).slope > 0)
      isSound_ = r_.either(isSound_, endsInList(op));
    if (op.getTopK() && op.getTopP())
      require(staysOnShortlist(op));
    if (op.getBitmask()) {
      Value allowed = r_.make<ir::UnpackBitsOp>(Rewriter::matrix(x, columnsOf(x), r_.getI1Type()),
                                                op.getBitmask(), columnsOf(x));
      logits = r_.select(list_.listed(allowed), logits, -kInfinity);
    }
    return row::ListedSampleOp::create(
               r_, op.getTokens().getType(), op.getValid().getType(), logits, list_.columns(),
               op.getSeed(), op.getPosition(), op.getTemperature(), op.getTopK(), op.getTopP(),
               op.getMinP(), op.getJoint(), static_cast<uint32_t>(columnsOf(x)))
        .getResults();
  }

  Values narrow(row::KeptEndOp op) {
    requireWeightless(op.getX(), /*takesFinite=*/false);
    Values end = onList(op)->getResults();
    // A limit is one more than a listed entry's place, or else lies outside the list.
    Value place = r_.plus(end[1], -1);
    Value isInside =
        r_.make<arith::CmpIOp>(arith::CmpIPredicate::ult, place,
                               r_.filledLike(place, static_cast<double>(list_.length())));
    end[1] = r_.make<arith::SelectOp>(isInside, r_.plus(columnAt(place), 1), end[1]);
    return end;
  }

  /// Where the tail comes first in the order, its weight is part of every sum.
  Values narrow(row::CrossingOp op) {
    Value keys = op.getKeys(), masses = op.getMasses();
    const int slope = list_.tailOf(keys).slope;
    const bool isTailFirst = slope != 0 ? op.getSmallest() == (slope > 0)
                             : masses   ? op.getLightFirst()
                                        : op.getSmallest();
    const bool listIsAbove = isTailFirst == op.getSmallest();
    requireBounded(keys, listIsAbove ? 1 : -1);
    Value target = r_.rowValue(op.getTarget());
    if (isTailFirst)
      target = masses ? r_.subtract(target, tailMass(masses, target))
                      : r_.plus(target, -static_cast<int64_t>(unlisted_));
    Value listedKeys = list_.listed(keys);
    auto crossing =
        cast<row::CrossingOp>(r_.redo(op, masses ? Values{listedKeys, target, list_.listed(masses)}
                                                 : Values{listedKeys, target}));
    Value place = r_.rowValue(crossing.getColumn());
    requireBefore(r_.gather(listedKeys, place), keys, listIsAbove);
    if (!isTailFirst)
      require(r_.rowValue(crossing.getIsReached()));
    return {columnAt(place), crossing.getIsReached()};
  }

  /// Probabilities in f32 add up to 1.
  Value tailMass(Value masses, Value target) {
    if (list_.tailOf(masses).isMasked) {
      requireBounded(masses);
      require(r_.make<math::IsFiniteOp>(lastOf(masses)));
      return r_.multiply(lastOf(masses), r_.number(unlisted_));
    }
    isLikely_ &= unwidened(masses) == masses;
    Value listed = r_.sum(list_.listed(masses));
    require(
        r_.both(r_.isBelow(r_.number(kLeastTarget), target), r_.make<math::IsFiniteOp>(listed)));
    return r_.subtract(r_.number(1), listed);
  }

  Rewriter &r_;
  BestList list_;
  double unlisted_;
  Value isSound_;
  bool isLikely_ = true;
};

/// A cut by mass keeps over 64 entries in about one real row of ten, and a batch waits for those.
bool keepsMany(Operation *op) {
  const Cuts cuts(op);
  return cuts.areByMass && cuts.count == 0 && !isa<ir::ArgmaxOp>(op);
}

/// Whether a draw or a search of the program will make a long list of the source.
bool hasLongList(Block &program, Value source, Rewriter &r) {
  return llvm::any_of(program, [&](Operation &op) {
    return isa<ir::SampleOp, row::CrossingOp>(op) && looksAtWideRow(&op) && keepsMany(&op) &&
           llvm::is_contained(sourcesOf(&op, r), source);
  });
}

/// A sum costs next to nothing on a list, so it takes the longest that a top-k will make anyway.
int64_t listLengthFor(Operation *op, Value source, Rewriter &r) {
  int64_t length = Cuts(op).listLength();
  if (isa<ir::SumOp, ir::GroupSumOp>(op))
    for (ir::TopkOp top : op->getBlock()->getOps<ir::TopkOp>())
      if (const int64_t own = Cuts(top).listLength(); own <= kLongestList && looksAtWideRow(top) &&
                                                      r.isLate(top.getX()) &&
                                                      llvm::is_contained(sourcesOf(top, r), source))
        length = std::max(length, own);
  return length;
}

} // namespace

bool narrowToBest(Operation *op, Rewriter &r) {
  return llvm::any_of(sourcesOf(op, r), [&](Value source) {
    const int64_t length = listLengthFor(op, source, r);
    return length <= kLongestList && Narrower(r, source, length).guess(op);
  });
}

bool narrowToMany(Operation *op, Rewriter &r) {
  return Cuts(op).listLength() <= kLongestList && llvm::any_of(sourcesOf(op, r), [&](Value source) {
           return (keepsMany(op) || hasLongList(*op->getBlock(), source, r)) &&
                  Narrower(r, source, kLongestList).guess(op);
         });
}

} // namespace samp::compiler
