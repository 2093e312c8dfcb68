// The encoding that stored files share: little-endian 64-bit integers, and counted sequences.
//
// A type is described once, by a function template over `Writer` or `Reader`.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

namespace samp::store {

template <class T>
concept Number = std::is_integral_v<T> || std::is_enum_v<T>;

inline constexpr size_t kNumberBytes = 8;

/// Specialised for each stored struct, with `static void of(auto &archive, auto &value)`.
template <class T>
struct Fields;

class Writer {
public:
  template <class... Values>
  void operator()(const Values &...values) {
    (write(values), ...);
  }

  [[nodiscard]] const std::string &bytes() const { return bytes_; }

private:
  template <Number T>
  void write(const T &value) {
    for (size_t i = 0; i < kNumberBytes; ++i)
      bytes_ += static_cast<char>(static_cast<uint64_t>(value) >> (8 * i));
  }
  void write(const std::string &text) {
    write(text.size());
    bytes_ += text;
  }
  template <class T>
  void write(const std::optional<T> &value) {
    write(value.has_value());
    if (value)
      write(*value);
  }
  template <class T>
  void write(const std::vector<T> &items) {
    write(items.size());
    for (const T &item : items)
      write(item);
  }
  template <class T>
  void write(const T &value) {
    Fields<T>::of(*this, value);
  }

  std::string bytes_;
};

/// After a failure every read gives zero, so callers check once, with `succeeded`.
class Reader {
public:
  explicit Reader(std::string_view bytes) : rest_(bytes) {}

  template <class... Values>
  void operator()(Values &...values) {
    (read(values), ...);
  }

  /// Whether every read was valid, and together they took all the bytes.
  [[nodiscard]] bool succeeded() const { return !failed_ && rest_.empty(); }

private:
  std::string_view take(uint64_t count) {
    failed_ = failed_ || count > rest_.size();
    const std::string_view taken = rest_.substr(0, failed_ ? 0 : count);
    rest_.remove_prefix(taken.size());
    return taken;
  }

  uint64_t number() {
    uint64_t value = 0;
    int shift = 0;
    for (const char byte : take(kNumberBytes)) {
      value |= uint64_t{static_cast<unsigned char>(byte)} << shift;
      shift += 8;
    }
    return value;
  }

  template <Number T>
  void read(T &value) {
    const uint64_t stored = number();
    value = static_cast<T>(stored);
    failed_ = failed_ || static_cast<uint64_t>(value) != stored;
  }
  void read(std::string &text) { text = take(number()); }
  template <class T>
  void read(std::optional<T> &value) {
    bool present = false;
    read(present);
    if (present)
      read(value.emplace());
  }
  template <class T>
  void read(std::vector<T> &items) {
    // Grows item by item, so that a false count cannot claim more memory than the file backs.
    for (uint64_t count = number(); count > 0 && !failed_; --count)
      read(items.emplace_back());
  }
  template <class T>
  void read(T &value) {
    Fields<T>::of(*this, value);
  }

  std::string_view rest_;
  bool failed_ = false;
};

} // namespace samp::store
