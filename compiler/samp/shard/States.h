// A stage's state is one matrix of i32, so that one all-gather moves all its fields.
#pragma once

#include "compiler/samp/shard/ShardBuilder.h"

namespace samp::compiler {

/// Where a tensor lies in a state. An i64 takes two runs of words, the low halves first.
struct Field {
  mlir::TensorType type;
  int64_t offset;
};

class StateWriter {
public:
  explicit StateWriter(TensorBuilder &builder) : b_(builder) {}

  llvm::SmallVector<Field> add(mlir::ValueRange tensors);
  mlir::Value finish() { return b_.concat(words_); }

private:
  TensorBuilder &b_;
  Values words_;
  int64_t columns_ = 0;
};

/// Some fields of the states of all shards.
class States {
public:
  States(ShardBuilder &builder, mlir::ValueRange states, llvm::ArrayRef<Field> fields)
      : b_(builder), states_(states), fields_(fields) {}

  /// One shard's field, in the type that it had.
  [[nodiscard]] mlir::Value of(size_t shard, size_t field) const;
  /// A matrix with all shards' fields in order. Each gives at most as many columns as it has, so
  /// an empty one gives none.
  [[nodiscard]] mlir::Value sideBySide(size_t field) const;

private:
  /// `read` gives the words from an offset on.
  mlir::Value decode(const Field &field, llvm::function_ref<mlir::Value(int64_t)> read) const;

  ShardBuilder &b_;
  mlir::ValueRange states_;
  llvm::ArrayRef<Field> fields_;
};

} // namespace samp::compiler
