#include "compiler/samp/Subset.h"

#include "compiler/Passes.h"
#include "dialect/Samp/SampOps.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

namespace samp::compiler {

#define GEN_PASS_DEF_SAMPCHECKPROGRAM
#include "compiler/Passes.h.inc"

namespace {

/// Lowering recurses along the program's longest chain, so this bounds its stack and its time.
constexpr size_t kMaxOps = 1024;
/// Each takes 16 bytes of a kernel's 4 KiB of parameters.
constexpr size_t kMaxTensors = 64;

LogicalResult checkSignature(func::FuncOp function) {
  if (function.isExternal() || !function.getBody().hasOneBlock())
    return function.emitOpError("expected a body of one block");
  if (function.getNumResults() == 0)
    return function.emitOpError("expected at least one result");
  const size_t tensors = function.getNumArguments() + function.getNumResults();
  if (tensors > kMaxTensors)
    return function.emitOpError("has ")
           << tensors << " arguments and results; the limit is " << kMaxTensors;
  for (auto [index, type] : llvm::enumerate(function.getArgumentTypes()))
    if (failed(ir::verifyTensor(function, type, "argument " + Twine(index) + " to be a tensor")))
      return failure();
  for (auto [index, type] : llvm::enumerate(function.getResultTypes()))
    if (failed(ir::verifyTensor(function, type, "result " + Twine(index) + " to be a tensor")))
      return failure();
  return success();
}

LogicalResult checkOp(Operation *op) {
  if (isa<func::ReturnOp>(op) || isa_and_present<ir::SampDialect>(op->getDialect()))
    return success();
  if (!isSupportedElementwise(op) && !isa<arith::ConstantOp>(op))
    return op->emitOpError("is not supported: programs use samp ops, and the elementwise arith "
                           "and math ops that docs/ops.md lists");
  if (auto truncate = dyn_cast<arith::TruncFOp>(op); truncate && truncate.getRoundingmode())
    return op->emitOpError("is supported only with the default rounding");
  Type type = op->getResult(0).getType();
  if (type.isIntOrIndexOrFloat())
    type = RankedTensorType::get({1}, type);
  if (failed(ir::verifyTensor(op, type, "a scalar or tensor")))
    return failure();
  if (auto constant = dyn_cast<arith::ConstantOp>(op))
    if (!isa<IntegerAttr, FloatAttr, SplatElementsAttr>(constant.getValue()))
      return op->emitOpError("must hold one value; pass other tensors as arguments");
  return success();
}

struct SampCheckProgram : impl::SampCheckProgramBase<SampCheckProgram> {
  void runOnOperation() override {
    if (failed(check(getOperation())))
      signalPassFailure();
  }

  static LogicalResult check(func::FuncOp function) {
    if (failed(checkSignature(function)))
      return failure();
    const size_t ops = function.front().getOperations().size() - 1;
    if (ops > kMaxOps)
      return function.emitOpError("has ") << ops << " ops; the limit is " << kMaxOps;
    return success(
        llvm::all_of(function.front(), [](Operation &op) { return succeeded(checkOp(&op)); }));
  }
};

/// Moves operands for which LLVM leaves the result undefined, or traps, into the defined range.
void makeDefined(Operation *op, Vals &operands) {
  Type result = getElementTypeOrSelf(op->getResult(0));
  const unsigned bits = result.getIntOrFloatBitWidth();
  if (isa<arith::ShLIOp, arith::ShRSIOp, arith::ShRUIOp>(op)) {
    operands[1] = operands[1] & (bits - 1);
  } else if (isa<arith::DivUIOp, arith::RemUIOp>(op)) {
    operands[1] = max(operands[1], 1);
  } else if (isa<arith::DivSIOp, arith::RemSIOp>(op)) {
    const Val lowest = operands[0].equals(llvm::minIntN(bits));
    const Val overflows = lowest & operands[1].equals(-1);
    operands[1] = select(~(overflows | operands[1].equals(0)), operands[1], 1);
  }
}

/// Saturates, and turns NaN into 0.
template <class Op>
Val toInteger(Val value, Type integer) {
  constexpr bool kSigned = std::same_as<Op, arith::FPToSIOp>;
  Emitter &e = value.emitter();
  const unsigned bits = integer.getIntOrFloatBitWidth() - (kSigned ? 1 : 0);
  const float range = std::ldexp(1.0F, static_cast<int>(bits));
  const Val x = value.to(e.getF32Type());
  const Val inside =
      e.make<Op>(integer, clamp(x, kSigned ? -range : 0, std::nextafter(range, 0.0F)));
  const Val saturated = select(x < range, inside, bits == 0 ? 0 : llvm::maxUIntN(bits));
  return select(x.equals(x), saturated, 0);
}

} // namespace

bool isSupportedElementwise(Operation *op) {
  using namespace arith;
  using namespace math;
  return isa<AddFOp, SubFOp, MulFOp, DivFOp, NegFOp, MaximumFOp, MinimumFOp, MaxNumFOp, MinNumFOp,
             CmpFOp, CmpIOp, SelectOp, AddIOp, SubIOp, MulIOp, DivSIOp, DivUIOp, RemSIOp, RemUIOp,
             AndIOp, OrIOp, XOrIOp, ShLIOp, ShRSIOp, ShRUIOp, MaxSIOp, MinSIOp, MaxUIOp, MinUIOp,
             ExtFOp, TruncFOp, ExtSIOp, ExtUIOp, TruncIOp, SIToFPOp, UIToFPOp, FPToSIOp, FPToUIOp,
             BitcastOp, AbsFOp, AbsIOp, ExpOp, Exp2Op, ExpM1Op, LogOp, Log2Op, Log10Op, Log1pOp,
             SqrtOp, RsqrtOp, TanhOp, PowFOp, ErfOp, FloorOp, CeilOp, math::TruncOp, RoundOp,
             RoundEvenOp, FmaOp, CopySignOp, IsNaNOp, IsInfOp, IsFiniteOp>(op);
}

Val applyElementwise(Emitter &e, Operation *op, Vals operands) {
  if (isa<arith::FPToSIOp, arith::FPToUIOp>(op))
    return (isa<arith::FPToSIOp>(op)
                ? toInteger<arith::FPToSIOp>
                : toInteger<arith::FPToUIOp>)(operands.front(),
                                              getElementTypeOrSelf(op->getResult(0)));
  makeDefined(op, operands);
  OperationState state(op->getLoc(), op->getName());
  state.addOperands(Emitter::raw(operands));
  state.addTypes(getElementTypeOrSelf(op->getResult(0)));
  if (Attribute predicate = op->getAttr("predicate"); isa<arith::CmpFOp, arith::CmpIOp>(op))
    state.addAttribute("predicate", predicate);
  return e(e.OpBuilder::create(state)->getResult(0));
}

} // namespace samp::compiler
