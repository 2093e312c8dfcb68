// Shorthands for writing programs. Results have the rows of their operands.
#pragma once

#include "compiler/samp/Decomposer.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"

namespace samp::compiler {

class TensorBuilder : public mlir::ImplicitLocOpBuilder {
public:
  using ImplicitLocOpBuilder::ImplicitLocOpBuilder;
  using Value = mlir::Value;
  using Type = mlir::Type;
  using TensorType = mlir::TensorType;

  /// With the rows of `like`, and its elements unless others are given.
  static TensorType vector(Value like, Type element = {});
  static TensorType matrix(Value like, int64_t columns, Type element = {});

  template <class Op, class... Arguments>
  Value make(Arguments &&...arguments) {
    return Op::create(*this, std::forward<Arguments>(arguments)...)->getResult(0);
  }

  Value filled(Type type, double number);
  Value filledLike(Value like, double number) { return filled(like.getType(), number); }
  /// Between floats, or between integers. Bools count as 0 and 1.
  Value convert(Value x, Type element);
  Value plus(Value integers, int64_t number);
  Value atLeast(Value integers, int64_t number);
  Value below(Value x, double number);
  Value select(Value condition, Value x, double otherwise);

  Value perRow(Value x, int64_t columns);
  Value slice(Value x, int64_t start, int64_t columns);
  /// Skips parts without columns.
  Value concat(mlir::ValueRange parts);
  /// x with zeros on its right, up to so many columns.
  Value padded(Value x, int64_t columns);
  Value gather(Value x, Value ids);
  Value sum(Value x) { return make<ir::SumOp>(vector(x), x); }
  /// The values, and their columns as i32.
  Values topk(Value x, int64_t k, const Decomposer::TopkOptions &options = {});

  /// Each row's maximum as f32, and by how much its log-sum is larger if that is finite. The
  /// log-sum itself would be too coarse for large logits.
  Values maxAndExcess(Value x);
  /// x, with 0 for infinities and NaN.
  Value finite(Value x) { return select(make<mlir::math::IsFiniteOp>(x), x, 0); }
};

} // namespace samp::compiler
