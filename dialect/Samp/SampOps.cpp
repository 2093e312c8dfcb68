#include "dialect/Samp/SampOps.h"

#include "mlir/IR/Builders.h"

#include "dialect/Samp/SampDialect.cpp.inc"
#include "dialect/Samp/SampInterfaces.cpp.inc"

#define GET_OP_CLASSES
#include "dialect/Samp/SampOps.cpp.inc"

using namespace mlir;

namespace samp::ir {
namespace {

LogicalResult verifyName(Operation *op, NamedAttribute attribute) {
  if (attribute.getName() != kNameAttr)
    return op->emitError("unknown attribute ") << attribute.getName();
  auto name = dyn_cast<StringAttr>(attribute.getValue());
  if (!name || name.empty())
    return op->emitError("expected samp.name to be a non-empty string, but got ")
           << attribute.getValue();
  return success();
}

} // namespace

Type typeOf(DType dtype, MLIRContext *context) {
  Builder b(context);
  switch (dtype) {
  case DType::F32:
    return b.getF32Type();
  case DType::F16:
    return b.getF16Type();
  case DType::BF16:
    return b.getBF16Type();
  case DType::I32:
    return b.getI32Type();
  case DType::I64:
    return b.getI64Type();
  case DType::Bool:
    return b.getI1Type();
  }
  return {};
}

std::optional<DType> dtypeOf(Type element) {
  for (const DType dtype :
       {DType::F32, DType::F16, DType::BF16, DType::I32, DType::I64, DType::Bool})
    if (element == typeOf(dtype, element.getContext()))
      return dtype;
  return std::nullopt;
}

LogicalResult verifyTensor(Operation *op, Type type, const Twine &what) {
  auto fail = [&](const Twine &expected) -> LogicalResult {
    return op->emitOpError("expected ") << what << " " << expected << ", but got " << type;
  };
  auto tensor = dyn_cast<RankedTensorType>(type);
  if (!tensor || tensor.getRank() < 1 || tensor.getRank() > 2 || tensor.getEncoding())
    return fail("of shape [rows] or [rows, columns]");
  if (!dtypeOf(tensor.getElementType()))
    return fail("of f32, f16, bf16, i32, i64 or i1");
  if (tensor.getRank() == 2 && tensor.isDynamicDim(1))
    return fail("with a static number of columns");
  if (tensor.getRank() == 2 && tensor.getDimSize(1) > kMaxColumns)
    return fail("within the limit of " + Twine(kMaxColumns) + " columns");
  if (tensor.getDimSize(0) > kMaxRows)
    return fail("within the limit of " + Twine(kMaxRows) + " rows");
  return success();
}

void SampDialect::initialize() {
  addOperations<
#define GET_OP_LIST
#include "dialect/Samp/SampOps.cpp.inc"
      >();
}

LogicalResult SampDialect::verifyOperationAttribute(Operation *op, NamedAttribute attribute) {
  if (attribute.getName() != kVersionAttr)
    return op->emitError("unknown attribute ") << attribute.getName();
  auto version = dyn_cast<IntegerAttr>(attribute.getValue());
  if (!version || version.getValue().isZero() || version.getValue().ugt(kFormatVersion))
    return op->emitError("this build reads samp.version up to ")
           << kFormatVersion << ", but got " << attribute.getValue();
  return success();
}

LogicalResult SampDialect::verifyRegionArgAttribute(Operation *op, unsigned, unsigned,
                                                    NamedAttribute attribute) {
  return verifyName(op, attribute);
}

LogicalResult SampDialect::verifyRegionResultAttribute(Operation *op, unsigned, unsigned,
                                                       NamedAttribute attribute) {
  return verifyName(op, attribute);
}

} // namespace samp::ir
