// An array of any rank in host memory.
#pragma once

#include "samp/ops.h"

#include <cstdint>
#include <string>
#include <vector>

namespace samp::cli {

using Dims = std::vector<int64_t>;

/// Whether some of the sizes, times the widest element, have a product past int64_t.
bool sizeOverflows(const Dims &shape);
int64_t elementCount(const Dims &shape);

/// As "[2, 5]".
std::string describe(const Dims &shape);

Status checkFitsInMemory(DType dtype, const Dims &shape);

/// In C order and the host's byte order. Elements are addressed by their flat index.
struct Array {
  /// Fails if the host has too little memory.
  static Result<Array> zeros(DType dtype, const Dims &shape);

  [[nodiscard]] int64_t size() const { return static_cast<int64_t>(bytes.size()) / sizeOf(dtype); }

  /// Keeps as many low bits as an element has.
  void setBits(int64_t index, uint64_t bits);
  /// These two are for arrays of floats. Setting rounds to the nearest, and ties to even.
  void setFloat(int64_t index, float value);
  [[nodiscard]] float floatAt(int64_t index) const;

  /// The bytes of an element, with zeros above them.
  [[nodiscard]] uint64_t bitsAt(int64_t index) const;

  /// An array of integers takes an integer.
  void fill(Scalar value);

  /// Floats as another type of float, or integers as a narrower type, which keeps their low bits.
  [[nodiscard]] Result<Array> convertedTo(DType type) const;

  /// One line per row, with enough digits to tell any two values apart.
  [[nodiscard]] std::string printRows() const;

  DType dtype = DType::F32;
  Dims shape;
  std::vector<char> bytes;
  /// NumPy's name for the type in the file, such as "uint32", if `dtype` only stands in for it.
  std::string savedAs;
};

} // namespace samp::cli
