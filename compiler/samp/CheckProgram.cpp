#include "compiler/Passes.h"
#include "compiler/samp/Elementwise.h"
#include "dialect/Samp/SampOps.h"
#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;

namespace samp::compiler {

#define GEN_PASS_DEF_SAMPCHECKPROGRAM
#include "compiler/Passes.h.inc"

namespace {

/// It bounds the stack and the time that compiling takes.
constexpr size_t kMaxOps = 4096;
/// Each takes 16 bytes of a kernel's 4 KiB of parameters.
constexpr size_t kMaxTensors = 64;

LogicalResult checkSignature(func::FuncOp function) {
  if (function.isExternal() || !function.getBody().hasOneBlock())
    return function.emitOpError("expected a body of one block");
  if (function.getNumResults() == 0)
    return function.emitOpError("expected at least one result");
  const size_t tensors = function.getNumArguments() + function.getNumResults();
  if (tensors > kMaxTensors)
    return function.emitError("the program has ")
           << tensors << " arguments and results; the limit is " << kMaxTensors;
  for (auto [index, type] : llvm::enumerate(function.getArgumentTypes()))
    if (failed(ir::verifyTensor(function, type, "argument " + Twine(index) + " to be a tensor",
                                /*mayHaveDynamicWidth=*/true)))
      return failure();
  for (BlockArgument argument : function.getArguments())
    if (function.getArgAttr(argument.getArgNumber(), ir::kMaxColumnsAttr) &&
        !ir::hasDynamicWidth(argument))
      return function.emitOpError(
                 "expected samp.max_columns only where the width is dynamic, but argument ")
             << argument.getArgNumber() << " is " << argument.getType();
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
  for (Value operand : llvm::make_filter_range(op->getOperands(), ir::hasDynamicWidth))
    if (failed(ir::verifyTensor(op, operand.getType(), "an operand")))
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
      return function.emitError("the program has ") << ops << " ops; the limit is " << kMaxOps;
    return success(
        llvm::all_of(function.front(), [](Operation &op) { return succeeded(checkOp(&op)); }));
  }
};

} // namespace
} // namespace samp::compiler
