#include "compiler/samp/RowEvaluator.h"

#include "compiler/samp/Sampler.h"
#include "compiler/samp/Subset.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace samp::compiler {
namespace {

using ir::columnsOf;
using ir::elementType;
using simt::Combiner;

/// Each gather evaluates its source at one more place, so nested ones can grow exponentially.
constexpr size_t kMaxInlined = 4096;

bool isMatrix(Value value) {
  auto type = dyn_cast<RankedTensorType>(value.getType());
  return type && type.getRank() == 2;
}

} // namespace

bool needsSweep(Operation *op) {
  return isa<ir::TopkOp, ir::ArgmaxOp, ir::CountGeOp, ir::SumOp, ir::MaxOp, ir::SoftmaxMeanOp,
             ir::SampleOp, row::SoftmaxStatsOp>(op);
}

bool RowEvaluator::exhausted() const { return elements_.size() > kMaxInlined; }

void RowEvaluator::store(Value tensor, int buffer) {
  if (columnsOf(tensor) == 1) {
    const Val value = scalar(tensor);
    kernel_.store(value, buffer, row_, e_.i32(0));
    return;
  }
  kernel_.sweep(columnsOf(tensor), {},
                [&](Val column) { kernel_.store(element(tensor, column), buffer, row_, column); });
}

Val RowEvaluator::argmax(Value matrix) {
  return kernel_.sweep(columnsOf(matrix), e_.getI32Type(),
                       [&](Val column) { row::ArgmaxOp::create(e_, element(matrix, column)); })[0];
}

Val RowEvaluator::scalar(Value value) {
  if (!scalars_.contains(value)) {
    const Vals result = kernel_.outsideSweeps(
        [&] { return Vals{isMatrix(value) ? element(value, e_.i32(0)) : compute(value, {})}; });
    scalars_[value] = result.front();
  }
  return scalars_.at(value);
}

Val RowEvaluator::element(Value tensor, Val column) {
  if (!isa<TensorType>(tensor.getType()) || !column.exists())
    return scalar(tensor);
  if (columnsOf(tensor) == 0 || exhausted())
    return e_.constant(elementType(tensor), 0);
  const std::tuple key{e_.getBlock(), tensor, column.get()};
  if (!elements_.contains(key)) {
    const Val result = compute(tensor, column);
    elements_[key] = result;
  }
  return elements_.at(key);
}

Val RowEvaluator::compute(Value value, Val column) {
  if (auto stored = kernel_.program().stored.find(value);
      stored != kernel_.program().stored.end()) {
    if (column.exists() && !isMatrix(value))
      return kernel_.loadColumn(stored->second, column);
    return kernel_.load(stored->second, row_, column.exists() ? column : e_.i32(0));
  }
  auto result = cast<OpResult>(value);
  Operation *op = result.getOwner();
  Type type = getElementTypeOrSelf(value);
  return TypeSwitch<Operation *, Val>(op)
      .Case([&](arith::ConstantOp constant) {
        auto splat = dyn_cast<SplatElementsAttr>(constant.getValue());
        return e_.make<arith::ConstantOp>(splat ? splat.getSplatValue<TypedAttr>()
                                                : constant.getValue());
      })
      .Case<ir::SplatOp, ir::PerRowOp>([&](auto) { return scalar(op->getOperand(0)); })
      .Case([&](ir::PerColumnOp repeat) { return element(repeat.getValues(), column); })
      .Case([&](ir::ColumnIndexOp) { return column.to(type); })
      .Case([&](ir::ConcatOp join) { return concat(join.getParts(), column); })
      .Case([&](ir::GatherOp pick) { return gather(pick.getX(), element(pick.getIds(), column)); })
      .Case([&](ir::TopkOp) { return selected(result, column); })
      .Default([&](Operation *) {
        if (needsSweep(op))
          return swept(op)[result.getResultNumber()].to(type);
        return applyElementwise(e_, op, llvm::map_to_vector(op->getOperands(), [&](Value operand) {
                                  return element(operand, column);
                                }));
      });
}

Val RowEvaluator::gather(Value x, Val id) {
  // As unsigned, a negative id is too large as well.
  const Val inRange = id < columnsOf(x);
  const Val value = element(x, select(inRange, id, 0).to(e_.getI32Type()));
  return select(inRange, value, std::numeric_limits<double>::quiet_NaN());
}

Val RowEvaluator::concat(ValueRange parts, Val column) {
  if (parts.size() == 1)
    return element(parts.front(), column);
  Val result;
  int64_t begin = 0;
  for (Value part : parts) {
    if (columnsOf(part) == 0)
      continue;
    const Val local = column - begin;
    const Val value =
        columnsOf(part) == 1 ? scalar(part) : element(part, min(local, columnsOf(part) - 1));
    result = result.exists() ? select(column >= begin, value, result) : value;
    begin += columnsOf(part);
  }
  return result;
}

Val RowEvaluator::selected(OpResult result, Val column) {
  auto top = cast<ir::TopkOp>(result.getOwner());
  const Vals buffers = swept(top);
  const Val index = kernel_.loadOwn(buffers[1], column);
  if (result == top.getIndices())
    return index.to(elementType(result));
  auto stored = kernel_.program().stored.find(top.getX());
  if (stored == kernel_.program().stored.end())
    return element(top.getX(), index);
  // Only zeros and NaNs lose bits in selection, so only they are worth another trip to memory.
  const Val canonical = kernel_.loadOwn(buffers[0], column);
  const Val lossy = e_.make<arith::CmpFOp>(arith::CmpFPredicate::UEQ, canonical,
                                           e_.constant(canonical.type(), 0));
  return select(lossy, kernel_.load(stored->second, row_, index, lossy), canonical);
}

Vals RowEvaluator::swept(Operation *op) {
  if (!sweeps_.contains(op)) {
    const Location outer = e_.getLoc();
    e_.setLoc(op->getLoc());
    const Vals results = kernel_.outsideSweeps([&] { return emitSweep(op); });
    e_.setLoc(outer);
    sweeps_[op] = results;
  }
  return sweeps_.at(op);
}

Vals RowEvaluator::sample(ir::SampleOp op) {
  auto optional = [&](Value tensor) { return tensor ? scalar(tensor) : Val(); };
  const Sampler::Parameters parameters{
      scalar(op.getSeed()),   scalar(op.getPosition()), optional(op.getTemperature()),
      optional(op.getTopK()), optional(op.getTopP()),   optional(op.getMinP()),
      op.getJoint()};
  Sampler sampler(kernel_, op.getLogits(), parameters, [&](Val column) {
    const Val logit = element(op.getLogits(), column);
    if (!op.getBitmask())
      return logit;
    const Val index = min(column >> llvm::Log2_64(ir::kMaskBits), columnsOf(op.getBitmask()) - 1);
    const Val word = element(op.getBitmask(), index);
    const Val allowed = ((word >> (column & (ir::kMaskBits - 1))) & 1).differs(0);
    return select(allowed, logit, -std::numeric_limits<double>::infinity());
  });
  return {sampler.draw(Stream::Sample), sampler.valid()};
}

Vals RowEvaluator::emitSweep(Operation *op) {
  Value x = op->getOperand(0);
  Type f32 = e_.getF32Type();
  Type i32 = e_.getI32Type();
  auto sweep = [&](ArrayRef<Type> results, function_ref<void(Val, Val)> accumulate) {
    return kernel_.sweep(columnsOf(x), results,
                         [&](Val column) { accumulate(element(x, column), column); });
  };
  auto reduce = [&](Combiner combiner, Type type, function_ref<Val(Val)> term) {
    return sweep(
        type, [&](Val value, Val) { row::ReduceOp::create(e_, combiner, term(value).to(type)); });
  };
  return TypeSwitch<Operation *, Vals>(op)
      .Case([&](ir::TopkOp top) {
        const auto k = static_cast<uint32_t>(top.getK());
        return sweep(
            {simt::sharedArray(elementType(x), k), simt::sharedArray(i32, k)},
            [&](Val value, Val) { row::SelectOp::create(e_, value, k, !top.getLargest()); });
      })
      .Case([&](ir::ArgmaxOp) { return Vals{argmax(x)}; })
      .Case([&](ir::SampleOp draw) { return sample(draw); })
      .Case([&](ir::CountGeOp count) {
        return reduce(Combiner::Add, i32, [&](Val value) { return value >= scalar(count.getY()); });
      })
      .Case([&](ir::SumOp sum) {
        return reduce(Combiner::Add, elementType(sum), [](Val value) { return value; });
      })
      .Case([&](ir::MaxOp) { return reduce(Combiner::Max, f32, [](Val value) { return value; }); })
      .Case([&](row::SoftmaxStatsOp) {
        const Vals sums = sweep({f32, f32}, [&](Val value, Val) {
          row::SoftmaxOp::create(e_, value, Value(), Value(), /*keep_slots=*/false);
        });
        return Vals{sums[0], e_.make<math::LogOp>(sums[1])};
      })
      .Case([&](ir::SoftmaxMeanOp mean) {
        const Vals sums = sweep({f32, f32, f32}, [&](Val value, Val column) {
          row::SoftmaxOp::create(e_, value, element(mean.getValues(), column).to(f32), Value(),
                                 /*keep_slots=*/false);
        });
        return Vals{sums[2] / sums[1]};
      });
}

} // namespace samp::compiler
