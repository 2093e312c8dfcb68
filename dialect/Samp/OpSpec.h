// The descriptions of SampOps.td as plain data, for code with or without MLIR. SampBase.td mirrors
// these structs, field by field.
#pragma once

#include "dialect/Samp/OpLimits.h"
#include "samp/dtype.h"
#include "samp/status.h"

#include <algorithm>
#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace samp::ops {

/// What a tensor has one row for: T, B or R in docs/ops.md.
enum class Axis { Tokens, Requests, Slots };
inline constexpr size_t kAxes = 3;

class TypeSet {
public:
  constexpr TypeSet(std::initializer_list<DType> types = {}) {
    for (const DType type : types)
      bits_ |= 1U << static_cast<unsigned>(type);
  }

  /// A caller's view may hold any number in place of a type.
  [[nodiscard]] constexpr bool contains(DType type) const {
    return static_cast<unsigned>(type) <= static_cast<unsigned>(DType::Bool) &&
           (bits_ >> static_cast<unsigned>(type) & 1U) != 0;
  }

  friend bool operator==(const TypeSet &, const TypeSet &) = default;

private:
  unsigned bits_ = 0;
};

inline constexpr TypeSet kFloats{DType::F32, DType::F16, DType::BF16};
inline constexpr TypeSet kIds{DType::I32, DType::I64};
inline constexpr TypeSet kNumbers{DType::F32, DType::F16, DType::BF16, DType::I32, DType::I64};

/// The element types that a tensor may have.
struct Elements {
  TypeSet types;
  /// If set, `types` is empty: the input whose type it has.
  std::string_view like;
  /// With `like`: f32 stands for every float.
  bool widensFloats = false;

  /// The first of `types`, in the order of `DType`.
  [[nodiscard]] constexpr DType first() const {
    for (const DType type : {DType::F32, DType::F16, DType::BF16, DType::I32, DType::I64})
      if (types.contains(type))
        return type;
    return DType::Bool;
  }
};

/// A column count in terms of named sizes.
struct Columns {
  /// 1, size, size + addend, size * other and ceil(size / kMaskBits).
  enum class Form { One, Size, Plus, Times, Words };

  Form form = Form::One;
  std::string_view size;
  std::string_view other;
  int64_t addend = 0;
  bool isVocabulary = false;
  /// Whether a program may leave it to each launch, as `kDynamicCols`.
  bool mayBeDynamic = false;
  /// Whether a call of the op alone does so.
  bool isRunTime = false;
  /// An input with which a call does so, up to one of a few bounds.
  std::string_view isRunTimeWith;
};

struct Shape {
  /// Empty for a scalar, and for a vector whose length is `columns`.
  std::optional<Axis> axis;
  int minRank = 1;
  int maxRank = 1;
  Columns columns;
  int64_t minColumns = 0;
  int64_t maxColumns = kMaxColumns;
  /// A size that the columns may not exceed.
  std::string_view noWiderThan;
  /// For a result: a size that must divide its columns.
  std::string_view multipleOf;

  [[nodiscard]] constexpr bool isVector() const { return maxRank == 1; }
  [[nodiscard]] constexpr bool isMatrix() const { return minRank == 2; }
  /// Hosts may pass such a tensor with any number of leading dimensions.
  [[nodiscard]] constexpr bool isLogits() const { return columns.isVocabulary; }
  /// Its axis as a number. Every tensor of a callable op has one.
  [[nodiscard]] constexpr int group() const {
    return static_cast<int>(axis.value_or(Axis::Tokens));
  }
};

/// What becomes of one number that a host passes for all rows.
enum class Numbers {
  Refused,
  /// It must be a value of `numberType`.
  Typed,
  /// The same, once it is clamped to 0 to INT32_MAX: all beyond means what those ends do.
  Clamped,
  /// It is rounded to the type of the op's first input.
  LikeFirst,
};

struct InputSpec {
  std::string_view name;
  Elements elements;
  Shape shape;
  /// Whether it only adjusts what the op does with its main inputs.
  bool optional = false;
  Numbers numbers = Numbers::Refused;
  DType numberType = DType::F32;
  /// Set if only its bits count: the type that hosts may also pass as unsigned.
  std::optional<DType> unsignedAs;
  /// An input that it cannot be given with.
  std::string_view excludes;
  /// Whether it stands for any number of tensors, side by side.
  bool joinsMany = false;
  /// Its place among the operands of the MLIR op's definition.
  unsigned operand = 0;
  /// The input that a call gives if it does not give this one. They share their `operand`.
  std::string_view alternative;

  [[nodiscard]] constexpr bool isRequired() const { return !optional && alternative.empty(); }
  [[nodiscard]] constexpr bool takesNumber() const { return numbers != Numbers::Refused; }
};

struct OutputSpec {
  std::string_view name;
  Elements elements;
  Shape shape;
  /// Set for an output whose type, i32 or i64, the caller may choose: the default.
  std::optional<DType> indexType;
  /// Set if the op may leave it partly untouched: what a new buffer holds there.
  std::optional<int> fill;
  /// The attribute without which there is no such output. These come last.
  std::string_view onlyWith;
};

/// A `Flag` is held as the integer 0 or 1.
enum class AttributeKind { Integer, Flag, Number };

struct AttributeSpec {
  std::string_view name;
  AttributeKind kind = AttributeKind::Integer;
  std::string_view summary;
  bool required = false;
  std::optional<int64_t> fallback;
  /// An `Integer` is from 0 to `limit`, and at most the size `atMost` unless the input `unless` is
  /// given.
  int64_t limit = kMaxRows;
  std::string_view atMost;
  std::string_view unless;
  /// The input whose type a `Number` has.
  std::string_view like;
  /// Those of one group are given together or not at all.
  std::string_view group;
  /// Set if it only states a row count, which a program with dynamic rows does not depend on.
  std::optional<Axis> rowsOf;
  /// In Python.
  bool keywordOnly = false;
  /// A size of which an `Integer` must be a divisor.
  std::string_view divides;
  /// Earlier attributes that narrow `atMost`: to the columns after so many, or to one of so many
  /// groups.
  std::string_view after;
  std::string_view inEachOf;
};

/// SampBase.td explains the fields of `Samp_Op`.
struct Op {
  std::string_view name;
  std::string_view summary;
  std::string_view description;
  std::string_view section;
  bool callable = true;
  std::span<const InputSpec> inputs;
  std::span<const OutputSpec> outputs;
  std::span<const AttributeSpec> attributes;
  std::span<const std::string_view> pythonPositional;
  int trailingInputs = 0;
  int trailingAttributes = 0;
  std::string_view cppInputs;
  std::string_view cppOptions;
  std::string_view tupleName;
  /// With the outputs that have `onlyWith`.
  std::string_view longTupleName;
};

/// The place of the spec of that name, or `specs.size()`.
template <class Spec>
constexpr size_t indexOf(std::span<const Spec> specs, std::string_view name) {
  return std::ranges::find(specs, name, &Spec::name) - specs.begin();
}

/// Every op of the dialect.
SAMP_API std::span<const Op> dialectOps();

/// Those that hosts can call alone.
SAMP_API std::span<const Op> allOps();

/// Among `allOps`. Null if there is none of that name.
SAMP_API const Op *findOp(std::string_view name);

/// As "k+1".
SAMP_API std::string describe(const Columns &columns);
/// As "[T] or [T,1]".
SAMP_API std::string describe(const Shape &shape);
/// As "i32 or i64", or "the type of x".
SAMP_API std::string describe(const Elements &elements);
/// As "[T] of i32 or i64, optional".
SAMP_API std::string describe(const InputSpec &input);
SAMP_API std::string describe(const OutputSpec &output);

} // namespace samp::ops
