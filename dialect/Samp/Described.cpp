// Verifies an op, and groups its rows, by its description.
#include "dialect/Samp/Request.h"
#include "dialect/Samp/SampOps.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

namespace samp::ir {
namespace {

/// An operand or result with its part of the description.
struct Member {
  std::string_view name;
  ops::Shape shape;
  Value value;
};

int rankOf(Value value) {
  return isa<RankedTensorType>(value.getType()) ? static_cast<int>(tensorType(value).getRank()) : 0;
}

/// Of two alternatives, the one that has the operand's rank gets it.
ValueRange valuesOf(DescribedOp op, const ops::InputSpec &spec) {
  const ValueRange values = op.getOperandsAt(spec.operand);
  if (!spec.alternative.empty() && spec.shape.isMatrix() != (rankOf(values.front()) == 2))
    return {};
  return values;
}

std::vector<Member> membersOf(DescribedOp op) {
  std::vector<Member> members;
  for (const ops::InputSpec &spec : op.getSpec().inputs)
    for (const Value value : valuesOf(op, spec))
      members.push_back({spec.name, spec.shape, value});
  for (const auto &[spec, value] : llvm::zip(op.getSpec().outputs, op->getResults()))
    members.push_back({spec.name, spec.shape, value});
  return members;
}

/// For a value that has passed `verifyTypes`.
ops::RowType rowTypeOf(Value value) {
  const int rank = rankOf(value);
  return {dtypeOf(getElementTypeOrSelf(value)).value_or(DType::F32), rank,
          rank == 2 ? columnsOrDynamic(value) : 1};
}

template <class... Parts>
LogicalResult reject(Operation *op, StringRef name, Parts &&...parts) {
  InFlightDiagnostic error = op->emitOpError() << name << ": expected ";
  (error.append(std::forward<Parts>(parts)), ...);
  return error;
}

LogicalResult verifyTypes(DescribedOp op) {
  for (const auto &[name, shape, value] : membersOf(op)) {
    const Type type = value.getType();
    if (shape.maxRank == 0 && !dtypeOf(type))
      return reject(op, name, "a scalar of f32, f16, bf16, i32, i64 or i1, got ", type);
    if (shape.maxRank > 0 && failed(verifyTensor(op, type, "'" + Twine(name) + "' to be a tensor",
                                                 shape.columns.mayBeDynamic)))
      return failure();
  }
  return success();
}

LogicalResult readInputs(DescribedOp op, ops::Request &request) {
  for (auto [spec, type] : llvm::zip(op.getSpec().inputs, request.inputs)) {
    if (spec.joinsMany && valuesOf(op, spec).empty())
      type = {rowTypeOf(op->getResult(0)).dtype, 2, 0};
    for (const Value value : valuesOf(op, spec)) {
      ops::RowType given = rowTypeOf(value);
      if (!spec.shape.axis && given.rank == 1) {
        const bool isDynamic = tensorType(value).isDynamicDim(0);
        if (isDynamic && !hasDynamicWidth(op->getResult(0)))
          return reject(op, spec.name, "a static length, got ", value.getType());
        given.cols = isDynamic ? kDynamicCols : tensorType(value).getDimSize(0);
      }
      if (const Status status = request.addInput(spec.name, given); !status.ok())
        return op->emitOpError(status.message());
    }
  }
  return success();
}

LogicalResult readAttributes(DescribedOp op, ops::Request &request) {
  // MLIR would keep a misspelt attribute without a word.
  for (const NamedAttribute attribute : op->getDiscardableAttrs())
    if (!attribute.getName().strref().contains('.'))
      return op->emitOpError("expected only its own attributes, but got ") << attribute.getName();
  const ops::Op &described = op.getSpec();
  for (auto [spec, value] : llvm::zip(described.attributes, request.attributes)) {
    const auto given = dyn_cast_if_present<TypedAttr>(op->getAttr(StringRef(spec.name)));
    if (!given)
      continue;
    if (!spec.like.empty()) {
      const Type type = elementType(
          valuesOf(op, described.inputs[ops::indexOf(described.inputs, spec.like)]).front());
      if (!isa<IntegerAttr, FloatAttr>(given) || given.getType() != type)
        return reject(op, spec.name, "a number of type ", type, ", got ", given);
    }
    if (const auto flag = dyn_cast<BoolAttr>(given))
      value = int64_t{flag.getValue()};
    else if (const auto integer = dyn_cast<IntegerAttr>(given))
      value = integer.getInt();
    else
      value = cast<FloatAttr>(given).getValueAsDouble();
  }
  return success();
}

std::string countOf(int64_t cols) {
  return cols == kDynamicCols ? "a dynamic number of" : std::to_string(cols);
}

LogicalResult verifyResults(DescribedOp op, ArrayRef<ops::RowType> expected) {
  const std::span<const ops::OutputSpec> specs = op.getSpec().outputs;
  if (op->getNumResults() != expected.size())
    return op->emitOpError("expected ")
           << expected.size() << " results "
           << (expected.size() == specs.size() ? "with " : "without ")
           << StringRef(specs.back().onlyWith) << ", got " << op->getNumResults();
  for (const auto &[spec, type, result] : llvm::zip(specs, expected, op->getResults())) {
    const ops::RowType given = rowTypeOf(result);
    if (given.dtype != type.dtype)
      return reject(op, spec.name, nameOf(type.dtype), ", got ", nameOf(given.dtype));
    if (given.rank != type.rank)
      return reject(op, spec.name, "rank ", type.rank, ", got rank ", given.rank);
    if (given.cols != type.cols)
      return reject(op, spec.name, countOf(type.cols), type.cols == 1 ? " column" : " columns",
                    ", got ",
                    given.cols == kDynamicCols ? "a dynamic number" : countOf(given.cols));
  }
  return success();
}

/// A dynamic row count matches any other, and is checked at launch.
LogicalResult verifyRows(DescribedOp op) {
  const std::vector<Member> members = membersOf(op);
  const auto rowsOf = [](const Member &member) { return tensorType(member.value).getDimSize(0); };
  std::array<const Member *, ops::kAxes> firsts{};
  for (const Member &member : members) {
    if (!member.shape.axis || ShapedType::isDynamic(rowsOf(member)))
      continue;
    const Member *&first = firsts[member.shape.group()];
    if (!first)
      first = &member;
    if (rowsOf(member) != rowsOf(*first))
      return reject(op, member.name, rowsOf(*first), rowsOf(*first) == 1 ? " row" : " rows",
                    ", as ", StringRef(first->name), " has, got ", rowsOf(member));
  }
  return success();
}

} // namespace

const ops::Op &specOf(Operation *op) {
  return ops::dialectOps()[ops::indexOf(ops::dialectOps(), op->getName().stripDialect())];
}

LogicalResult verifyDescribed(Operation *operation) {
  auto op = cast<DescribedOp>(operation);
  ops::Request request(op.getSpec());
  if (failed(verifyTypes(op)) || failed(readInputs(op, request)) ||
      failed(readAttributes(op, request)))
    return failure();
  for (auto [type, result] : llvm::zip(request.indexTypes, op->getResults()))
    type = rowTypeOf(result).dtype;
  request.freeResult = rowTypeOf(op->getResult(0));
  const Result<ops::Checked> checked = ops::check(request);
  if (!checked.ok())
    return op->emitOpError(checked.status().message());
  return success(succeeded(verifyResults(op, checked->outputs)) && succeeded(verifyRows(op)));
}

SmallVector<SmallVector<Value>> DescribedOp::getRowGroups() {
  SmallVector<SmallVector<Value>> groups(ops::kAxes);
  for (const Member &member : membersOf(*this))
    if (member.shape.axis)
      groups[member.shape.group()].push_back(member.value);
  return groups;
}

std::optional<int> DescribedOp::getFill(unsigned result) { return getSpec().outputs[result].fill; }

} // namespace samp::ir
