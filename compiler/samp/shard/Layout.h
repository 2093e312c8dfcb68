// Which columns each shard has, and which tensors of a program are cut that way.
#pragma once

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "samp/sharding.h"
#include "samp/status.h"

namespace samp::compiler {

struct Layout {
  struct Shard {
    int64_t first;
    /// Without its padding, and with it.
    int64_t columns;
    int64_t width;
  };

  int64_t total = 0;
  std::vector<Shard> shards;
  int index = 0;
  /// The sharded arguments, and what is computed from them column by column.
  llvm::DenseSet<mlir::Value> sharded;

  /// Whether a sharding suits a function, as `of` needs.
  static Status check(mlir::func::FuncOp function, const Sharding &sharding);
  static Layout of(mlir::func::FuncOp function, const Sharding &sharding);

  [[nodiscard]] const Shard &own() const { return shards[index]; }
  /// The most columns of any shard.
  [[nodiscard]] int64_t widest() const;

  [[nodiscard]] bool isAsWide(mlir::Value value) const;
  [[nodiscard]] bool readsShards(mlir::Operation *op) const;
  /// Whether an op's results come from an exchange of states.
  [[nodiscard]] bool isMerged(mlir::Operation *op) const;
  [[nodiscard]] bool needsWholeRows(mlir::Operation *op) const;
  /// Whether it has an entry for each column of the logits, and not just as many by chance.
  [[nodiscard]] bool spansRow(mlir::Value value) const;

private:
  llvm::DenseSet<mlir::Value> selections_;
};

} // namespace samp::compiler
