// How a file of this folder gives its ops the interfaces of compiler/samp/Interfaces.td. Each takes
// a function whose first parameter is the op.
#pragma once

#include "compiler/samp/Decomposer.h"
#include "compiler/samp/Interfaces.h"
#include "compiler/samp/RowEvaluator.h"

namespace samp::compiler {

template <auto Function>
using OpOf = llvm::function_traits<decltype(Function)>::template arg_t<0>;

/// `Values decompose(Op, Decomposer &)`
template <auto Decompose>
void attachDecomposition(mlir::MLIRContext &context) {
  using Op = OpOf<Decompose>;
  struct Model : DecomposedOp::ExternalModel<Model, Op> {
    Values decompose(mlir::Operation *op, Decomposer &decomposer) const {
      return Decompose(Op(op), decomposer);
    }
  };
  Op::template attachInterface<Model>(context);
}

/// `Val evaluate(Op, RowEvaluator &, Place)`
template <auto Evaluate, Indexing How = Indexing::Computed>
void attachEvaluation(mlir::MLIRContext &context) {
  using Op = OpOf<Evaluate>;
  struct Model : EvaluatedOp::ExternalModel<Model, Op> {
    Val evaluate(mlir::Operation *op, RowEvaluator &row, mlir::OpResult result, Val column) const {
      return Evaluate(Op(op), row, Place{result, column});
    }
    Indexing indexing(mlir::Operation *) const { return How; }
  };
  Op::template attachInterface<Model>(context);
}

/// `Vals sweep(Op, RowEvaluator &)`
template <auto Sweep>
void attachSweep(mlir::MLIRContext &context) {
  using Op = OpOf<Sweep>;
  struct Model : SweptOp::ExternalModel<Model, Op> {
    Vals sweep(mlir::Operation *op, RowEvaluator &row) const { return Sweep(Op(op), row); }
  };
  Op::template attachInterface<Model>(context);
}

inline constexpr auto kInlinesAll = [](mlir::Operation *, mlir::OpOperand &) { return true; };
inline constexpr auto kAlways = [](mlir::Operation *) { return true; };

/// `void build(Op, ProgramState &, ArrayRef<int>)`, and perhaps `bool inlines(Op, OpOperand &)` and
/// `bool hasOwnLaunches(Op)`
template <auto Build, auto Inlines = [](OpOf<Build>, mlir::OpOperand &) { return false; },
          auto HasOwnLaunches = kAlways, bool SplitsRows = false>
void attachKernels(mlir::MLIRContext &context) {
  using Op = OpOf<Build>;
  struct Model : RaggedOp::ExternalModel<Model, Op> {
    bool hasOwnLaunches(mlir::Operation *op) const { return HasOwnLaunches(Op(op)); }
    bool splitsRows(mlir::Operation *) const { return SplitsRows; }
    void build(mlir::Operation *op, ProgramState &program, llvm::ArrayRef<int> buffers) const {
      Build(Op(op), program, buffers);
    }
    bool inlines(mlir::Operation *op, mlir::OpOperand &operand) const {
      return Inlines(Op(op), operand);
    }
  };
  Op::template attachInterface<Model>(context);
}

} // namespace samp::compiler
