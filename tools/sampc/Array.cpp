#include "tools/sampc/Array.h"

#include "tools/sampc/Support.h"

#include "llvm/Support/MathExtras.h"

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <cmath>
#include <cstring>
#include <numeric>
#include <unistd.h>

namespace samp::cli {
namespace {

/// A run holds an array, its copy on the emulator, and the file or text made from it.
constexpr int64_t kCopiesInMemory = 3;

template <class T>
T load(const Array &array, int64_t index) {
  T value;
  std::memcpy(&value, array.bytes.data() + index * sizeof(T), sizeof(T));
  return value;
}

uint16_t roundToBf16(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  constexpr uint16_t kQuietBit = 0x40;
  if (std::isnan(value))
    return (bits >> 16) | kQuietBit;
  return (bits + 0x7FFF + ((bits >> 16) & 1)) >> 16;
}

std::string printElement(const Array &array, int64_t index) {
  if (array.dtype == DType::Bool)
    return load<uint8_t>(array, index) != 0 ? "true" : "false";
  if (array.dtype == DType::I32)
    return std::to_string(load<int32_t>(array, index));
  if (array.dtype == DType::I64)
    return std::to_string(load<int64_t>(array, index));
  const float value = array.floatAt(index);
  if (std::isnan(value))
    return "nan";
  std::array<char, 32> digits{};
  return {digits.data(), std::to_chars(digits.begin(), digits.end(), value).ptr};
}

} // namespace

bool sizeOverflows(const Dims &shape) {
  int64_t bytes = sizeof(int64_t);
  return std::ranges::any_of(shape, [&](int64_t size) {
    return llvm::MulOverflow(bytes, std::max<int64_t>(size, 1), bytes);
  });
}

int64_t elementCount(const Dims &shape) {
  return std::accumulate(shape.begin(), shape.end(), int64_t{1}, std::multiplies());
}

std::string describe(const Dims &shape) { return "[" + joined(shape, ", ", std::identity()) + "]"; }

Status checkFitsInMemory(DType dtype, const Dims &shape) {
  // Linux grants more than it has, and kills the process that touches it.
  const int64_t limit = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE) / kCopiesInMemory;
  if (sizeOverflows(shape) || elementCount(shape) * sizeOf(dtype) > limit)
    return invalid("the shape ", describe(shape), " is too large for this host's memory");
  return {};
}

Result<Array> Array::zeros(DType dtype, const Dims &shape) {
  SAMP_TRY(checkFitsInMemory(dtype, shape));
  return Array{dtype, shape, std::vector<char>(elementCount(shape) * sizeOf(dtype))};
}

void Array::setBits(int64_t index, uint64_t bits) {
  std::memcpy(bytes.data() + index * sizeOf(dtype), &bits, sizeOf(dtype));
}

void Array::setFloat(int64_t index, float value) {
  if (dtype == DType::F32)
    setBits(index, std::bit_cast<uint32_t>(value));
  else if (dtype == DType::F16)
    setBits(index, std::bit_cast<uint16_t>(static_cast<_Float16>(value)));
  else
    setBits(index, roundToBf16(value));
}

float Array::floatAt(int64_t index) const {
  if (dtype == DType::F32)
    return load<float>(*this, index);
  if (dtype == DType::F16)
    return load<_Float16>(*this, index);
  return std::bit_cast<float>(uint32_t{load<uint16_t>(*this, index)} << 16);
}

uint64_t Array::bitsAt(int64_t index) const {
  uint64_t bits = 0;
  std::memcpy(&bits, bytes.data() + index * sizeOf(dtype), sizeOf(dtype));
  return bits;
}

void Array::fill(Scalar value) {
  const float real = std::visit([](auto number) { return static_cast<float>(number); }, value);
  for (int64_t i = 0, count = size(); i < count; ++i) {
    if (isFloat(dtype))
      setFloat(i, real);
    else
      setBits(i, std::get<int64_t>(value));
  }
}

Result<Array> Array::convertedTo(DType type) const {
  SAMP_ASSIGN(Array converted, zeros(type, shape));
  for (int64_t i = 0, count = size(); i < count; ++i) {
    if (isFloat(type))
      converted.setFloat(i, floatAt(i));
    else
      converted.setBits(i, bitsAt(i));
  }
  return converted;
}

std::string Array::printRows() const {
  const int64_t perLine = shape.empty() ? 1 : shape.back();
  std::string text;
  for (int64_t i = 0, count = size(); i < count; ++i) {
    text += i % perLine == 0 ? "  " : " ";
    text += printElement(*this, i);
    if ((i + 1) % perLine == 0)
      text += '\n';
  }
  return text;
}

} // namespace samp::cli
