// What a law builds with. A law holds for real numbers, and so only guesses at an op's results. It
// also states what a row must meet for the guess to be right, and other rows run the op as written.
#pragma once

#include "compiler/samp/Literals.h"
#include "compiler/samp/rewrite/Phases.h"
#include "compiler/samp/shard/TensorBuilder.h"

namespace samp::compiler {

/// A tensor before any widening.
mlir::Value unwidened(mlir::Value tensor);

/// Has `--explain` name a law, with the line of the op that it was applied to.
void noteRewrite(mlir::Operation *op, llvm::StringRef law);
void eraseDeadOps(mlir::func::FuncOp program);
/// A law may read entries out of turn, after a result that overwrites an argument has their place.
bool mayRewrite(mlir::func::FuncOp program);

class Rewriter : public TensorBuilder {
public:
  using Predicate = mlir::arith::CmpFPredicate;

  /// Builds after the op. Its guess may wait for fewer than `phases` wide passes.
  Rewriter(mlir::Operation *op, int phases);

  /// Whether a value is known too late for the guess's pass over the row.
  bool isLate(Value value) { return phases_.before(value) >= late_; }
  /// Whether all columns of a row are known to hold one value.
  bool isRowValue(Value tensor);
  /// That value, as a vector.
  Value rowValue(Value tensor);
  /// If x is a choice between some value and zero, by an early mask: that operand.
  mlir::OpOperand *maskedOperand(Value x);

  /// An op on these operands in place of its own. An elementwise op takes their shape.
  mlir::Operation *redo(mlir::Operation *op, mlir::ValueRange operands);
  /// An elementwise formula with its late parts replaced, or null if one remains. `replacement`
  /// gives null for an op that it does not know.
  Value madeEarly(Value formula, llvm::function_ref<Value(mlir::Operation *)> replacement);
  /// A row's value in the shape of `like`.
  Value spread(Value value, Value like);
  Value column(Value x, int64_t index);
  Value largest(Value x);
  /// For the ops that have shortcuts. It builds where this does.
  Decomposer decomposer();

  Value number(double value) { return filled(floats_, value); }
  /// In these three, null stands for a zero or a one that is left out.
  Value add(Value left, Value right);
  Value subtract(Value left, Value right);
  Value multiply(Value left, Value right);
  /// In these two, null stands for a condition that is left out.
  Value both(Value left, Value right);
  Value either(Value left, Value right);
  Value negation(Value condition) {
    return make<mlir::arith::XOrIOp>(condition, filledLike(condition, 1));
  }
  Value compare(Predicate predicate, Value x, Value y) {
    return make<mlir::arith::CmpFOp>(predicate, x, y);
  }
  Value equals(Value x, double number) { return compare(Predicate::OEQ, x, filledLike(x, number)); }
  Value size(Value x) { return make<mlir::math::AbsFOp>(x); }
  Value isBelow(Value x, Value y) { return make<mlir::arith::CmpFOp>(Predicate::OLT, x, y); }
  /// Whether |x| is at most `factor` |y|.
  Value isWithin(Value x, double factor, Value y);

  /// Takes a bool for each row, or for each of a few columns.
  void require(Value condition);
  void requireFinite(Value x) { require(make<mlir::math::IsFiniteOp>(x)); }
  /// Gives the op's users these results, in the rows that meet all requirements.
  void guess(mlir::ValueRange results);

private:
  mlir::Operation *op_;
  int late_;
  Phases phases_;
  TensorType floats_;
  Value isSound_;
  llvm::DenseMap<Value, bool> areRowValues_;
  llvm::DenseMap<Value, Value> rowValues_;
};

/// Each guesses at the op's results and says so, or else leaves only ops that nothing uses.
bool selectBeforeMonotone(mlir::Operation *op, Rewriter &r);
bool dropRowConstant(mlir::Operation *op, Rewriter &r);
bool factorSum(mlir::Operation *op, Rewriter &r);
bool recenterSquares(mlir::Operation *op, Rewriter &r);
bool narrowToBest(mlir::Operation *op, Rewriter &r);
bool narrowToMany(mlir::Operation *op, Rewriter &r);

void sumLateMeans(mlir::func::FuncOp program);

} // namespace samp::compiler
