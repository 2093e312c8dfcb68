// Makes a program op by op, and infers the types of results. No MLIR type appears here.
#pragma once

#include "dialect/Samp/Request.h"

#include <memory>

namespace samp::compiler {

/// A call that fails leaves the program as it was. For one thread at a time.
class SAMP_API ProgramBuilder {
public:
  struct Type {
    DType dtype = DType::F32;
    /// 0 for a scalar.
    int rank = 1;
    /// Empty if dynamic, and for a scalar.
    std::optional<int64_t> rows;
    /// 1 below rank 2. `kDynamicCols` for a list on its way to `occurrences`.
    int64_t cols = 1;

    friend bool operator==(const Type &, const Type &) = default;
  };

  /// An argument, or the result of an op, in the builder that gave it.
  struct Value {
    size_t index = 0;
    Type type;
  };

  template <class T>
  using Named = std::vector<std::pair<std::string_view, T>>;

  /// One use of a samp op, with the names of docs/ops.md.
  struct Use {
    /// As "topk".
    std::string_view op;
    /// In any order. The `parts` of `concat` repeat their name.
    Named<Value> operands;
    Named<ops::Scalar> attributes;
    /// By result, where the op lets the caller choose i32 or i64. The rest have their defaults.
    Named<DType> indexTypes;
    /// The rank, rows and columns of a result that the operands do not decide, as for `per_row`.
    std::optional<Type> like;
  };

  /// One use of an elementwise op.
  struct Elementwise {
    /// As "arith.addf" or "math.exp".
    std::string_view op;
    /// All of one shape.
    std::vector<Value> operands;
    /// For `arith.cmpf` and `arith.cmpi`, as "olt" or "sge".
    std::string_view predicate;
    /// For a cast.
    std::optional<DType> to;
  };

  explicit ProgramBuilder(std::string_view functionName);
  ~ProgramBuilder();

  /// Where in the user's source all that follows comes from. Errors start with it.
  void setLocation(std::string_view file, unsigned line);

  /// A dynamic width may have a bound other than the usual one.
  Result<Value> argument(std::string_view name, Type type, std::optional<int64_t> maxCols = {});
  /// A scalar, or a tensor of static rows with one value throughout. Floats round to nearest.
  Result<Value> constant(ops::Scalar value, Type type);
  Result<std::vector<Value>> apply(const Use &use);
  Result<Value> elementwise(const Elementwise &use);
  /// `overwrites` numbers an argument whose memory a launch may give for the result.
  Status addResult(std::string_view name, Value value, std::optional<int64_t> overwrites = {});

  enum class Locations { Keep, Omit };

  /// What `Module::parse` takes. With locations, its errors and `explain` name those lines, and
  /// never a line of this text.
  [[nodiscard]] std::string text(Locations locations = Locations::Keep) const;

private:
  class State;
  std::unique_ptr<State> state_;
};

} // namespace samp::compiler
