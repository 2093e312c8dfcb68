#include "tools/sampc/Inputs.h"

#include "tools/sampc/Files.h"
#include "tools/sampc/Flags.h"
#include "tools/sampc/Npy.h"
#include "tools/sampc/Safetensors.h"
#include "tools/sampc/Support.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/FileSystem.h"

namespace samp::cli {
namespace {

using Words = std::vector<std::optional<std::string>>;

std::string namesOf(const std::vector<Slot> &slots) {
  return joined(slots, ", ", [](const Slot &slot) { return printable(slot.name); });
}

/// Gives each NAME=VALUE to the slot of that name, and any other word to the first free slot.
Result<Words> assignWords(const std::vector<Slot> &slots,
                          const std::vector<std::string> &operands) {
  Words words(slots.size());
  std::vector<std::string> unnamed;
  for (const llvm::StringRef operand : operands) {
    const auto [name, value] = operand.split('=');
    const auto slot = std::ranges::find(slots, name, &Slot::name);
    if (!operand.contains('=') || (slot == slots.end() && llvm::sys::fs::exists(operand))) {
      unnamed.push_back(operand.str());
      continue;
    }
    if (slot == slots.end())
      return invalid("there is no operand '", printable(name), "'; the operands are ",
                     namesOf(slots));
    if (std::exchange(words[slot - slots.begin()], value.str()))
      return invalid("the operand ", name, " is given twice");
  }
  for (const std::string &word : unnamed) {
    const auto free = std::ranges::find(words, std::optional<std::string>());
    if (free == words.end())
      return invalid("'", printable(word), "' is one operand too many; the operands are ",
                     namesOf(slots));
    *free = word;
  }
  for (const auto &[slot, word] : llvm::zip(slots, words))
    if (!word && !slot.optional)
      return invalid("missing the operand ", slot.name, "; give ", slot.name, "=FILE.npy");
  return words;
}

bool holdsOnly(const Slot &slot, DType type) { return slot.elements.types == ops::TypeSet{type}; }

/// A program does not say what an argument is for, so any i64 may be a seed.
bool takesBitPatterns(const Slot &slot) {
  return slot.dtype ? slot.dtype == DType::I64 : isBitPattern(slot.name);
}

std::optional<Scalar> parseScalar(const Slot &slot, std::string_view word) {
  if (word == "true" || word == "false")
    return int64_t{word == "true"};
  return takesBitPatterns(slot) ? parseBitPattern(word) : parseNumber(word);
}

/// What a slot wants in place of integers of `type`. Empty if they will do.
std::string wantedInsteadOf(const Slot &slot, DType type) {
  if (slot.dtype)
    return slot.dtype == type ? "" : nameOf(*slot.dtype);
  if (slot.elements.types.contains(DType::I64))
    return "";
  if (holdsOnly(slot, DType::I32))
    return type == DType::I32 ? "" : "int32 or uint32";
  return holdsOnly(slot, DType::Bool) ? "bool" : "floats";
}

/// For integers that the file has in a type of its own, which later messages could not name.
Result<Array> adaptIntegers(const Slot &slot, Array array) {
  if (array.savedAs == "uint32" && (holdsOnly(slot, DType::I32) || slot.dtype == DType::I32))
    return array.convertedTo(DType::I32);
  if (const std::string wanted = wantedInsteadOf(slot, array.dtype); !wanted.empty())
    return invalid("expected ", wanted, ", got ", array.savedAs);
  if (array.savedAs == "uint64" && !takesBitPatterns(slot))
    for (int64_t i = 0; i < array.size(); ++i)
      if (!std::in_range<int64_t>(array.bitsAt(i)))
        return invalid("the uint64 ", array.bitsAt(i), " is not a value of i64");
  return array;
}

/// FILE.npy, FILE.safetensors or FILE.safetensors:NAME.
struct Source {
  static constexpr std::string_view kSafetensors = ".safetensors";

  explicit Source(const std::string &word) : path(word) {
    if (const size_t at = word.find(concat(kSafetensors, ":")); at != std::string::npos) {
      path.resize(at + kSafetensors.size());
      tensor = word.substr(path.size() + 1);
    }
  }

  [[nodiscard]] Result<Array> parse(std::string_view file, const Slot &slot) const {
    return path.ends_with(kSafetensors)
               ? parseSafetensors(file, tensor.value_or(slot.name), tensor.has_value())
               : parseNpy(file);
  }

  std::string path;
  std::optional<std::string> tensor;
};

Result<Array> loadFile(const Slot &slot, const Source &source, std::optional<DType> roundTo) {
  const std::string &path = source.path;
  SAMP_ASSIGN(const auto file, readFile(path, UINT64_MAX));
  SAMP_ASSIGN(Array array, within(path, source.parse(file->getBuffer(), slot)));
  if (array.shape.empty() && slot.shape.isMatrix())
    return invalid(path, ": expected rank 1 or more, got rank 0");
  if (!array.savedAs.empty()) {
    SAMP_ASSIGN(array, within(path, adaptIntegers(slot, std::move(array))));
  }
  // No .npy file holds bf16, so a program that states it needs no --dtype.
  if (slot.dtype && slot.dtype != roundTo)
    roundTo = slot.dtype == DType::BF16 ? slot.dtype : std::nullopt;
  if (!roundTo || roundTo == array.dtype || slot.isParameter || slot.elements.types == ops::kIds ||
      holdsOnly(slot, DType::I32) || holdsOnly(slot, DType::Bool))
    return array;
  if (!isFloat(array.dtype) || !isFloat(*roundTo))
    return invalid(path, ": expected ", *roundTo, ", got ", array.dtype);
  return array.convertedTo(*roundTo);
}

/// Folds the batch's dimensions into rows. Any other shape is left for the op to judge.
Status flatten(const Slot &slot, const std::optional<Batch> &batch, Dims &shape) {
  const Dims leading(shape.begin(), shape.end() - 1);
  const bool inBatch = batch && batch->group == slot.group;
  const bool isLogits = slot.shape.isLogits();
  if (inBatch && !isLogits && shape == batch->dims)
    shape = {elementCount(shape)};
  else if (slot.shape.isVector() && shape.back() == 1 &&
           (leading.size() == 1 || (inBatch && leading == batch->dims)))
    shape = {elementCount(leading)};
  else if (isLogits || (inBatch && !slot.shape.isVector() && leading == batch->dims))
    shape = {elementCount(leading), shape.back()};
  if (shape.size() > 2)
    return invalid(slot.name, ": expected ",
                   inBatch ? concat("the leading dimensions ", describe(batch->dims))
                           : "rank 1 or 2",
                   ", got the shape ", describe(shape));
  return {};
}

DType scalarType(const Slot &slot, Scalar value, const Inputs &inputs, const Options &options) {
  const auto *integer = std::get_if<int64_t>(&value);
  const DType idType = !integer || std::in_range<int32_t>(*integer) ? DType::I32 : DType::I64;
  if (slot.dtype)
    return *slot.dtype;
  if (holdsOnly(slot, DType::Bool))
    return DType::Bool;
  if (slot.elements.types == ops::kIds)
    return idType;
  if (slot.isParameter)
    return DType::F32;
  if (!slot.elements.like.empty() && inputs.arrays.front())
    return inputs.arrays.front()->dtype;
  return options.dtype.value_or(slot.elements.types.contains(idType) && integer ? idType
                                                                                : DType::F32);
}

Result<Array> repeatScalar(const Slot &slot, Scalar value, DType type, int64_t rows) {
  if (slot.shape.isMatrix())
    return invalid("expected a .npy file, got a number");
  const auto *integer = std::get_if<int64_t>(&value);
  const bool fits =
      isFloat(type) || (integer && (type != DType::I32 || std::in_range<int32_t>(*integer)) &&
                        (type != DType::Bool || *integer == 0 || *integer == 1));
  if (!fits && !integer && !slot.dtype && type != DType::Bool)
    return invalid("expected an integer of at most 64 bits");
  if (!fits)
    return invalid("the number is not a value of ", type);
  SAMP_ASSIGN(Array array, Array::zeros(type, {rows}));
  array.fill(value);
  return array;
}

Result<Array> repeatElement(const Array &element, int64_t rows) {
  SAMP_ASSIGN(Array array, Array::zeros(element.dtype, {rows}));
  for (int64_t i = 0; i < rows; ++i)
    array.setBits(i, element.bitsAt(0));
  return array;
}

int64_t rowsOf(const Slot &slot, const std::vector<Slot> &slots, const Inputs &inputs) {
  for (const auto &[other, array] : llvm::zip(slots, inputs.arrays))
    if (array && !array->shape.empty() && other.group == slot.group)
      return array->shape.front();
  return slot.rows.value_or(1);
}

} // namespace

std::vector<Slot> slotsOf(const ops::Op &op) {
  std::vector<Slot> slots;
  for (const ops::InputSpec &input : op.inputs)
    slots.push_back({std::string(input.name),
                     input.shape,
                     input.elements,
                     input.shape.group(),
                     !input.isRequired(),
                     {},
                     {},
                     input.optional});
  return slots;
}

std::vector<Slot> slotsOf(const compiler::Plan &plan) {
  std::vector<Slot> slots;
  for (const compiler::Buffer &buffer : plan.buffers)
    if (buffer.role == compiler::Role::Input)
      slots.push_back({buffer.name,
                       {.minRank = buffer.rank,
                        .maxRank = buffer.rank,
                        .columns = {.isVocabulary = buffer.rank == 2 && !buffer.hasDynamicWidth()}},
                       {ops::kNumbers},
                       buffer.extent,
                       false,
                       buffer.dtype,
                       plan.extents[buffer.extent]});
  return slots;
}

Result<Inputs> loadInputs(const std::vector<Slot> &slots, const Options &options) {
  SAMP_ASSIGN(const Words words, assignWords(slots, options.operands));
  Inputs inputs;
  inputs.arrays.resize(slots.size());
  for (auto [slot, word, array] : llvm::zip(slots, words, inputs.arrays)) {
    if (!word || parseScalar(slot, *word))
      continue;
    const Source source(*word);
    SAMP_ASSIGN(array, within(slot.name, loadFile(slot, source, options.dtype)));
    inputs.files.push_back(source.path);
    if (!inputs.batch && slot.shape.isLogits())
      inputs.batch = Batch{slot.group, Dims(array->shape.begin(), array->shape.end() - 1)};
  }
  for (auto [slot, array] : llvm::zip(slots, inputs.arrays))
    if (array && !array->shape.empty())
      SAMP_TRY(flatten(slot, inputs.batch, array->shape));
  for (auto [slot, word, array] : llvm::zip(slots, words, inputs.arrays)) {
    if (array && array->shape.empty()) {
      SAMP_ASSIGN(array, within(slot.name, repeatElement(*array, rowsOf(slot, slots, inputs))));
    }
    if (!word || array)
      continue;
    const Scalar value = *parseScalar(slot, *word);
    const DType type = scalarType(slot, value, inputs, options);
    SAMP_ASSIGN(array,
                within(slot.name, repeatScalar(slot, value, type, rowsOf(slot, slots, inputs))));
  }
  return inputs;
}

} // namespace samp::cli
