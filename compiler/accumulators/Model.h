// How a file of this folder gives its op the interfaces of an accumulator.
#pragma once

#include "compiler/kernel/Interfaces.h"
#include "compiler/vector/Accumulator.h"

namespace samp::compiler {

/// Makes a guarded accumulator work also where another's guard holds, or always if that has none.
template <class Op>
void widenGuard(Op op, mlir::Value other) {
  if (!op.getGuard())
    return;
  Emitter e(op->getParentOp());
  op.getGuardMutable().assign(other ? e(op.getGuard()) | e(other) : e.i1(true));
}

/// A `Description` derives from this, and has these as static members:
///
///   AccumulatorTraits traits(Op op);
///   std::string describe(Op op, const Plan &plan);
///   std::unique_ptr<Accumulator> lower(Op op, const SweepContext &sweep);
///
/// It may replace `answerFor`, which need not know of equal accumulators, and may widen its
/// op's guard.
template <class Description, class Op>
struct AccumulatorModel {
  static Vals answerFor(Op, mlir::Operation *, const Vals &) { return {}; }

  static void attach(mlir::MLIRContext &context) {
    Op::template attachInterface<Described, Lowered>(context);
  }

private:
  struct Described : DescribedAccumulator::ExternalModel<Described, Op> {
    AccumulatorTraits traits(mlir::Operation *op) const { return Description::traits(Op(op)); }
    std::string describe(mlir::Operation *op, const Plan &plan) const {
      return Description::describe(Op(op), plan);
    }
    Vals answerFor(mlir::Operation *op, mlir::Operation *other, const Vals &own) const {
      return Description::answerFor(Op(op), other, own);
    }
  };

  struct Lowered : LoweredAccumulator::ExternalModel<Lowered, Op> {
    std::unique_ptr<Accumulator> lower(mlir::Operation *op, const SweepContext &sweep) const {
      return Description::lower(Op(op), sweep);
    }
  };
};

} // namespace samp::compiler
