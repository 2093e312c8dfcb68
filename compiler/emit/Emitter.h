// A thin layer over OpBuilder, so that emitters read like the algorithms they emit.
#pragma once

#include "dialect/Simt/SimtOps.h"
#include "mlir/IR/Builders.h"

#include <concepts>

namespace samp::compiler {

inline constexpr double kInfinity = std::numeric_limits<double>::infinity();

class Emitter;
class Operand;
class Val;

using Vals = llvm::SmallVector<Val, 4>;

/// An SSA value, scalar or vector. Operators treat integers as unsigned and floats as ordered.
/// Two emitting operands of one operator are emitted in an order that C++ leaves open.
class Val {
public:
  Val() = default;
  Val(Emitter &emitter, mlir::Value value) : emitter_(&emitter), value_(value) {}

  operator mlir::Value() const { return value_; }
  [[nodiscard]] mlir::Value get() const { return value_; }
  [[nodiscard]] bool exists() const { return static_cast<bool>(value_); }
  [[nodiscard]] Emitter &emitter() const { return *emitter_; }
  [[nodiscard]] mlir::Type type() const { return value_.getType(); }
  [[nodiscard]] mlir::Type elementType() const;
  [[nodiscard]] bool isFloat() const { return llvm::isa<mlir::FloatType>(elementType()); }
  [[nodiscard]] int width() const;

  Val operator+(const Operand &other) const;
  Val operator-(const Operand &other) const;
  Val operator*(const Operand &other) const;
  Val operator/(const Operand &other) const;
  Val operator%(const Operand &other) const;
  Val operator&(const Operand &other) const;
  Val operator|(const Operand &other) const;
  Val operator^(const Operand &other) const;
  Val operator<<(const Operand &other) const;
  Val operator>>(const Operand &other) const;
  Val operator~() const;

  Val operator<(const Operand &other) const;
  Val operator<=(const Operand &other) const;
  Val operator>(const Operand &other) const;
  Val operator>=(const Operand &other) const;
  [[nodiscard]] Val equals(const Operand &other) const;
  /// True if either is NaN.
  [[nodiscard]] Val differs(const Operand &other) const;
  [[nodiscard]] Val isNegative() const;

  /// Converts between floats, or between integers by zero extension or truncation.
  [[nodiscard]] Val to(mlir::Type element) const;
  [[nodiscard]] Val signedTo(mlir::Type element) const;
  [[nodiscard]] Val toIndex() const;
  [[nodiscard]] Val bitcast(mlir::Type element) const;

  [[nodiscard]] Val lane(int index) const;
  [[nodiscard]] Vals lanes() const;
  [[nodiscard]] Val splat(int width) const;

private:
  Emitter *emitter_ = nullptr;
  mlir::Value value_;
};

/// A value, or a number that takes the type of whatever it is combined with.
class Operand {
public:
  Operand(Val value) : value_(value) {}
  template <std::integral Integer>
  Operand(Integer number) : integer_(static_cast<int64_t>(number)) {}
  Operand(double number) : real_(number) {}

  [[nodiscard]] Val as(Emitter &emitter, mlir::Type type) const;

private:
  Val value_;
  int64_t integer_ = 0;
  std::optional<double> real_;
};

/// For floats, both give NaN if either operand is.
Val min(Val left, const Operand &right);
Val max(Val left, const Operand &right);
Val combine(simt::Combiner combiner, Val left, Val right);
Val combineAll(simt::Combiner combiner, const Vals &values);
/// Limits a float to a range; NaN becomes `low`.
Val clamp(Val value, double low, double high);
Val fma(Val left, const Operand &right, const Operand &addend);
Val abs(Val value);
Val exp2(Val value);
Val log2(Val value);
Val select(Val condition, Val whenTrue, const Operand &whenFalse);
/// The bits that an integer needs, which is none for 0.
Val bitWidth(Val value);
Val countBits(Val value);
/// The entries of a shared array.
int sizeOf(Val array);
/// The conjunction of conditions that may not exist.
Val both(Val left, Val right);

class Emitter : public mlir::ImplicitLocOpBuilder {
public:
  /// Emits before `op`, at its location.
  explicit Emitter(mlir::Operation *op) : ImplicitLocOpBuilder(op->getLoc(), op) {}
  Emitter(const Emitter &) = delete;

  Val operator()(mlir::Value value) { return {*this, value}; }
  Vals operator()(mlir::ValueRange values);

  /// Creates an op with one result, or what it folds to.
  template <class Op, class... Args>
  Val make(Args &&...args) {
    return {*this, createOrFold<Op>(unwrap(std::forward<Args>(args))...)};
  }

  Val constant(mlir::Type type, const Operand &number) { return number.as(*this, type); }
  Val i1(bool holds) { return constant(getI1Type(), holds); }
  Val i32(int64_t number) { return constant(getI32Type(), number); }
  Val index(int64_t number) { return constant(getIndexType(), number); }
  Val f32(double number) { return constant(getF32Type(), number); }
  Val identity(simt::Combiner combiner, mlir::Type type);
  Val vector(llvm::ArrayRef<Val> lanes);
  /// The columns `first`, `first + 1`, ... as a vector.
  Val ascending(Val first, int width);

  /// Accesses to a buffer of one row.
  Val load(Val array, const Operand &position);
  void store(Val value, Val array, const Operand &position);

  Val shuffle(Val value, const Operand &lane);
  Val shuffleXor(Val value, int distance);
  Val reduce(simt::Combiner combiner, Val value, int lanes);
  /// The sum over the warp's lanes up to this one.
  Val runningSum(Val value, Val lane);
  /// These update an entry of a shared array, and give its old value.
  Val atomic(simt::Update update, Val value, Val array, const Operand &position);
  Val atomicAdd(Val value, Val array, const Operand &position) {
    return atomic(simt::Update::Add, value, array, position);
  }

  using Branch = llvm::function_ref<Vals()>;
  using Step = llvm::function_ref<Vals(Val, const Vals &)>;

  /// A condition that does not exist holds.
  void ifThen(Val condition, llvm::function_ref<void()> body);
  Vals ifElse(Val condition, Branch whenTrue, Branch whenFalse);
  /// Loops while the counter is below `end`, compared as signed. A loop that is known to run once
  /// is emitted as its body.
  Vals forRange(Val begin, const Operand &end, const Operand &step, const Vals &state, Step body);
  void forEach(Val begin, const Operand &end, const Operand &step,
               llvm::function_ref<void(Val)> body);
  Vals whileLoop(const Vals &state, llvm::function_ref<Val(const Vals &)> condition,
                 llvm::function_ref<Vals(const Vals &)> body);

  static llvm::SmallVector<mlir::Value> raw(llvm::ArrayRef<Val> values) {
    return {values.begin(), values.end()};
  }

private:
  template <class T>
  static decltype(auto) unwrap(T &&argument) {
    if constexpr (std::same_as<std::remove_cvref_t<T>, Val>)
      return argument.get();
    else
      return std::forward<T>(argument);
  }
};

inline int ceilDiv(int64_t dividend, int64_t divisor) {
  return static_cast<int>((dividend + divisor - 1) / divisor);
}

inline int powerOfTwoFrom(int64_t number) {
  return static_cast<int>(llvm::PowerOf2Ceil(std::max<int64_t>(number, 1)));
}

} // namespace samp::compiler
