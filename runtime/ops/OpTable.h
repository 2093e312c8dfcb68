// The built-in ops as data. The C++ API, sampc and Python all build their programs from it.
#pragma once

#include "samp/program.h"

#include <array>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace samp::ops {

inline constexpr size_t kMaxInputs = 12;
inline constexpr size_t kMaxOutputs = 6;
inline constexpr size_t kMaxAttributes = 4;

/// What a tensor has one row for: T or B in docs/ops.md.
enum class Axis { Tokens, Requests };

/// The element types that an input may have.
enum class Elements {
  /// f32, f16 or bf16.
  Float,
  /// i32 or i64.
  Id,
  I32,
  /// A float or an id.
  Number,
  Bool,
  /// The type of the op's first input.
  LikeFirst,
};

enum class Shape {
  /// `[rows]`
  Vector,
  /// `[rows]` or `[rows, 1]`
  Column,
  /// `[rows]` or `[rows, n]`
  Rows,
  /// `[rows, V]`
  Vocabulary,
  /// `[rows, N]`
  Nodes,
  /// `[rows, ceil(V / 32)]`
  Mask,
};

constexpr bool isMatrix(Shape shape) {
  return shape == Shape::Vocabulary || shape == Shape::Nodes || shape == Shape::Mask;
}

struct InputSpec {
  std::string_view name;
  Elements elements = Elements::Float;
  Shape shape = Shape::Vector;
  Axis axis = Axis::Tokens;
  bool optional = false;
  /// The input that a call gives if it does not give this one.
  std::string_view alternative;

  /// Whether it adjusts what the op does with its main inputs, whatever type those have.
  [[nodiscard]] constexpr bool isParameter() const { return optional && alternative.empty(); }
};

struct OutputSpec {
  std::string_view name;
  Axis axis = Axis::Tokens;
  /// Set for an output whose type, i32 or i64, the caller may choose: the default.
  std::optional<DType> indexType;
};

/// A `Flag` is held as the integer 0 or 1.
enum class AttributeKind { Integer, Flag, Number };

struct AttributeSpec {
  std::string_view name;
  AttributeKind kind = AttributeKind::Integer;
  bool required = false;
  std::optional<Scalar> fallback;
  std::string_view summary;
  /// Set if it only states a row count, which a program with dynamic rows does not depend on.
  std::optional<Axis> rowsOf;
};

/// A tensor's type, but for its row count.
struct RowType {
  DType dtype = DType::F32;
  int rank = 1;
  int64_t cols = 1;

  friend bool operator==(const RowType &, const RowType &) = default;
};

struct Request;
struct Lowering;

struct Op {
  std::string_view name;
  std::string_view summary;
  std::span<const InputSpec> inputs;
  std::span<const OutputSpec> outputs;
  std::span<const AttributeSpec> attributes;
  /// Gets a request that meets the specs above, with its defaults filled in.
  Result<Lowering> (*lower)(const Request &);
};

SAMP_API std::span<const Op> allOps();

/// Null if there is none of that name.
SAMP_API const Op *findOp(std::string_view name);

/// Indexed like `Op::attributes`.
using Attributes = std::array<std::optional<Scalar>, kMaxAttributes>;

/// One use of an op. Its arrays are indexed like the op's specs.
struct SAMP_API Request {
  explicit Request(const Op &op) : op(&op) {}

  const Op *op;
  std::array<std::optional<RowType>, kMaxInputs> inputs;
  Attributes attributes;
  std::array<std::optional<DType>, kMaxOutputs> indexTypes;
  /// By `Axis`, where known.
  std::array<std::optional<int64_t>, 2> rows;

  /// These fail, and list the op's names, if it has no such input or attribute.
  Status setInput(std::string_view name, RowType type, std::optional<int64_t> rowCount = {});
  Status setInput(std::string_view name, const TensorView &view);
  Status setAttribute(std::string_view name, Scalar value);

  /// For every output that has an index type.
  void setIndexType(DType type) { indexTypes.fill(type); }

  /// Gives a type to each needed input that has none, as when compiling with no tensors at hand:
  /// `dtype` for values and i32 for ids. `cols` is V or N, and also completes a matrix that has
  /// been given only its element type.
  Status assumeInputs(DType dtype, std::optional<int64_t> cols);
};

/// The inputs that a request gives, in the order that its program takes them, and its outputs.
/// `Operand::rows` is set where the request says it. `Operand::fill` is not: a `Program` has it.
struct Signature {
  std::vector<Operand> inputs;
  std::vector<Operand> outputs;
};

/// These check the request. Their errors name the operand or attribute at fault.
SAMP_API Result<Signature> signatureOf(const Request &request);

enum class Rows { Dynamic, StaticWhereKnown };

/// A module with one function, named after the op.
SAMP_API Result<std::string> programText(const Request &request, Rows rows = Rows::Dynamic);

/// The program with dynamic rows, shared with every other call of this op and shape.
SAMP_API Result<Program> programFor(const Request &request);

/// What the functions of samp/ops.h do. `inputs` is indexed like `Op::inputs`, with null for an
/// absent one. A call whose kernel is loaded allocates nothing and takes no lock.
SAMP_API Status run(const Op &op, std::span<const TensorView *const> inputs,
                    std::span<const TensorView> outputs, const Attributes &attributes,
                    const Launch &launch);

} // namespace samp::ops
