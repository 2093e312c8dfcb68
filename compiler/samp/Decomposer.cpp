#include "compiler/samp/Decomposer.h"

#include "compiler/kernel/SweepShape.h"
#include "compiler/samp/Interfaces.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;

namespace samp::compiler {

using ir::elementType;
using ir::tensorType;

Value Decomposer::innermost(Value x) const {
  while (Value source = images_.lookup(x).source)
    x = source;
  return x;
}

Value Decomposer::narrowest(Value x) const {
  while (images_.contains(x) && !images_.lookup(x).logits)
    x = images_.lookup(x).source;
  return x;
}

Decomposer::Image Decomposer::originOf(Value x) const {
  return images_.contains(x) ? images_.lookup(x) : origins_.lookup(x);
}

Value Decomposer::widen(Value x) {
  if (elementType(x).isF32())
    return x;
  Value wide = arith::ExtFOp::create(*this, tensorType(x).clone(getF32Type()), x);
  noteWidened(wide, x);
  return wide;
}

Value Decomposer::normalize(Value x, Value logits) {
  Value result = widen(x);
  const Values parts = softmaxStats(logits, tensorType(x).getDimSize(0));
  // The log-sum of a row with +inf is +inf, whose difference with itself makes the row NaN.
  Value poison = arith::SubFOp::create(*this, parts[1], parts[1]);
  Value logSum = arith::AddFOp::create(*this, parts[1], poison);
  for (Value part : {parts[0], logSum}) {
    if (tensorType(result).getRank() == 2)
      part = ir::PerRowOp::create(*this, result.getType(), part);
    result = arith::SubFOp::create(*this, result, part);
  }
  images_[result] = {x, logits};
  return result;
}

bool Decomposer::isNormalized(Value value) {
  using matchers::m_Any;
  Value logSum;
  auto part = m_Op<ir::PerRowOp>(m_Op<arith::AddFOp>(m_Any(&logSum), m_Any()));
  return matchPattern(value, m_Op<arith::SubFOp>(m_Any(), part)) &&
         logSum.getDefiningOp<row::SoftmaxStatsOp>();
}

Values Decomposer::softmaxStats(Value logits, int64_t rows) {
  auto type = RankedTensorType::get({rows}, getF32Type());
  if (auto kept = narrowest(logits).getDefiningOp<row::UpToEndOp>())
    if (auto end = kept.getValue().getDefiningOp<row::KeptEndOp>())
      return {cast(end.getShift(), type), cast(end.getLogSum(), type)};
  return row::SoftmaxStatsOp::create(*this, type, type, narrowest(logits)).getResults();
}

Value Decomposer::cast(Value x, TensorType type) {
  if (x.getType() == type)
    return x;
  Value result = row::CastOp::create(*this, type, x);
  if (const Image image = images_.lookup(x); image.source)
    images_[result] = image;
  return result;
}

Value Decomposer::pickFrom(Value x, TensorType type, Pick pick) {
  const Image origin = originOf(x);
  if (!origin.source)
    return pick(x, type);
  Value picked = pickFrom(origin.source, type.clone(elementType(origin.source)), pick);
  if (images_.contains(x))
    return origin.logits ? normalize(picked, origin.logits) : widen(picked);
  Value result = pick(x, type);
  origins_[result] = {picked, origin.logits};
  return result;
}

Value Decomposer::padded(Value x, Value indices) {
  Value zero = arith::ConstantOp::create(*this, getZeroAttr(elementType(indices)));
  Value exists = arith::CmpIOp::create(*this, arith::CmpIPredicate::sge, indices,
                                       ir::SplatOp::create(*this, indices.getType(), zero));
  Value lowest = arith::ConstantOp::create(*this, getFloatAttr(elementType(x), -kInfinity));
  Value result =
      arith::SelectOp::create(*this, exists, x, ir::SplatOp::create(*this, x.getType(), lowest));
  if (const Image origin = originOf(x); origin.source) {
    Value source = padded(origin.source, indices);
    origins_[result] = {source, origin.logits};
  }
  return result;
}

Value Decomposer::concat(ValueRange parts, TensorType type) {
  Value result = ir::ConcatOp::create(*this, type, parts);
  const Image first = originOf(parts.front());
  Values sources;
  for (Value part : parts) {
    const Image origin = originOf(part);
    if (!origin.source || origin.logits != first.logits ||
        elementType(origin.source) != elementType(first.source))
      return result;
    sources.push_back(origin.source);
  }
  Value source = concat(sources, type.clone(elementType(first.source)));
  origins_[result] = {source, first.logits};
  return result;
}

Value Decomposer::gather(Value x, Value ids, TensorType type) {
  return pickFrom(x, type, [&](Value source, TensorType picked) -> Value {
    Value entries = ir::GatherOp::create(*this, picked, source, ids);
    if (drawn_.contains(ids))
      drawn_.insert(entries);
    return entries;
  });
}

Value Decomposer::perRow(Value x, TensorType type) {
  auto repeat = [&](Value source, TensorType repeated) -> Value {
    return ir::PerRowOp::create(*this, repeated, source);
  };
  // A single column may still serve as the bound of a count.
  return type.getDimSize(1) == 1 ? pickFrom(x, type, repeat) : repeat(x, type);
}

Value Decomposer::countGe(Value x, Value y, Type type) {
  const Image row = images_.lookup(x), bound = originOf(y);
  if (row.source && bound.source && row.logits == bound.logits &&
      elementType(row.source) == elementType(bound.source))
    return countGe(row.source, bound.source, type);
  // These counts have to wait for a pass over the row, and would otherwise take a second.
  if (hasWholeRows && ir::columnsOf(x) > kMaxNarrowColumns) {
    if (auto kept = x.getDefiningOp<row::UpToEndOp>())
      return row::ListedCountOp::create(*this, type, kept.getX(), y, kept.getValue(),
                                        kept.getLimit());
    if (drawn_.contains(y))
      return row::ListedCountOp::create(*this, type, x, y, Value(), Value());
  }
  return ir::CountGeOp::create(*this, type, x, y);
}

Values Decomposer::topk(Value x, uint64_t k, TypeRange types, const TopkOptions &options) {
  const bool isRagged = options.lengths || options.starts || ir::hasDynamicWidth(x);
  const bool isPlain = options.largest && !options.nanLast && !isRagged;
  auto indicesType = llvm::cast<TensorType>(types[1]);
  Value indices;
  auto select = [&](Value source, TensorType type) -> Value {
    if (auto kept = source.getDefiningOp<row::UpToEndOp>();
        kept && k > 0 && k <= kMaxThresholdK && isPlain &&
        ir::columnsOf(source) > kMaxNarrowColumns) {
      indices = row::KeptTopKOp::create(*this, indicesType, kept.getX(), kept.getValue(),
                                        kept.getLimit());
      return ir::GatherOp::create(*this, type, source, indices);
    }
    // One entry needs no list, and so one barrier in place of several.
    if (k == 1 && isPlain && hasWholeRows) {
      auto one = RankedTensorType::get({indicesType.getDimSize(0)}, indicesType.getElementType());
      indices = ir::PerRowOp::create(*this, indicesType, ir::ArgmaxOp::create(*this, one, source));
      return ir::GatherOp::create(*this, type, source, indices);
    }
    auto top = ir::TopkOp::create(*this, type, indicesType, source, options.lengths, options.starts,
                                  k, options.largest, options.sorted, options.nanLast);
    indices = top.getIndices();
    return top.getValues();
  };
  Value values = pickFrom(x, llvm::cast<TensorType>(types[0]), select);
  // The op pads its own results, but normalising a row that is NaN undoes that.
  return {
      isRagged && originOf(x).source
          ? padded(values, cast(indices, tensorType(values).clone(indicesType.getElementType())))
          : values,
      indices};
}

Values Decomposer::expand(Operation *op) {
  const InsertionGuard guard(*this);
  setInsertionPoint(op);
  Values results = llvm::cast<DecomposedOp>(op).decompose(*this);
  if (results.empty())
    return op->getResults();
  op->replaceAllUsesWith(results);
  op->erase();
  return results;
}

} // namespace samp::compiler
