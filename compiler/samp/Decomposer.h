// Builds the simplest form of ops from operands that are simplified already.
#pragma once

#include "dialect/Row/RowOps.h"
#include "dialect/Samp/SampOps.h"
#include "mlir/IR/Builders.h"

namespace samp::compiler {

using Values = llvm::SmallVector<mlir::Value>;

/// Beside building, it remembers which tensors are others under a map that keeps their order:
/// widening to f32, or subtracting a log-sum. Ops that pick entries work on the innermost of those,
/// so that rounding makes no ties, and map only what they have picked.
class Decomposer : public mlir::ImplicitLocOpBuilder {
public:
  using ImplicitLocOpBuilder::ImplicitLocOpBuilder;
  using Value = mlir::Value;
  using TensorType = mlir::TensorType;

  /// If false, it builds only ops that `samp-split` can merge over shards, or that users can write.
  bool hasWholeRows = true;

  /// The tensor whose order decides that of x.
  [[nodiscard]] Value innermost(Value x) const;
  /// x before any widening.
  [[nodiscard]] Value narrowest(Value x) const;

  Value widen(Value x);
  void noteWidened(Value wide, Value x) { images_[wide] = {x, {}}; }
  /// x less the log-sum of `logits`, as f32.
  Value normalize(Value x, Value logits);
  static bool isNormalized(Value value);
  /// The results of a `row.softmax_stats`.
  Values softmaxStats(Value logits, int64_t rows);
  /// The same values under a type that differs at most in whether its rows are static.
  Value cast(Value x, TensorType type);

  /// A result of `type`, from an op that only picks entries of x.
  using Pick = llvm::function_ref<Value(Value source, TensorType type)>;
  Value pickFrom(Value x, TensorType type, Pick pick);
  Value concat(mlir::ValueRange parts, TensorType type);
  Value gather(Value x, Value ids, TensorType type);
  Value perRow(Value x, TensorType type);
  Value countGe(Value x, Value y, mlir::Type type);
  struct TopkOptions {
    bool largest = true;
    bool sorted = true;
    Value lengths;
    Value starts;
    bool nanLast = false;
  };
  /// The values and the indices.
  Values topk(Value x, uint64_t k, mlir::TypeRange types, const TopkOptions &options);

  /// These tokens were drawn, and so are nearly always among the best few of their rows.
  void noteDrawn(Value tokens) { drawn_.insert(tokens); }

  /// Replaces an op that has just been built by its decomposition, and gives the results.
  Values expand(mlir::Operation *op);

private:
  /// `source` widened to f32 and, if there are `logits`, less their log-sum.
  struct Image {
    Value source;
    Value logits;
  };

  /// The same for the purposes of `countGe`, for which padding does not matter.
  [[nodiscard]] Image originOf(Value x) const;
  /// x, with -inf where the index is negative.
  Value padded(Value x, Value indices);

  llvm::DenseMap<Value, Image> images_;
  /// Tensors whose entries were picked from an image, but that are none as a whole.
  llvm::DenseMap<Value, Image> origins_;
  /// Drawn tokens, and the entries at them.
  llvm::DenseSet<Value> drawn_;
};

} // namespace samp::compiler
