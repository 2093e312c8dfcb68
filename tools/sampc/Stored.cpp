#include "tools/sampc/Stored.h"

#include "tools/sampc/Support.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/MathExtras.h"

#include <algorithm>
#include <bit>
#include <cstring>

namespace samp::cli {
namespace {

static_assert(std::endian::native == std::endian::little);

/// Where the element at `index` in C order lies in Fortran order.
int64_t fortranIndex(int64_t index, const Dims &shape) {
  int64_t result = 0;
  for (int64_t size : llvm::reverse(shape)) {
    result = result * size + index % size;
    index /= size;
  }
  return result;
}

} // namespace

std::string numpyName(llvm::StringRef code) {
  constexpr std::pair<llvm::StringLiteral, const char *> kNumbers[] = {
      {"f", "float"}, {"c", "complex"}, {"i", "int"}, {"u", "uint"}};
  constexpr std::pair<llvm::StringLiteral, const char *> kOthers[] = {
      {"O", "object"}, {"U", "str"},        {"S", "bytes"},
      {"V", "void"},   {"M", "datetime64"}, {"m", "timedelta64"}};
  uint8_t bytes = 0;
  for (auto [kind, name] : kNumbers)
    if (code.starts_with(kind) && !code.drop_front().getAsInteger(10, bytes))
      return name + std::to_string(bytes * 8);
  for (auto [kind, name] : kOthers)
    if (code.starts_with(kind))
      return name;
  return "an unknown type";
}

Result<Array> Stored::read(llvm::StringRef data) const {
  if (sizeOverflows(shape))
    return invalid("the shape ", describe(shape), " is too large");
  const int64_t count = elementCount(shape);
  if (count * type.bytes > static_cast<int64_t>(data.size()))
    return invalid("the file is truncated: the shape ", describe(shape), " needs ",
                   count * type.bytes, " bytes, but ", data.size(), " follow");

  SAMP_ASSIGN(Array array, Array::zeros(type.dtype, shape));
  const int width = sizeOf(type.dtype);
  if (!isFloat(type.dtype) && (width != type.bytes || type.code.starts_with("u")))
    array.savedAs = numpyName(type.code);
  if (!bigEndian && !fortranOrder && width == type.bytes) {
    std::copy_n(data.data(), array.bytes.size(), array.bytes.data());
    return array;
  }
  for (int64_t i = 0; i < count; ++i) {
    const int64_t source = fortranOrder ? fortranIndex(i, shape) : i;
    uint64_t bits = 0;
    std::memcpy(&bits, data.data() + source * type.bytes, type.bytes);
    if (bigEndian)
      bits = llvm::byteswap(bits) >> (64 - 8 * type.bytes);
    if (type.code == "f8")
      array.setFloat(i, static_cast<float>(std::bit_cast<double>(bits)));
    else
      array.setBits(i, type.signExtends ? llvm::SignExtend64(bits, 8 * type.bytes) : bits);
  }
  return array;
}

} // namespace samp::cli
