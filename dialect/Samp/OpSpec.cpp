#include "dialect/Samp/OpSpec.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"

#include <array>

namespace samp::ops {
namespace {

using llvm::formatv;

#include "dialect/Samp/OpTable.cpp.inc"

constexpr size_t kCallableCount = std::ranges::count(kOps, true, &Op::callable);

constexpr auto kCallableOps = [] {
  std::array<Op, kCallableCount> ops;
  std::ranges::copy_if(kOps, ops.begin(), &Op::callable);
  return ops;
}();

} // namespace

std::span<const Op> dialectOps() { return kOps; }
std::span<const Op> allOps() { return kCallableOps; }

const Op *findOp(std::string_view name) {
  const size_t index = indexOf(allOps(), name);
  return index < kCallableCount ? &kCallableOps[index] : nullptr;
}

std::string describe(const Columns &columns) {
  switch (columns.form) {
  case Columns::Form::One:
    break;
  case Columns::Form::Size:
    return std::string(columns.size);
  case Columns::Form::Plus:
    return formatv("{0}+{1}", columns.size, columns.addend);
  case Columns::Form::Times:
    return formatv("{0}*{1}", columns.size, columns.other);
  case Columns::Form::Words:
    return formatv("ceil({0}/{1})", columns.size, kMaskBits);
  }
  return "1";
}

std::string describe(const Shape &shape) {
  if (!shape.axis)
    return shape.maxRank == 0 ? "" : "[" + describe(shape.columns) + "]";
  constexpr std::array<std::string_view, kAxes> kLetters{"T", "B", "R"};
  const std::string vector = formatv("[{0}]", kLetters[shape.group()]);
  const std::string matrix = formatv("[{0},{1}]", kLetters[shape.group()], describe(shape.columns));
  if (shape.minRank != shape.maxRank)
    return vector + " or " + matrix;
  return shape.isMatrix() ? matrix : vector;
}

std::string describe(const Elements &elements) {
  if (!elements.like.empty())
    return formatv("the type of {0}{1}", elements.like,
                   elements.widensFloats ? ", but f32 for floats" : "");
  llvm::SmallVector<std::string> names;
  for (const DType type :
       {DType::F32, DType::F16, DType::BF16, DType::I32, DType::I64, DType::Bool})
    if (elements.types.contains(type))
      names.push_back(nameOf(type));
  const std::string last = names.pop_back_val();
  return names.empty() ? last : llvm::join(names, ", ") + " or " + last;
}

std::string describe(const InputSpec &input) {
  std::string text = describe(input.shape) + " of " + describe(input.elements);
  if (input.takesNumber())
    text += ", or a number";
  if (!input.alternative.empty())
    text += formatv(", in place of {0}", input.alternative);
  if (!input.excludes.empty())
    text += formatv(", not with {0}", input.excludes);
  return input.optional ? text + ", optional" : text;
}

std::string describe(const OutputSpec &output) {
  std::string text = describe(output.shape) + " of " + describe(output.elements);
  if (!output.onlyWith.empty())
    text += formatv(", only with {0}", output.onlyWith);
  return text;
}

} // namespace samp::ops
