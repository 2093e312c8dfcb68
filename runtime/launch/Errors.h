// Builds error messages, and keeps exceptions from leaving the library.
#pragma once

#include "samp/dtype.h"
#include "samp/status.h"

#include <concepts>
#include <exception>
#include <new>
#include <string>
#include <string_view>

namespace samp {

inline void appendTo(std::string &text, std::string_view part) { text += part; }
inline void appendTo(std::string &text, DType type) { text += nameOf(type); }
void appendTo(std::string &text, std::integral auto number) { text += std::to_string(number); }

template <class... Parts>
std::string concat(const Parts &...parts) {
  std::string text;
  (appendTo(text, parts), ...);
  return text;
}

/// Out of line and cold, so that the checks on the launch path stay small.
template <class... Parts>
[[gnu::cold, gnu::noinline]] Status failure(ErrorCode code, const Parts &...parts) {
  return {code, concat(parts...)};
}

template <class... Parts>
Status invalid(const Parts &...parts) {
  return failure(ErrorCode::InvalidArgument, parts...);
}

/// Runs the body of a public function, which returns a `Status` or a `Result`.
template <class Body>
auto guarded(const Body &body) -> decltype(body()) {
  try {
    return body();
  } catch (const std::bad_alloc &) {
    // Short enough for the string to need no memory of its own.
    return Status(ErrorCode::Internal, "out of memory");
  } catch (const std::exception &error) {
    return Status(ErrorCode::Internal, error.what());
  }
}

inline const Status &statusOf(const Status &status) { return status; }
template <class T>
const Status &statusOf(const Result<T> &result) {
  return result.status();
}

} // namespace samp

/// Returns the error of a `Status` or a `Result`, if it holds one.
#define SAMP_TRY(expression)                                                                       \
  do {                                                                                             \
    if (const auto &tried = (expression); !tried.ok()) [[unlikely]]                                \
      return ::samp::statusOf(tried);                                                              \
  } while (false)
