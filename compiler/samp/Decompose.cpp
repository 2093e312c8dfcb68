// Leaves only ops that are a sweep, a ragged loop, or computed entry by entry.

#include "compiler/Passes.h"
#include "dialect/Row/RowOps.h"
#include "dialect/Samp/SampOps.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace samp::compiler {

#define GEN_PASS_DEF_SAMPDECOMPOSE
#include "compiler/Passes.h.inc"

namespace {

using ir::elementType;
using ir::tensorType;

/// Visits ops in order. Each method builds the simplest form of one op from simplified operands.
class Decomposer {
public:
  explicit Decomposer(func::FuncOp function) : b_(function.getLoc(), function.getContext()) {}

  void rewrite(Operation *op) {
    b_.setInsertionPoint(op);
    b_.setLoc(op->getLoc());
    const Values results =
        TypeSwitch<Operation *, Values>(op)
            .Case([&](ir::LogSumExpOp sum) { return Values{logSumExp(sum)}; })
            .Case([&](ir::LogSoftmaxOp softmax) {
              return Values{retype(normalize(softmax.getX(), softmax.getX()), softmax.getType())};
            })
            .Case([&](ir::GatherLogprobsOp gathered) {
              return gatherLogprobs(gathered.getLogits(), gathered.getTokens(), gathered.getK(),
                                    gathered.getNormalize(), op->getResultTypes());
            })
            .Case([&](ir::SampleOp draw) { return sample(draw); })
            .Case([&](ir::RejectRandomOp reject) {
              reject.getLogitsMutable().assign(innermost(reject.getLogits()));
              return Values();
            })
            .Case([&](ir::TopkOp top) {
              return topk(top.getX(), top.getK(), top.getLargest(), top.getValues().getType(),
                          top.getIndices().getType(), top.getLengths());
            })
            .Case([&](ir::ArgmaxOp first) {
              return Values{ir::ArgmaxOp::create(b_, first.getType(), innermost(first.getX()))};
            })
            .Case([&](ir::MaxOp top) { return Values{largest(top.getX(), top.getType())}; })
            .Case([&](ir::GatherOp pick) {
              return Values{gather(pick.getX(), pick.getIds(), pick.getType())};
            })
            .Case([&](ir::CountGeOp count) {
              return Values{countGe(count.getX(), count.getY(), count.getType())};
            })
            .Case([&](ir::PerRowOp repeat) {
              return Values{perRow(repeat.getValues(), repeat.getType())};
            })
            .Case([&](arith::ExtFOp extend) {
              if (isa<TensorType>(extend.getType()))
                images_[extend] = {extend.getIn(), {}};
              return Values();
            })
            .Case([&](ir::RejectGreedyOp reject) {
              reject.getTargetMutable().assign(targetOf(reject));
              return Values();
            })
            .Default([](Operation *) { return Values(); });
    if (!results.empty()) {
      op->replaceAllUsesWith(results);
      op->erase();
    }
  }

private:
  using Values = SmallVector<Value>;

  /// A tensor that is `source` widened to f32 and, if there are `logits`, less their log-sum.
  /// Either keeps the order, so selection can work on the source.
  struct Image {
    Value source;
    Value logits;
  };

  [[nodiscard]] Value innermost(Value x) const {
    while (Value source = images_.lookup(x).source)
      x = source;
    return x;
  }

  /// Builds a result of `type` from x by an op that only picks entries, on x's innermost source.
  Value pickFrom(Value x, TensorType type, function_ref<Value(Value, TensorType)> pick) {
    const Image image = images_.lookup(x);
    if (!image.source)
      return pick(x, type);
    Value picked = pickFrom(image.source, type.clone(elementType(image.source)), pick);
    return image.logits ? normalize(picked, image.logits) : widen(picked);
  }

  Value widen(Value x) {
    if (elementType(x).isF32())
      return x;
    Value wide = arith::ExtFOp::create(b_, tensorType(x).clone(b_.getF32Type()), x);
    images_[wide] = {x, {}};
    return wide;
  }

  /// The same values under a type that differs at most in whether its rows are static.
  Value retype(Value x, TensorType type) {
    if (x.getType() == type)
      return x;
    Value result = ir::ConcatOp::create(b_, type, x);
    if (const Image image = images_.lookup(x); image.source)
      images_[result] = image;
    return result;
  }

  row::SoftmaxStatsOp stats(Value logits, int64_t rows) {
    auto type = RankedTensorType::get({rows}, b_.getF32Type());
    while (images_.contains(logits) && !images_.lookup(logits).logits)
      logits = images_.lookup(logits).source;
    return row::SoftmaxStatsOp::create(b_, type, type, logits);
  }

  Value logSumExp(ir::LogSumExpOp op) {
    row::SoftmaxStatsOp parts = stats(op.getX(), op.getType().getDimSize(0));
    return arith::AddFOp::create(b_, parts.getShift(), parts.getLogSum());
  }

  Value normalize(Value x, Value logits) {
    Value result = widen(x);
    row::SoftmaxStatsOp parts = stats(logits, tensorType(x).getDimSize(0));
    // The log-sum of a row with +inf is +inf, whose difference with itself makes the row NaN.
    Value poison = arith::SubFOp::create(b_, parts.getLogSum(), parts.getLogSum());
    Value logSum = arith::AddFOp::create(b_, parts.getLogSum(), poison);
    for (Value part : {Value(parts.getShift()), logSum}) {
      if (tensorType(result).getRank() == 2)
        part = ir::PerRowOp::create(b_, result.getType(), part);
      result = arith::SubFOp::create(b_, result, part);
    }
    images_[result] = {x, logits};
    return result;
  }

  Values topk(Value x, uint64_t k, bool largest, TensorType valuesType, Type indicesType,
              Value lengths = {}) {
    constexpr double kInfinity = std::numeric_limits<double>::infinity();
    Value indices;
    Value values = pickFrom(x, valuesType, [&](Value source, TensorType type) -> Value {
      // Columns past the length rank last: they have the last value, and the highest indices.
      if (lengths) {
        Value columns =
            ir::ColumnIndexOp::create(b_, tensorType(source).clone(elementType(lengths)));
        source = keepIf(isBelow(columns, lengths), source,
                        b_.getFloatAttr(elementType(source), largest ? -kInfinity : std::nan("")));
      }
      // One entry needs no list, and so one barrier in place of several.
      if (k == 1 && largest) {
        auto ids = cast<TensorType>(indicesType);
        Value first = ir::ArgmaxOp::create(
            b_, RankedTensorType::get({ids.getDimSize(0)}, ids.getElementType()), source);
        indices = ir::PerRowOp::create(b_, ids, first);
        return ir::GatherOp::create(b_, type, source, indices);
      }
      auto top =
          ir::TopkOp::create(b_, type, indicesType, source, Value(), k, largest, /*sorted=*/true);
      indices = top.getIndices();
      return top.getValues();
    });
    if (!lengths)
      return {values, indices};
    auto isPresent = [&](Value result) {
      return isBelow(ir::ColumnIndexOp::create(b_, tensorType(result).clone(elementType(lengths))),
                     lengths);
    };
    return {keepIf(isPresent(values), values, b_.getFloatAttr(elementType(values), -kInfinity)),
            keepIf(isPresent(indices), indices, b_.getIntegerAttr(elementType(indices), -1))};
  }

  Value isBelow(Value columns, Value lengths) {
    Value limits = ir::PerRowOp::create(b_, columns.getType(), lengths);
    return arith::CmpIOp::create(b_, arith::CmpIPredicate::slt, columns, limits);
  }

  Value keepIf(Value condition, Value x, TypedAttr otherwise) {
    Value filler = ir::SplatOp::create(b_, x.getType(), arith::ConstantOp::create(b_, otherwise));
    return arith::SelectOp::create(b_, condition, x, filler);
  }

  Value largest(Value x, TensorType result) {
    return pickFrom(x, result, [&](Value source, TensorType type) -> Value {
      return ir::MaxOp::create(b_, type, source);
    });
  }

  Value gather(Value x, Value ids, TensorType result) {
    return pickFrom(x, result, [&](Value source, TensorType type) -> Value {
      return ir::GatherOp::create(b_, type, source, ids);
    });
  }

  Value perRow(Value x, TensorType result) {
    auto repeat = [&](Value source, TensorType type) -> Value {
      return ir::PerRowOp::create(b_, type, source);
    };
    // A single column may still serve as the bound of a count.
    return result.getDimSize(1) == 1 ? pickFrom(x, result, repeat) : repeat(x, result);
  }

  Value countGe(Value x, Value y, Type type) {
    const Image row = images_.lookup(x), bound = images_.lookup(y);
    if (row.source && bound.source && row.logits == bound.logits &&
        elementType(row.source) == elementType(bound.source))
      return countGe(row.source, bound.source, type);
    return ir::CountGeOp::create(b_, type, x, y);
  }

  /// Verifying from logits reads only the rows that requests own, and needs no scratch.
  Value targetOf(ir::RejectGreedyOp op) {
    auto first = op.getTarget().getDefiningOp<ir::ArgmaxOp>();
    return innermost(first && first->hasOneUse() ? Value(first.getX()) : Value(op.getTarget()));
  }

  Values sample(ir::SampleOp op) {
    auto draw =
        ir::SampleOp::create(b_, op.getTokens().getType(), op.getValid().getType(), TypeRange(),
                             innermost(op.getLogits()), op.getSeed(), op.getPosition(),
                             op.getTemperature(), op.getTopK(), op.getTopP(), op.getMinP(),
                             op.getBitmask(), op.getJointAttr(), IntegerAttr());
    Values results(draw.getResults());
    if (const std::optional<uint64_t> k = op.getLogprobs())
      results.append(gatherLogprobs(op.getLogits(), draw.getTokens(), *k, /*normalized=*/true,
                                    op.getGathered().getTypes()));
    return results;
  }

  /// `types` are those of the ids, the log-probabilities and the ranks.
  Values gatherLogprobs(Value logits, Value tokens, uint64_t k, bool normalized, TypeRange types) {
    Value logprobs = normalized ? normalize(logits, logits) : widen(logits);
    Type f32 = b_.getF32Type();
    Type id = cast<TensorType>(types[0]).getElementType();
    const int64_t rows = tensorType(logits).getDimSize(0);
    auto matrix = [&](uint64_t columns, Type element) {
      return RankedTensorType::get({rows, static_cast<int64_t>(columns)}, element);
    };

    const Values top = topk(logprobs, k, /*largest=*/true, matrix(k, f32), matrix(k, id));
    Value chosen = gather(logprobs, tokens, RankedTensorType::get({rows}, f32));
    Value ranks = countGe(logprobs, chosen, types[2]);

    auto prepend = [&](Value first, Value rest, Type type) -> Value {
      Value column = ir::PerRowOp::create(b_, matrix(1, elementType(first)), first);
      return ir::ConcatOp::create(b_, type, ValueRange{column, rest});
    };
    return {prepend(convertIds(tokens, id), top[1], types[0]), prepend(chosen, top[0], types[1]),
            ranks};
  }

  Value convertIds(Value ids, Type id) {
    if (elementType(ids) == id)
      return ids;
    Type type = tensorType(ids).clone(id);
    if (id.isInteger(64))
      return arith::ExtSIOp::create(b_, type, ids);
    return arith::TruncIOp::create(b_, type, ids);
  }

  ImplicitLocOpBuilder b_;
  DenseMap<Value, Image> images_;
};

struct SampDecompose : impl::SampDecomposeBase<SampDecompose> {
  void runOnOperation() override {
    if (getOperation().isExternal())
      return;
    Decomposer decomposer(getOperation());
    for (Operation &op : llvm::make_early_inc_range(getOperation().getOps()))
      decomposer.rewrite(&op);
    // Nothing would decide the rows of a value that only unused results need.
    for (Operation &op : llvm::make_early_inc_range(llvm::reverse(getOperation().front())))
      if (isOpTriviallyDead(&op))
        op.erase();
  }
};

} // namespace
} // namespace samp::compiler
