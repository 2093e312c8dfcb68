#include "compiler/samp/shard/States.h"

using namespace mlir;

namespace samp::compiler {
namespace {

constexpr int kWordBits = 32;

int64_t columnsOf(const Field &field) {
  return field.type.getRank() == 2 ? field.type.getDimSize(1) : 1;
}

Values wordsOf(TensorBuilder &b, Value x) {
  Type i32 = b.getI32Type();
  if (isa<FloatType>(ir::elementType(x)))
    return {b.make<arith::BitcastOp>(ir::tensorType(x).clone(i32), b.convert(x, b.getF32Type()))};
  if (!ir::elementType(x).isInteger(64))
    return {b.convert(x, i32)};
  return {b.convert(x, i32), b.convert(b.make<arith::ShRUIOp>(x, b.filledLike(x, kWordBits)), i32)};
}

} // namespace

SmallVector<Field> StateWriter::add(ValueRange tensors) {
  SmallVector<Field> fields;
  for (Value tensor : tensors) {
    fields.push_back({ir::tensorType(tensor), columns_});
    for (Value words : wordsOf(b_, tensor)) {
      words_.push_back(ir::tensorType(words).getRank() == 1 ? b_.perRow(words, 1) : words);
      columns_ += ir::columnsOf(words);
    }
  }
  return fields;
}

Value States::decode(const Field &field, function_ref<Value(int64_t)> read) const {
  Type element = field.type.getElementType();
  Value words = read(field.offset);
  if (isa<FloatType>(element))
    return b_.convert(
        b_.make<arith::BitcastOp>(ir::tensorType(words).clone(b_.getF32Type()), words), element);
  if (!element.isInteger(64))
    return b_.convert(words, element);
  Value high = b_.convert(read(field.offset + columnsOf(field)), element);
  return b_.make<arith::OrIOp>(b_.make<arith::ExtUIOp>(high.getType(), words),
                               b_.make<arith::ShLIOp>(high, b_.filledLike(high, kWordBits)));
}

Value States::of(size_t shard, size_t field) const {
  Value state = states_[shard];
  return decode(fields_[field], [&](int64_t offset) {
    if (fields_[field].type.getRank() == 2)
      return b_.slice(state, offset, columnsOf(fields_[field]));
    return b_.gather(state, b_.filled(TensorBuilder::vector(state), static_cast<double>(offset)));
  });
}

Value States::sideBySide(size_t field) const {
  return decode(fields_[field], [&](int64_t offset) {
    Values parts;
    for (auto [state, shard] : llvm::zip_equal(states_, b_.layout.shards))
      parts.push_back(b_.slice(state, offset, std::min(columnsOf(fields_[field]), shard.columns)));
    return b_.concat(parts);
  });
}

} // namespace samp::compiler
