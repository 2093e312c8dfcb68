// Builds one stage from the ops of the whole program, each when it is first asked for.
#pragma once

#include "compiler/samp/shard/Layout.h"
#include "compiler/samp/shard/TensorBuilder.h"
#include "mlir/IR/IRMapping.h"

namespace samp::compiler {

class ShardBuilder : public TensorBuilder {
public:
  /// The stage's first arguments are the program's.
  ShardBuilder(const Layout &layout, mlir::func::FuncOp program, mlir::func::FuncOp stage);

  const Layout &layout;

  /// The stage's form of a value that is not sharded. Null gives null.
  Value whole(Value value);
  void define(Value value, Value inStage) { wholes_.map(value, inStage); }

  /// The shard's columns of a tensor as wide as the logits, without padding. An empty shard gets a
  /// column of zeros, so that ops need no case for it. Merges ignore its state.
  Value local(Value value);
  /// So many columns from the shard's first on.
  Value local(Value value, int64_t columns);

private:
  Value computeLocal(Value value, TensorType type);
  Value copy(mlir::Operation *op, mlir::IRMapping &operands);

  mlir::IRMapping wholes_;
  llvm::DenseMap<std::pair<Value, int64_t>, Value> locals_;
};

/// The results of a `row.softmax_stats`, from ops that users can write.
Values spellOutStats(TensorBuilder &b, mlir::Value x);

} // namespace samp::compiler
