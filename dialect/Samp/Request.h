// One use of an op, and the rules that check it and give its results. The MLIR verifier, the
// program builder and every host ask these rules, so they agree and have the same messages.
#pragma once

#include "dialect/Samp/OpSpec.h"

#include <array>
#include <variant>
#include <vector>

namespace samp::ops {

using Scalar = std::variant<int64_t, double>;

/// A tensor's type, but for its row count.
struct RowType {
  DType dtype = DType::F32;
  int rank = 1;
  /// May be `kDynamicCols`.
  int64_t cols = 1;

  friend bool operator==(const RowType &, const RowType &) = default;
};

/// Indexed like `Op::attributes`.
using Attributes = std::array<std::optional<Scalar>, kMaxAttributes>;

/// Its arrays are indexed like the op's specs.
struct SAMP_API Request {
  explicit Request(const Op &op) : op(&op) {}

  const Op *op;
  std::array<std::optional<RowType>, kMaxInputs> inputs;
  Attributes attributes;
  std::array<std::optional<DType>, kMaxOutputs> indexTypes;
  /// The rank and columns of a result that nothing else decides, such as that of `per_row`.
  std::optional<RowType> freeResult;
  /// By `Axis`, where known.
  std::array<std::optional<int64_t>, kAxes> rows;

  /// These fail, and list the op's names, if it has no such input, attribute or output.
  Status setInput(std::string_view name, RowType type, std::optional<int64_t> rowCount = {});
  Status setAttribute(std::string_view name, Scalar value);
  Status setIndexType(std::string_view name, DType type);

  /// As `setInput`, but an input that is there already is an error, unless it `joinsMany`.
  Status addInput(std::string_view name, RowType type, std::optional<int64_t> rowCount = {});

  /// For every output that has an index type.
  void setIndexType(DType type) { indexTypes.fill(type); }

  /// Gives a type to each needed input that has none, as when compiling with no tensors at hand:
  /// `dtype` for values and i32 for ids. `cols` is every size that no attribute or input gives, but
  /// for that of a list. It also completes a matrix that has been given only its element type.
  Status assumeInputs(DType dtype, std::optional<int64_t> cols);
};

/// A request that meets the rules.
struct Checked {
  /// With its default attributes, and the rows that an attribute states.
  Request request;
  /// Indexed like `Op::outputs`, without those that this request does not have.
  std::vector<RowType> outputs;
};

/// An error names the operand or attribute at fault, and not the op.
SAMP_API Result<Checked> check(const Request &request);

/// `value` as an integer of `type`, if it is one.
SAMP_API std::optional<int64_t> asInteger(Scalar value, DType type);

} // namespace samp::ops
