// Host tensors that keep exact bits, and comparisons between them.
#pragma once

#include "samp/dtype.h"

#include <gtest/gtest.h>

#include <cstdint>
#include <limits>
#include <string>
#include <vector>

namespace samp::test {

using enum DType;

inline constexpr double kInf = std::numeric_limits<double>::infinity();
inline constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();

constexpr bool isFloat(DType type) { return type == F32 || type == F16 || type == BF16; }

/// The finite value of a float type that is furthest below zero.
double lowestOf(DType type);

class Array {
public:
  /// These two fill it with `kDirt`, which no test expects as a result.
  static Array vector(DType type, int64_t rows);
  static Array matrix(DType type, int64_t rows, int64_t cols);
  static constexpr uint8_t kDirt = 0xA5;

  static Array ids(DType type, const std::vector<int64_t> &values);
  static Array reals(DType type, const std::vector<double> &values);
  static Array table(DType type, const std::vector<std::vector<double>> &rows);

  /// A dirty array of the same shape.
  [[nodiscard]] Array like(DType type) const;
  /// A vector as a matrix of one column.
  [[nodiscard]] Array asColumn() const;
  [[nodiscard]] Array pickRows(const std::vector<int64_t> &rows) const;
  /// The first row `rows` times, stored once. On a device it has a stride of zero.
  [[nodiscard]] Array repeated(int64_t rows) const;

  [[nodiscard]] bool isRepeated() const { return repeated_; }
  [[nodiscard]] DType dtype() const { return dtype_; }
  [[nodiscard]] int rank() const { return rank_; }
  [[nodiscard]] int64_t rows() const { return rows_; }
  [[nodiscard]] int64_t cols() const { return cols_; }
  /// As in "3x1000xbf16".
  [[nodiscard]] std::string describe() const;
  /// Its MLIR type, with dynamic rows.
  [[nodiscard]] std::string tensorType() const;

  [[nodiscard]] uint64_t bits(int64_t row, int64_t col = 0) const;
  [[nodiscard]] int64_t integer(int64_t row, int64_t col = 0) const;
  [[nodiscard]] double real(int64_t row, int64_t col = 0) const;

  /// Keeps the low bits, so it also stores integers.
  void setBits(int64_t row, int64_t col, uint64_t bits);
  /// Rounds to the nearest float, or towards zero for integers.
  void setReal(int64_t row, int64_t col, double value);

  [[nodiscard]] int64_t rowBytes() const { return cols_ * sizeOf(dtype_); }
  [[nodiscard]] uint8_t *rowData(int64_t row) { return bytes_.data() + startOf(row); }
  [[nodiscard]] const uint8_t *rowData(int64_t row) const { return bytes_.data() + startOf(row); }

private:
  Array(DType type, int rank, int64_t rows, int64_t cols);
  [[nodiscard]] int64_t startOf(int64_t row) const { return repeated_ ? 0 : row * rowBytes(); }

  DType dtype_;
  int rank_;
  int64_t rows_;
  int64_t cols_;
  std::vector<uint8_t> bytes_;
  bool repeated_ = false;
};

struct Tolerance {
  double absolute = 0;
  double relative = 0;
};

/// What the op reference promises of log-probabilities.
inline constexpr Tolerance kLogTolerance{1e-5, 1e-6};

testing::AssertionResult sameBits(const Array &got, const Array &expected);

/// Like `sameBits`, but any NaN matches any other.
testing::AssertionResult sameValues(const Array &got, const Array &expected);

/// Integers, infinities and NaNs must still match.
testing::AssertionResult near(const Array &got, const Array &expected, Tolerance tolerance);

} // namespace samp::test
