#include "tools/sampc/Support.h"

#include "llvm/ADT/StringExtras.h"

#include <charconv>

namespace samp::cli {
namespace {

template <class Number>
std::optional<Number> parseWhole(std::string_view text) {
  Number number{};
  const char *end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data(), end, number);
  return error == std::errc() && stop == end ? std::optional(number) : std::nullopt;
}

} // namespace

std::string printable(std::string_view text) {
  std::string escaped;
  for (const char c : text)
    escaped += llvm::isPrint(c) ? std::string(1, c) : "\\x" + llvm::toHex(llvm::StringRef(&c, 1));
  return escaped;
}

std::optional<Scalar> parseNumber(std::string_view text) {
  if (const auto integer = parseWhole<int64_t>(text))
    return *integer;
  if (const auto real = parseWhole<double>(text))
    return *real;
  return std::nullopt;
}

std::optional<Scalar> parseBitPattern(std::string_view text) {
  if (const auto bits = parseWhole<uint64_t>(text))
    return static_cast<int64_t>(*bits);
  return parseNumber(text);
}

std::optional<DType> parseDType(std::string_view name) {
  for (DType type : {DType::F32, DType::F16, DType::BF16, DType::I32, DType::I64, DType::Bool})
    if (name == nameOf(type))
      return type;
  return std::nullopt;
}

} // namespace samp::cli
