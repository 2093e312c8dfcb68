#include "test/execution/support/Array.h"

#include <bit>
#include <cmath>
#include <cstring>

namespace samp::test {
namespace {

static_assert(std::endian::native == std::endian::little);

/// A 16-bit float type, converted by plain arithmetic so as to share nothing with the product.
struct Format {
  explicit Format(DType type)
      : fractionBits(type == F16 ? 10 : 7), minExponent(type == F16 ? -14 : -126),
        infinity(0x7FFF >> fractionBits << fractionBits) {}

  [[nodiscard]] double decode(uint64_t bits) const {
    const auto magnitude = static_cast<int>(bits & 0x7FFF);
    const int steps = std::max((magnitude >> fractionBits) - 1, 0);
    double value =
        std::ldexp(magnitude - (steps << fractionBits), minExponent + steps - fractionBits);
    if (magnitude >= infinity)
      value = magnitude == infinity ? kInf : kNaN;
    return (bits & 0x8000) != 0 ? -value : value;
  }

  [[nodiscard]] uint64_t encode(double value) const {
    if (std::isnan(value))
      return 0x7FFF;
    const int sign = std::signbit(value) ? 0x8000 : 0;
    if (std::isinf(value))
      return sign | infinity;
    const int exponent = std::max(std::ilogb(value), minExponent);
    const auto units = std::lrint(std::ldexp(std::abs(value), fractionBits - exponent));
    return sign | std::min<int64_t>(((exponent - minExponent) << fractionBits) + units, infinity);
  }

  int fractionBits;
  int minExponent;
  int infinity;
};

std::string show(const Array &array, int64_t row, int64_t col) {
  if (!isFloat(array.dtype()))
    return std::to_string(array.integer(row, col));
  std::ostringstream text;
  text.precision(9);
  text << array.real(row, col) << " (0x" << std::hex << array.bits(row, col) << ")";
  return text.str();
}

/// `excuse` says whether two floats with different bits match all the same.
template <class Excuse>
testing::AssertionResult compare(const Array &got, const Array &expected, Excuse excuse) {
  if (got.describe() != expected.describe())
    return testing::AssertionFailure()
           << "got " << got.describe() << ", expected " << expected.describe();
  constexpr int kShown = 4;
  int64_t mismatches = 0;
  std::ostringstream text;
  for (int64_t row = 0; row < got.rows(); ++row)
    for (int64_t col = 0; col < got.cols(); ++col) {
      if (got.bits(row, col) == expected.bits(row, col) ||
          (isFloat(got.dtype()) && excuse(got.real(row, col), expected.real(row, col))))
        continue;
      if (++mismatches <= kShown)
        text << "\n  [" << row << ", " << col << "]: got " << show(got, row, col) << ", expected "
             << show(expected, row, col);
    }
  if (mismatches == 0)
    return testing::AssertionSuccess();
  return testing::AssertionFailure()
         << mismatches << " of " << got.describe() << " differ" << text.str();
}

} // namespace

double lowestOf(DType type) {
  if (type == F32)
    return std::numeric_limits<float>::lowest();
  const Format format(type);
  return -format.decode(format.infinity - 1);
}

Array::Array(DType type, int rank, int64_t rows, int64_t cols)
    : dtype_(type), rank_(rank), rows_(rows), cols_(cols), bytes_(rows * rowBytes(), kDirt) {}

Array Array::vector(DType type, int64_t rows) { return {type, 1, rows, 1}; }

Array Array::matrix(DType type, int64_t rows, int64_t cols) { return {type, 2, rows, cols}; }

Array Array::ids(DType type, const std::vector<int64_t> &values) {
  Array array = vector(type, std::ssize(values));
  for (int64_t row = 0; row < array.rows(); ++row)
    array.setBits(row, 0, values[row]);
  return array;
}

Array Array::reals(DType type, const std::vector<double> &values) {
  Array array = vector(type, std::ssize(values));
  for (int64_t row = 0; row < array.rows(); ++row)
    array.setReal(row, 0, values[row]);
  return array;
}

Array Array::table(DType type, const std::vector<std::vector<double>> &rows) {
  Array array = matrix(type, std::ssize(rows), std::ssize(rows.front()));
  for (int64_t row = 0; row < array.rows(); ++row)
    for (int64_t col = 0; col < array.cols(); ++col)
      array.setReal(row, col, rows[row].at(col));
  return array;
}

Array Array::like(DType type) const { return {type, rank_, rows_, cols_}; }

Array Array::asColumn() const {
  Array column = *this;
  column.rank_ = 2;
  return column;
}

Array Array::pickRows(const std::vector<int64_t> &rows) const {
  Array picked(dtype_, rank_, std::ssize(rows), cols_);
  for (int64_t row = 0; row < picked.rows(); ++row)
    std::copy_n(rowData(rows[row]), rowBytes(), picked.rowData(row));
  return picked;
}

Array Array::repeated(int64_t rows) const {
  Array result = pickRows({0});
  result.rows_ = rows;
  result.repeated_ = true;
  return result;
}

std::string Array::tensorType() const {
  return "tensor<?x" + (rank_ == 2 ? std::to_string(cols_) + "x" : "") +
         (dtype_ == Bool ? "i1" : nameOf(dtype_)) + ">";
}

std::string Array::describe() const {
  return std::to_string(rows_) + "x" + (rank_ == 2 ? std::to_string(cols_) + "x" : "") +
         nameOf(dtype_);
}

uint64_t Array::bits(int64_t row, int64_t col) const {
  uint64_t bits = 0;
  std::memcpy(&bits, rowData(row) + (col * sizeOf(dtype_)), sizeOf(dtype_));
  return bits;
}

int64_t Array::integer(int64_t row, int64_t col) const {
  const auto value = static_cast<int64_t>(bits(row, col));
  if (dtype_ == Bool)
    return value != 0 ? 1 : 0;
  return dtype_ == I32 ? static_cast<int32_t>(value) : value;
}

double Array::real(int64_t row, int64_t col) const {
  if (!isFloat(dtype_))
    return static_cast<double>(integer(row, col));
  if (dtype_ == F32)
    return std::bit_cast<float>(static_cast<uint32_t>(bits(row, col)));
  return Format(dtype_).decode(bits(row, col));
}

void Array::setBits(int64_t row, int64_t col, uint64_t bits) {
  std::memcpy(rowData(row) + (col * sizeOf(dtype_)), &bits, sizeOf(dtype_));
}

void Array::setReal(int64_t row, int64_t col, double value) {
  if (!isFloat(dtype_))
    setBits(row, col, static_cast<int64_t>(value));
  else if (dtype_ == F32)
    setBits(row, col, std::bit_cast<uint32_t>(static_cast<float>(value)));
  else
    setBits(row, col, Format(dtype_).encode(value));
}

testing::AssertionResult sameBits(const Array &got, const Array &expected) {
  return compare(got, expected, [](double, double) { return false; });
}

testing::AssertionResult sameValues(const Array &got, const Array &expected) {
  return compare(got, expected, [](double a, double b) { return std::isnan(a) && std::isnan(b); });
}

testing::AssertionResult near(const Array &got, const Array &expected, Tolerance tolerance) {
  return compare(got, expected, [&](double a, double b) {
    if (!std::isfinite(b))
      return std::isnan(a) && std::isnan(b);
    return std::abs(a - b) <= tolerance.absolute + (tolerance.relative * std::abs(b));
  });
}

} // namespace samp::test
