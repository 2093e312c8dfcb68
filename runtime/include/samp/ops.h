// The ops, one call each. docs/ops.md says what they compute.
//
// Inputs come first, then outputs, whose shapes and types give k, max_draft, the token count and
// the index type. A call checks its operands, compiles a kernel if this shape is new, and launches
// it on the caller's stream. It needs no scratch memory and is safe from many threads.
#pragma once

#include "samp/tensor.h"

#include <concepts>
#include <optional>
#include <string_view>
#include <variant>

namespace samp {

/// A number that keeps all the bits of an i64.
using Scalar = std::variant<int64_t, double>;

/// A tensor with a value for each row, or one number for all of them. A number travels with
/// the launch, so a new one costs nothing.
struct PerRow {
  PerRow(const TensorView &view) : value(view) {}
  PerRow(const Tensor &tensor) : value(tensor.view()) {}
  PerRow(const Tensor &&) = delete;
  /// An unsigned seed keeps its 64 bits.
  PerRow(std::integral auto number) : value(Scalar(static_cast<int64_t>(number))) {}
  PerRow(double number) : value(Scalar(number)) {}

  std::variant<TensorView, Scalar> value;
};

/// Row counts from `first` to `last`, both included.
struct RowRange {
  int64_t first = 1;
  int64_t last = 1;
};

/// How to launch. Converts from a stream, so that most calls pass just that.
struct Launch {
  Launch(Stream stream = nullptr) : stream(stream) {}

  /// Makes a call launch nothing, and instead load every kernel that it would need with any number
  /// of rows in the range. Its tensors give the types, columns, strides, alignment and device;
  /// their data is not touched, and may be null.
  static Launch warmUp(int64_t firstRows, int64_t lastRows) {
    Launch launch;
    launch.warmUpRows = RowRange{firstRows, lastRows};
    return launch;
  }

  Stream stream;
  /// Overrides the compiler's choices, as in "team=256,cluster=8". Results never change with it.
  /// Its fields may change between releases. The text must outlive the call.
  std::string_view schedule;
  std::optional<RowRange> warmUpRows;
};

} // namespace samp

// The functions and their structs, which the build generates from the ops' definitions.
#include "samp/ops.h.inc"
