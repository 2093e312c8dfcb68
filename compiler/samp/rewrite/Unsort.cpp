// Takes the sort out of a program that sorts a wide row, works on it, and scatters the result back.
//
// Elementwise ops commute with the permutation, and reductions ignore it. What does need the order
// is a comparison of a rank or a running sum with a bound, and that only marks a prefix.

#include "compiler/Passes.h"
#include "compiler/kernel/SweepShape.h"
#include "compiler/samp/Elementwise.h"
#include "compiler/samp/rewrite/Prefixes.h"
#include "mlir/IR/IRMapping.h"
#include "llvm/ADT/TypeSwitch.h"
#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;

namespace samp::compiler {

#define GEN_PASS_DEF_SAMPUNSORT
#include "compiler/Passes.h.inc"

namespace {

using ir::columnsOf;
using ir::elementType;

/// Past this many of the first entries, a selection takes too much of a kernel's shared memory.
constexpr int64_t kMostSelected = 2048;

/// Looks through casts that keep every column's number.
Value asIndex(Value x) {
  while (isa_and_present<arith::ExtSIOp, arith::TruncIOp, arith::SIToFPOp, row::CastOp>(
             x.getDefiningOp()) &&
         elementType(x).getIntOrFloatBitWidth() >= 32 &&
         !elementType(x.getDefiningOp()->getOperand(0)).isInteger(1))
    x = x.getDefiningOp()->getOperand(0);
  return x;
}

std::optional<int64_t> integerOf(Value x) {
  const std::optional<double> literal = literalOf(x);
  return literal && std::abs(*literal) < 0x1p30 ? std::optional(static_cast<int64_t>(*literal))
                                                : std::nullopt;
}

/// If a matrix holds its columns' numbers plus a constant: that constant.
std::optional<int64_t> offsetOfRanks(Value x) {
  Operation *op = asIndex(x).getDefiningOp();
  if (isa_and_present<ir::ColumnIndexOp>(op))
    return 0;
  if (!isa_and_present<arith::AddIOp, arith::SubIOp>(op))
    return std::nullopt;
  const std::optional<int64_t> offset = offsetOfRanks(op->getOperand(0)),
                               step = integerOf(op->getOperand(1));
  if (!offset || !step)
    return std::nullopt;
  return isa<arith::AddIOp>(op) ? *offset + *step : *offset - *step;
}

class Unsorter {
public:
  explicit Unsorter(ir::SortOp sort) : sort_(sort), columns_(columnsOf(sort.getX())) {}

  /// Whether nothing needs the sort any more. If not, the program is still right.
  bool run() {
    DenseSet<Operation *> inOrder{sort_};
    for (Operation *op = sort_->getNextNode(), *next = nullptr; op; op = next) {
      next = op->getNextNode();
      auto isInOrder = [&](Value each) { return inOrder.contains(each.getDefiningOp()); };
      if (llvm::none_of(op->getOperands(), isInOrder))
        continue;
      if (op->hasTrait<OpTrait::IsTerminator>())
        return false;
      Rewriter r(sort_, /*phases=*/0);
      r.setInsertionPoint(op);
      r.setLoc(op->getLoc());
      Context context{r, {r, unwidened(sort_.getX()), !sort_.getLargest()}, isInOrder};
      const llvm::SaveAndRestore<Context *> scope(context_, &context);
      const Values results = withoutOrder(op);
      if (results.empty())
        inOrder.insert(op);
      for (auto [old, result] : llvm::zip(op->getResults(), results))
        old.replaceAllUsesWith(r.decomposer().cast(result, ir::tensorType(old)));
    }
    return true;
  }

private:
  struct Context {
    Rewriter &r;
    Prefixes prefixes;
    function_ref<bool(Value)> isInOrder;
  };

  Rewriter &r() { return context_->r; }
  Prefixes &prefixes() { return context_->prefixes; }
  bool isFree(Value x) { return !context_->isInOrder(x); }
  bool isOrder(Value ids) { return asIndex(ids) == sort_.getIndices(); }

  /// The order of the order undoes it, and has each column's rank.
  bool isInverse(Value ids) {
    auto second = asIndex(ids).getDefiningOp<ir::SortOp>();
    return second && asIndex(ids) == second.getIndices() && isOrder(second.getX()) &&
           !second.getLargest();
  }

  /// An op's results, if they are not themselves in the order.
  Values withoutOrder(Operation *op) {
    return TypeSwitch<Operation *, Values>(op)
        .Case<ir::SumOp, ir::MaxOp, ir::CountGeOp, ir::EntropyOp, ir::SoftmaxMeanOp,
              row::SoftmaxStatsOp>([&](Operation *each) { return reduce(each); })
        .Case([&](ir::TopkOp top) {
          const bool isPlain =
              top.getIndices().use_empty() && !top.getLengths() && !top.getStarts();
          return isPlain && top.getSorted() ? reduce(top) : Values();
        })
        .Case([&](ir::ScatterOp scatter) {
          return listOf(isOrder(scatter.getIds()) && columnsOf(scatter) == columns_
                            ? inColumns(scatter.getValues())
                            : Value());
        })
        .Case([&](ir::GatherOp gather) { return listOf(pick(gather)); })
        .Case([&](ir::SliceOp slice) { return listOf(pick(slice)); })
        .Default(Values());
  }

  static Values listOf(Value x) { return x ? Values{x} : Values(); }

  Values reduce(Operation *op) {
    if (columnsOf(op->getOperand(0)) != columns_)
      return {};
    Values operands;
    for (Value each : op->getOperands()) {
      const bool isBound = columnsOf(each) == 1;
      operands.push_back(isBound ? (isFree(each) ? each : Value()) : inColumns(each));
      if (!operands.back())
        return {};
    }
    if (isa<row::SoftmaxStatsOp, ir::EntropyOp>(op))
      operands[0] = unwidened(operands[0]);
    Operation *copy = r().redo(op, operands);
    if (auto flags = asIndex(operands[0]).getDefiningOp<arith::ExtUIOp>();
        flags && isa<ir::SumOp>(op))
      if (const auto end = ends_.find(flags.getIn()); end != ends_.end())
        ends_.try_emplace(copy->getResult(0), Prefixes::End(end->second));
    return copy->getResults();
  }

  Value pick(ir::GatherOp op) {
    if (columnsOf(op.getX()) != columns_)
      return {};
    if (isInverse(op.getX()))
      return columnsOf(op.getIds()) == 1 && isFree(op.getIds()) ? rankOf(op) : Value();
    if (isInverse(op.getIds()))
      return inColumns(op.getX());
    Value x = columnsOf(op.getIds()) == 1 && isFree(op.getIds()) ? inColumns(op.getX()) : Value();
    return x ? r().spread(r().gather(x, columnOfRank(op.getIds())), op) : Value();
  }

  /// It is -1 outside the row.
  Value rankOf(ir::GatherOp op) {
    Value columns = r().make<ir::ColumnIndexOp>(sort_.getIndices().getType());
    Value column = r().gather(columns, r().rowValue(op.getIds()));
    Value isInside = r().atLeast(column, 0);
    Value ahead = prefixes().before({column, r().filledLike(isInside, 1)});
    Value count = r().select(isInside, r().sum(r().convert(ahead, r().getI32Type())), -1);
    return r().spread(r().convert(count, elementType(op)), op);
  }

  Value pick(ir::SliceOp op) {
    const auto start = static_cast<int64_t>(op.getStart());
    const int64_t count = columnsOf(op);
    const bool isFirst = start + count <= kMostSelected;
    // From the other end, ties would come in the other order.
    const bool isLast = columns_ - start <= kMostSelected && op.getX() == sort_.getValues();
    const bool isFew =
        columnsOf(op.getX()) == columns_ && count > 0 && (isFirst || isLast || count == 1);
    Value x = isFew ? inColumns(op.getX()) : Value();
    if (!x)
      return {};
    if (isFirst)
      return r().slice(r().gather(x, best(start + count, sort_.getLargest())), start, count);
    if (!isLast)
      return r().spread(r().gather(x, prefixes().atRank(rank(start)).column), op);
    Value places = r().make<ir::ColumnIndexOp>(Rewriter::matrix(x, count, r().getI32Type()));
    places = r().make<arith::SubIOp>(
        r().filledLike(places, static_cast<double>(columns_ - start - 1)), places);
    return r().gather(x, r().gather(best(columns_ - start, !sort_.getLargest()), places));
  }

  Value best(int64_t count, bool largest) {
    return r().topk(unwidened(sort_.getX()), count, {.largest = largest})[1];
  }

  Value rank(int64_t number) {
    return r().filled(Rewriter::vector(sort_.getX(), r().getI32Type()),
                      static_cast<double>(number));
  }

  /// It is -1 outside the row. The length of a prefix is the rank of its end, which is known.
  Value columnOfRank(Value ranks) {
    bool isClamped = false;
    Value count = ranks;
    while (true) {
      Operation *op = (count = unshaped(count)).getDefiningOp();
      const bool clamps =
          isa_and_present<arith::MinSIOp>(op) && integerOf(op->getOperand(1)) == columns_ - 1;
      const bool keeps =
          isa_and_present<arith::MaxSIOp>(op) && integerOf(op->getOperand(1)).value_or(1) <= 0;
      if (!clamps && !keeps && asIndex(count) == count)
        break;
      isClamped |= clamps;
      count = op->getOperand(0);
    }
    if (const auto known = ends_.find(count); known != ends_.end())
      return isClamped ? known->second.column
                       : r().select(known->second.isReached, known->second.column, -1);
    ranks = r().rowValue(ranks);
    const Prefixes::End end = prefixes().atRank(ranks);
    return r().select(r().both(end.isReached, r().atLeast(ranks, 0)), end.column, -1);
  }

  /// The matrix that has in each column what x has at that column's rank plus the shift, where x
  /// has such a place. Null if there is no way to tell.
  Value inColumns(Value x, int64_t shift = 0) {
    if (const auto known = known_.find({x, shift}); known != known_.end())
      return known->second;
    Value result;
    if (!isa<TensorType>(x.getType()))
      result = x;
    else if (isFree(x) && r().isRowValue(x))
      result = columnsOf(x) == columns_ ? x : r().spread(r().rowValue(x), sort_.getX());
    else if (Operation *op = x.getDefiningOp())
      result = op == sort_ ? unsorted(x, shift) : ofOp(op, shift);
    return known_[{x, shift}] = result;
  }

  Value unsorted(Value result, int64_t shift) {
    if (shift != 0)
      return {};
    return result == sort_.getValues() ? sort_.getX()
                                       : r().make<ir::ColumnIndexOp>(result.getType());
  }

  Value ofOp(Operation *op, int64_t shift) {
    if (auto slice = dyn_cast<ir::SliceOp>(op))
      return inColumns(slice.getX(), shift + static_cast<int64_t>(slice.getStart()));
    if (isa<row::CastOp>(op))
      return inColumns(op->getOperand(0), shift);
    if (auto concat = dyn_cast<ir::ConcatOp>(op))
      return ofParts(concat, shift);
    if (auto gather = dyn_cast<ir::GatherOp>(op))
      return ofGather(gather, shift);
    if (Value mask = isa<arith::CmpIOp>(op)   ? byRank(cast<arith::CmpIOp>(op), shift)
                     : isa<arith::CmpFOp>(op) ? byMass(cast<arith::CmpFOp>(op), shift)
                                              : Value())
      return mask;
    if (!isSupportedElementwise(op))
      return {};
    const Values operands =
        llvm::map_to_vector(op->getOperands(), [&](Value each) { return inColumns(each, shift); });
    return llvm::is_contained(operands, Value()) ? Value()
                                                 : r().redo(op, sameRows(operands))->getResult(0);
  }

  Values sameRows(Values operands) {
    for (Value &each : operands)
      if (isa<TensorType>(each.getType()))
        each = r().decomposer().cast(each, ir::tensorType(sort_.getX()).clone(elementType(each)));
    return operands;
  }

  /// `early` in the first `count` entries, and `late` in the others.
  Value split(int64_t count, Value early, Value late) {
    if (!early || !late)
      return {};
    if (count <= 0 || count >= columns_)
      return count <= 0 ? late : early;
    const Values parts = sameRows({prefixes().first(count), early, late});
    return r().make<arith::SelectOp>(parts[0], parts[1], parts[2]);
  }

  Value ofParts(ir::ConcatOp op, int64_t shift) {
    Value joined;
    int64_t start = 0;
    for (Value part : op.getParts()) {
      Value own = inColumns(part, shift - start);
      joined = start == 0 ? own : split(start - shift, joined, own);
      start += columnsOf(part);
    }
    return joined;
  }

  Value ofGather(ir::GatherOp op, int64_t shift) {
    if (isOrder(op.getIds()))
      return shift == 0 && isFree(op.getX()) && columnsOf(op.getX()) == columns_ ? op.getX()
                                                                                 : Value();
    const std::optional<int64_t> offset = offsetOfRanks(op.getIds());
    Value inside = offset ? inColumns(op.getX(), shift += *offset) : Value();
    if (!inside)
      return {};
    Type element = elementType(op);
    Value outside = r().filledLike(inside, isa<FloatType>(element) ? std::nan("")
                                           : element.isInteger(1)  ? 0
                                                                   : -1);
    return split(-shift, outside, split(columnsOf(op.getX()) - shift, inside, outside));
  }

  Value byRank(arith::CmpIOp op, int64_t shift) {
    using enum arith::CmpIPredicate;
    const bool isSwapped = !offsetOfRanks(op.getLhs());
    const std::optional<int64_t> offset = offsetOfRanks(isSwapped ? op.getRhs() : op.getLhs());
    Value bound = isSwapped ? op.getLhs() : op.getRhs();
    const arith::CmpIPredicate predicate = op.getPredicate();
    if (!offset || !isFree(bound) || !r().isRowValue(bound) || predicate > sge)
      return {};
    auto below = [&](int64_t addend) {
      addend -= shift + *offset;
      if (const std::optional<int64_t> literal = integerOf(bound))
        return prefixes().first(*literal + addend);
      // Far from overflow, and from any column.
      Value counts = r().rowValue(bound);
      counts = r().make<arith::MaxSIOp>(counts, r().filledLike(counts, -0x1p30));
      counts = r().make<arith::MinSIOp>(counts, r().filledLike(counts, 0x1p30));
      return prefixes().first(r().plus(counts, addend));
    };
    if (predicate == eq || predicate == ne) {
      Value upTo = below(1);
      Value isAt = r().both(upTo, r().negation(below(0)));
      return predicate == eq ? isAt : r().negation(isAt);
    }
    const bool isLess = (predicate == slt || predicate == sle) != isSwapped;
    const bool isStrict = predicate == slt || predicate == sgt;
    Value mask = below(isLess == isStrict ? 0 : 1);
    return isLess ? mask : r().negation(mask);
  }

  /// A running sum may leave out each entry's own mass, by a subtraction or by a shift.
  Value byMass(arith::CmpFOp op, int64_t shift) {
    const bool isSwapped = r().isRowValue(op.getLhs());
    Value sums = op->getOperand(isSwapped ? 1 : 0), bound = op->getOperand(isSwapped ? 0 : 1);
    auto difference = sums.getDefiningOp<arith::SubFOp>();
    auto running = (difference ? difference.getLhs() : sums).getDefiningOp<ir::CumsumOp>();
    if (!running || (difference && difference.getRhs() != running.getX()) || !isFree(bound) ||
        !r().isRowValue(bound) || columnsOf(sums) != columns_ || shift > 0 ||
        shift < (difference ? 0 : -1))
      return {};
    auto holds = [&](double sum) {
      const APFloat left(isSwapped ? 0 : sum), right(isSwapped ? sum : 0);
      return arith::applyCmpPredicate(op.getPredicate(), left, right);
    };
    Value masses = inColumns(running.getX());
    const bool inPrefix = holds(-1);
    if (!masses || !isDistribution(masses) || inPrefix == holds(1))
      return {};

    // With a NaN on either side, the prefix is all or nothing.
    Value target = r().rowValue(bound);
    Value some = r().convert(r().rowValue(r().column(masses, 0)), r().getF32Type());
    Value isOrdered = r().compare(arith::CmpFPredicate::ORD, target, some);
    target = r().select(isOrdered, target, holds(std::nan("")) == inPrefix ? kInfinity : -1);
    const bool exceeds = holds(0) == inPrefix;
    const Prefixes::End end = prefixes().atMass(masses, target, exceeds);
    Value includes;
    if (difference || shift < 0)
      includes = r().compare(exceeds ? arith::CmpFPredicate::OGE : arith::CmpFPredicate::OGT,
                             target, r().number(0));
    Value mask = prefixes().before(end, includes);
    if (!includes)
      ends_.try_emplace(mask, end);
    return inPrefix ? mask : r().negation(mask);
  }

  ir::SortOp sort_;
  int64_t columns_;
  Context *context_ = nullptr;
  DenseMap<std::pair<Value, int64_t>, Value> known_;
  /// For a mask of the entries before an end, and for its count.
  DenseMap<Value, Prefixes::End> ends_;
};

struct SampUnsort : impl::SampUnsortBase<SampUnsort> {
  void runOnOperation() override {
    for (func::FuncOp program :
         llvm::make_filter_range(getOperation().getOps<func::FuncOp>(), mayRewrite)) {
      for (ir::SortOp sort : llvm::to_vector(program.getOps<ir::SortOp>())) {
        // Beside a sort that stays, searches would only add work.
        IRMapping copies;
        const OwningOpRef<func::FuncOp> trial(program.clone(copies));
        if (columnsOf(sort.getX()) > kMaxNarrowColumns &&
            Unsorter(copies.lookup(sort.getValues()).getDefiningOp<ir::SortOp>()).run()) {
          Unsorter(sort).run();
          noteRewrite(sort, "a prefix of the order needs no sort");
        }
      }
      eraseDeadOps(program);
    }
  }
};

} // namespace
} // namespace samp::compiler
