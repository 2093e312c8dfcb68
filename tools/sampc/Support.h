// Error propagation and small text helpers for sampc.
#pragma once

#include "runtime/launch/Errors.h"
#include "samp/ops.h"

#include <optional>
#include <string>
#include <string_view>

#define SAMP_PASTE_TOKENS(a, b) a##b
#define SAMP_PASTE(a, b) SAMP_PASTE_TOKENS(a, b)

/// Assigns the value of a `Result` to `target`, which may be a declaration, or returns its error.
#define SAMP_ASSIGN(target, ...)                                                                   \
  auto SAMP_PASTE(result, __LINE__) = (__VA_ARGS__);                                               \
  SAMP_TRY(SAMP_PASTE(result, __LINE__));                                                          \
  target = *std::move(SAMP_PASTE(result, __LINE__))

namespace samp::cli {

/// Puts "context: " before the message of an error.
template <class T>
Result<T> within(std::string_view context, Result<T> result) {
  if (result.ok())
    return result;
  return failure(result.status().code(), context, ": ", result.status().message());
}

/// Escapes all but printable ASCII, so that a user's text cannot end a comment or a line.
std::string printable(std::string_view text);

/// An integer if the text is one that fits, or else a real number, "inf" or "nan".
std::optional<Scalar> parseNumber(std::string_view text);

/// As `parseNumber`, but an unsigned integer of 64 bits keeps them.
std::optional<Scalar> parseBitPattern(std::string_view text);

std::optional<DType> parseDType(std::string_view name);

constexpr bool isFloat(DType type) {
  return type == DType::F32 || type == DType::F16 || type == DType::BF16;
}

template <class Items, class Print>
std::string joined(const Items &items, std::string_view separator, Print print) {
  std::string text;
  std::string_view before;
  for (const auto &item : items) {
    text += concat(before, print(item));
    before = separator;
  }
  return text;
}

} // namespace samp::cli
