#include "compiler/samp/shard/TensorBuilder.h"

using namespace mlir;

namespace samp::compiler {

using ir::columnsOf;
using ir::elementType;
using ir::tensorType;

TensorType TensorBuilder::vector(Value like, Type element) {
  return RankedTensorType::get({tensorType(like).getDimSize(0)},
                               element ? element : elementType(like));
}

TensorType TensorBuilder::matrix(Value like, int64_t columns, Type element) {
  return RankedTensorType::get({tensorType(like).getDimSize(0), columns},
                               element ? element : elementType(like));
}

Value TensorBuilder::filled(Type type, double number) {
  Type element = cast<TensorType>(type).getElementType();
  const TypedAttr value = isa<FloatType>(element)
                              ? TypedAttr(getFloatAttr(element, number))
                              : TypedAttr(getIntegerAttr(element, static_cast<int64_t>(number)));
  return make<ir::SplatOp>(type, make<arith::ConstantOp>(value));
}

Value TensorBuilder::convert(Value x, Type element) {
  Type from = elementType(x);
  if (from == element)
    return x;
  Type type = tensorType(x).clone(element);
  const bool widens = from.getIntOrFloatBitWidth() < element.getIntOrFloatBitWidth();
  if (isa<FloatType>(element))
    return widens ? make<arith::ExtFOp>(type, x) : make<arith::TruncFOp>(type, x);
  if (!widens)
    return make<arith::TruncIOp>(type, x);
  return from.isInteger(1) ? make<arith::ExtUIOp>(type, x) : make<arith::ExtSIOp>(type, x);
}

Value TensorBuilder::plus(Value integers, int64_t number) {
  if (number == 0)
    return integers;
  return make<arith::AddIOp>(integers, filledLike(integers, static_cast<double>(number)));
}

Value TensorBuilder::atLeast(Value integers, int64_t number) {
  return make<arith::CmpIOp>(arith::CmpIPredicate::sge, integers,
                             filledLike(integers, static_cast<double>(number)));
}

Value TensorBuilder::below(Value x, double number) {
  if (isa<FloatType>(elementType(x)))
    return make<arith::CmpFOp>(arith::CmpFPredicate::OLT, x, filledLike(x, number));
  return make<arith::CmpIOp>(arith::CmpIPredicate::slt, x, filledLike(x, number));
}

Value TensorBuilder::select(Value condition, Value x, double otherwise) {
  return make<arith::SelectOp>(condition, x, filledLike(x, otherwise));
}

Value TensorBuilder::perRow(Value x, int64_t columns) {
  return make<ir::PerRowOp>(matrix(x, columns), x);
}

Value TensorBuilder::slice(Value x, int64_t start, int64_t columns) {
  return columns == columnsOf(x) ? x : make<ir::SliceOp>(matrix(x, columns), x, start, columns);
}

Value TensorBuilder::concat(ValueRange parts) {
  const auto kept = llvm::filter_to_vector(parts, [](Value part) { return columnsOf(part) > 0; });
  if (kept.size() <= 1)
    return kept.empty() ? parts.front() : kept.front();
  const int64_t columns = llvm::sum_of(llvm::map_range(kept, columnsOf));
  return make<ir::ConcatOp>(matrix(kept.front(), columns), kept);
}

Value TensorBuilder::padded(Value x, int64_t columns) {
  return columns == columnsOf(x) ? x : concat({x, filled(matrix(x, columns - columnsOf(x)), 0)});
}

Value TensorBuilder::gather(Value x, Value ids) {
  return make<ir::GatherOp>(tensorType(ids).clone(elementType(x)), x, ids);
}

Values TensorBuilder::topk(Value x, int64_t k, const Decomposer::TopkOptions &options) {
  return ir::TopkOp::create(*this, matrix(x, k), matrix(x, k, getI32Type()), x, options.lengths,
                            options.starts, k, options.largest, options.sorted, options.nanLast)
      .getResults();
}

Values TensorBuilder::maxAndExcess(Value x) {
  Type f32 = getF32Type();
  Value logprobs = make<ir::LogSoftmaxOp>(matrix(x, columnsOf(x), f32), x);
  return {convert(make<ir::MaxOp>(vector(x), x), f32),
          make<arith::NegFOp>(make<ir::MaxOp>(vector(logprobs), logprobs))};
}

} // namespace samp::compiler
