#include "dialect/Samp/SampOps.h"

#include "mlir/Interfaces/FunctionInterfaces.h"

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

constexpr StringLiteral kSegmentsAttr = "operandSegmentSizes";

/// An op gains optional operands at its end, so earlier text in the generic form has fewer segment
/// sizes. This is registered in place of `Op`, and takes the missing ones as zero.
template <class Op>
struct WithShortSegments : Op {
  using Op::Op;
  using Properties = typename Op::Properties;

  static TypeID resolveTypeID() { return TypeID::get<Op>(); }

  static Attribute padded(StringRef name, Attribute value) {
    constexpr size_t kCount = std::tuple_size_v<decltype(Properties::operandSegmentSizes)>;
    const auto given = dyn_cast_if_present<DenseI32ArrayAttr>(value);
    if (!given || (name != kSegmentsAttr && name != "operand_segment_sizes"))
      return value;
    SmallVector<int32_t> sizes(given.asArrayRef());
    sizes.resize(std::max(sizes.size(), kCount));
    return DenseI32ArrayAttr::get(value.getContext(), sizes);
  }

  static LogicalResult setPropertiesFromAttr(Properties &properties, Attribute value,
                                             function_ref<InFlightDiagnostic()> emitError) {
    if (const auto given = dyn_cast<DictionaryAttr>(value)) {
      NamedAttrList fields;
      for (const NamedAttribute field : given)
        fields.append(field.getName(), padded(field.getName(), field.getValue()));
      value = fields.getDictionary(value.getContext());
    }
    return Op::setPropertiesFromAttr(properties, value, emitError);
  }

  static void setInherentAttr(Properties &properties, StringRef name, Attribute value) {
    Op::setInherentAttr(properties, name, padded(name, value));
  }
};

template <class... Ops>
void registerOps(Dialect &dialect) {
  (RegisteredOperationName::insert<std::conditional_t<
       Ops::template hasTrait<OpTrait::AttrSizedOperandSegments>(), WithShortSegments<Ops>, Ops>>(
       dialect),
   ...);
}

} // namespace

void completeOperandSegments(Operation *root) {
  root->walk([](DescribedOp op) {
    const auto given = op->getAttrOfType<DenseI32ArrayAttr>(kSegmentsAttr);
    if (!given || !op->hasTrait<OpTrait::AttrSizedOperandSegments>() ||
        llvm::count(given.asArrayRef(), 0) != given.size() || op->getNumOperands() > given.size())
      return;
    SmallVector<int32_t> sizes(op->getNumOperands(), 1);
    sizes.resize(given.size());
    op->setAttr(kSegmentsAttr, DenseI32ArrayAttr::get(op->getContext(), sizes));
  });
}

int64_t mostColumnsOf(Value tensor) {
  if (!hasDynamicWidth(tensor))
    return columnsOf(tensor);
  if (Operation *view = tensor.getDefiningOp())
    return hasDynamicWidth(view->getOperand(0)) ? mostColumnsOf(view->getOperand(0))
                                                : ops::kMaxHistory;
  auto argument = cast<BlockArgument>(tensor);
  auto most = cast<FunctionOpInterface>(argument.getOwner()->getParentOp())
                  .getArgAttrOfType<IntegerAttr>(argument.getArgNumber(), kMaxColumnsAttr);
  return most ? static_cast<int64_t>(most.getValue().getZExtValue()) : ops::kMaxHistory;
}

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

LogicalResult verifyTensor(Operation *op, Type type, const Twine &what, bool mayHaveDynamicWidth) {
  auto fail = [&](const Twine &expected) {
    return op->emitOpError("expected ") << what << " " << expected << ", but got " << type;
  };
  auto tensor = dyn_cast<RankedTensorType>(type);
  if (!tensor || tensor.getRank() < 1 || tensor.getRank() > 2 || tensor.getEncoding())
    return fail("of shape [rows] or [rows, columns]");
  if (!dtypeOf(tensor.getElementType()))
    return fail("of f32, f16, bf16, i32, i64 or i1");
  if (tensor.getRank() == 2 && tensor.isDynamicDim(1) && !mayHaveDynamicWidth)
    return fail("with a static number of columns") << "; " << kDynamicWidthRule;
  if (tensor.getRank() == 2 && tensor.getDimSize(1) > kMaxColumns)
    return fail("within the limit of " + Twine(kMaxColumns) + " columns");
  if (tensor.getDimSize(0) > kMaxRows)
    return fail("within the limit of " + Twine(kMaxRows) + " rows");
  return success();
}

void SampDialect::initialize() {
  registerOps<
#define GET_OP_LIST
#include "dialect/Samp/SampOps.cpp.inc"
      >(*this);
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
  if (attribute.getName() != kMaxColumnsAttr)
    return verifyName(op, attribute);
  auto most = dyn_cast<IntegerAttr>(attribute.getValue());
  if (!most || !most.getType().isInteger(64) || most.getValue().isZero() ||
      most.getValue().ugt(kMaxColumns))
    return op->emitError("expected samp.max_columns to be 1 to ")
           << kMaxColumns << ", but got " << attribute.getValue();
  return success();
}

LogicalResult SampDialect::verifyRegionResultAttribute(Operation *op, unsigned, unsigned result,
                                                       NamedAttribute attribute) {
  auto function = dyn_cast<FunctionOpInterface>(op);
  if (attribute.getName() != kOverwritesAttr || !function)
    return verifyName(op, attribute);
  auto argument = dyn_cast<IntegerAttr>(attribute.getValue());
  if (!argument || !argument.getType().isInteger(64) ||
      argument.getValue().uge(function.getNumArguments()) ||
      function.getArgumentTypes()[argument.getInt()] != function.getResultTypes()[result])
    return op->emitError("expected samp.overwrites to number an argument of the result's type, "
                         "but got ")
           << attribute.getValue();
  return success();
}

} // namespace samp::ir
