// Lists the best entries of one matrix, the source, and tells what a formula gives in the other
// columns, its tail. It knows of those only that the source is at most its last listed entry there.
#pragma once

#include "compiler/samp/rewrite/Rewriter.h"

namespace samp::compiler {

struct Tail {
  /// For each row: whether the whole tail equals the last listed entry. Null if that is never
  /// known.
  mlir::Value isFlat;
  /// Whether a mask has made that likely.
  bool isMasked = false;
  /// 1 if the formula rises with the source up to the last listed entry, -1 if it falls, or else 0.
  /// It does so, with no NaN on the way, in the rows where `isMonotone` holds.
  int slope = 0;
  mlir::Value isMonotone;
  bool isNonNegative = false;
  /// What a condition is expected to be in its tail, if only one is.
  std::optional<bool> expected;
};

/// A comparison of a matrix with a value for each row, with the matrix on its left.
struct Threshold {
  mlir::Value matrix;
  mlir::Value bound;
  mlir::arith::CmpFPredicate predicate;

  static std::optional<Threshold> of(mlir::Operation *op, Rewriter &r);
};

/// If an op edits or counts only the columns that a top-k picked: that top-k.
ir::TopkOp selectionListedBy(mlir::Operation *op);

class BestList {
public:
  BestList(Rewriter &r, mlir::Value source, int64_t length);

  [[nodiscard]] int64_t length() const { return ir::columnsOf(columns()); }
  /// In ascending order, so that ties among listed entries fall as they do in the row.
  [[nodiscard]] mlir::Value columns() const { return all_.columns; }

  /// A formula in the listed columns, in that of the source's best entry, and in that of its last.
  mlir::Value listed(mlir::Value formula) { return pick(formula, all_); }
  mlir::Value first(mlir::Value formula) { return pick(formula, first_); }
  mlir::Value last(mlir::Value formula) { return pick(formula, last_); }
  Tail tailOf(mlir::Value formula);

private:
  struct Picked {
    mlir::Value columns;
    llvm::DenseMap<mlir::Value, mlir::Value> known;
  };

  mlir::Value pick(mlir::Value formula, Picked &picked);
  Tail tailOfOp(mlir::Operation *op);
  void followStep(mlir::OpOperand *step, Tail &tail);
  void followThreshold(mlir::Value condition, const Threshold &threshold, Tail &tail);
  void followChoice(mlir::arith::SelectOp op, Tail &tail);
  void followAbsorbing(mlir::Operation *op, Tail &tail);
  Tail tailOfCut(row::UpToEndOp op);
  Tail tailOfEdit(mlir::Operation *op);

  Rewriter &r_;
  mlir::Value source_;
  Picked all_, first_, last_;
  llvm::DenseMap<mlir::Value, Tail> tails_;
};

} // namespace samp::compiler
