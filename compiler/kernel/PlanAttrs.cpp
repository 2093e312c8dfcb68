#include "compiler/kernel/PlanAttrs.h"

#include "compiler/kernel/SweepShape.h"
#include "llvm/ADT/StringExtras.h"

using namespace mlir;

namespace samp::compiler {
namespace {

constexpr StringLiteral kNameAttr = "row.program";
constexpr StringLiteral kExtentsAttr = "row.extents";
constexpr StringLiteral kBuffersAttr = "row.buffers";
constexpr int64_t kDynamic = -1;
constexpr std::array<StringLiteral, 3> kRoles{"input", "output", "scratch"};

Attribute encode(Builder &b, const Buffer &buffer) {
  NamedAttrList fields;
  fields.set("name", b.getStringAttr(buffer.name));
  fields.set("role", b.getStringAttr(kRoles.at(static_cast<size_t>(buffer.role))));
  fields.set("dtype", b.getStringAttr(nameOf(buffer.dtype)));
  fields.set("extent", b.getI64IntegerAttr(buffer.extent));
  if (buffer.rank == 2)
    fields.set("cols", b.getI64IntegerAttr(buffer.cols));
  if (buffer.hasDynamicWidth()) {
    fields.set("width_extent", b.getI64IntegerAttr(buffer.widthExtent));
    fields.set("max_cols", b.getI64IntegerAttr(buffer.maxCols));
  }
  if (buffer.contiguous)
    fields.set("contiguous", b.getUnitAttr());
  if (buffer.fill)
    fields.set("fill", b.getI64IntegerAttr(*buffer.fill));
  if (buffer.overwrites)
    fields.set("overwrites", b.getI64IntegerAttr(*buffer.overwrites));
  return fields.getDictionary(b.getContext());
}

Buffer decode(DictionaryAttr fields) {
  auto text = [&](StringRef name) { return fields.getAs<StringAttr>(name).getValue(); };
  Buffer buffer;
  buffer.name = text("name");
  buffer.role = static_cast<Role>(llvm::find(kRoles, text("role")) - kRoles.begin());
  for (DType type : {DType::F32, DType::F16, DType::BF16, DType::I32, DType::I64, DType::Bool})
    if (text("dtype") == nameOf(type))
      buffer.dtype = type;
  buffer.extent = static_cast<int>(fields.getAs<IntegerAttr>("extent").getInt());
  if (auto cols = fields.getAs<IntegerAttr>("cols")) {
    buffer.rank = 2;
    buffer.cols = cols.getInt();
  }
  if (auto width = fields.getAs<IntegerAttr>("width_extent"))
    buffer.widthExtent = static_cast<int>(width.getInt());
  if (auto most = fields.getAs<IntegerAttr>("max_cols"))
    buffer.maxCols = most.getInt();
  buffer.contiguous = fields.contains("contiguous");
  if (auto fill = fields.getAs<IntegerAttr>("fill"))
    buffer.fill = static_cast<int>(fill.getInt());
  if (auto input = fields.getAs<IntegerAttr>("overwrites"))
    buffer.overwrites = static_cast<int>(input.getInt());
  return buffer;
}

Kernel describe(func::FuncOp function) {
  Kernel kernel;
  kernel.name = function.getName();
  kernel.extent = static_cast<int>(intAttrOr(function, kExtentAttr, 0));
  kernel.rowsPerUnit = intAttrOr(function, kRowsPerUnitAttr, 1);
  for (Value argument : function.getArguments())
    if (const std::optional<int> buffer = bufferOf(argument))
      kernel.buffers.push_back(*buffer);
  auto noteWide = [&](Operation *access, Value accessed) {
    auto sweep = dyn_cast<row::SweepOp>(access->getParentOp());
    const std::optional<int> buffer = bufferOf(accessed);
    if (sweep && buffer && !llvm::is_contained(kernel.wideBuffers, *buffer) && packWidth(sweep) > 1)
      kernel.wideBuffers.push_back(*buffer);
  };
  function.walk([&](row::LoadOp load) {
    if (isStream(load))
      noteWide(load, load.getBuffer());
  });
  function.walk([&](row::StoreOp store) { noteWide(store, store.getBuffer()); });
  return kernel;
}

} // namespace

DType dtypeOf(Type element) {
  if (isa<FloatType>(element))
    return element.isF32() ? DType::F32 : element.isF16() ? DType::F16 : DType::BF16;
  return element.isInteger(32) ? DType::I32 : element.isInteger(64) ? DType::I64 : DType::Bool;
}

void writePlan(ModuleOp module, const Plan &plan) {
  Builder b(module.getContext());
  module->setAttr(kNameAttr, b.getStringAttr(plan.name));
  module->setAttr(kExtentsAttr,
                  b.getDenseI64ArrayAttr(llvm::map_to_vector(
                      plan.extents, [](auto extent) { return extent.value_or(kDynamic); })));
  module->setAttr(kBuffersAttr,
                  b.getArrayAttr(llvm::map_to_vector(
                      plan.buffers, [&](const Buffer &buffer) { return encode(b, buffer); })));
}

Plan readPlan(ModuleOp module) {
  Plan plan;
  plan.name = module->getAttrOfType<StringAttr>(kNameAttr).getValue();
  for (const int64_t extent : module->getAttrOfType<DenseI64ArrayAttr>(kExtentsAttr).asArrayRef())
    plan.extents.push_back(extent == kDynamic ? std::nullopt : std::optional(extent));
  for (auto fields : module->getAttrOfType<ArrayAttr>(kBuffersAttr).getAsRange<DictionaryAttr>())
    plan.buffers.push_back(decode(fields));
  for (func::FuncOp function : module.getOps<func::FuncOp>())
    plan.kernels.push_back(describe(function));
  return plan;
}

std::optional<int> bufferOf(Value value) {
  auto argument = dyn_cast<BlockArgument>(value);
  auto function = argument ? dyn_cast<func::FuncOp>(argument.getOwner()->getParentOp()) : nullptr;
  if (!function)
    return std::nullopt;
  auto index = function.getArgAttrOfType<IntegerAttr>(argument.getArgNumber(), kBufferAttr);
  return index ? std::optional(static_cast<int>(index.getInt())) : std::nullopt;
}

std::string printableName(Value buffer, const Plan &plan) {
  std::string name;
  llvm::raw_string_ostream out(name);
  llvm::printEscapedString(plan.buffers[bufferOf(buffer).value_or(0)].name, out);
  return name;
}

int64_t intAttrOr(Operation *op, StringRef name, int64_t fallback) {
  auto attribute = op->getAttrOfType<IntegerAttr>(name);
  return attribute ? attribute.getInt() : fallback;
}

} // namespace samp::compiler
